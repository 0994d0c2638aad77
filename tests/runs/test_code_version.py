"""The fingerprint follows all the code that decides a record, and only what that code does."""

import ast
import shutil
import subprocess
import sys

import pytest

from simstudy.plugins.syntax import syntax_digest
from simstudy.runs.replicate import version

PLAIN = "def f(x):\n    return g(x, 1)\n\nclass C:\n    pass\n"


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of the package's source, which the fingerprint then reads."""
    copy = shutil.copytree(version.PACKAGE, tmp_path / "simstudy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(version, "PACKAGE", copy)
    monkeypatch.setattr(version, "user_cache_path", lambda name: tmp_path / "cache")
    return copy


def append(path, text):
    path.write_bytes(path.read_bytes() + text.encode())


def test_comments_line_ends_and_reports_change_nothing_but_code_does(package):
    installed = version.code_version.__wrapped__()
    append(package / "estimate" / "marginal.py", '# A comment.\n"""A docstring."""\n')
    append(package / "report" / "page.py", "EDITED = 1\n")
    path = package / "streams.py"
    path.write_bytes(b"\r\n".join(path.read_bytes().splitlines()))
    assert version.code_version.__wrapped__() == installed
    append(package / "plugins" / "seeding.py", "EDITED = 1\n")
    assert version.code_version.__wrapped__() != installed


def test_every_module_that_a_fit_loads_is_followed():
    followed = set(version.module_digests(*version.DECIDING))
    program = "import sys, simstudy.runs.replicate.replication, simstudy.spec.planner; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {name for name in loaded if name.startswith("simstudy.")} <= followed
    assert {"simstudy.model.logistic", "simstudy.estimate.marginal", "simstudy.simulate.truth"} <= followed
    others = ("aggregate", "runs.batches", "runs.clusters", "report", "api", "cli")
    assert not [name for name in followed if name.removeprefix("simstudy.").startswith(others)]


@pytest.mark.parametrize("part", ["model/logistic.py", "estimate/marginal.py"])
def test_an_edit_to_a_model_or_an_estimator_changes_the_version(part, request):
    installed = version.code_version()
    append(request.getfixturevalue("package") / part, "EDITED = 1\n")
    assert version.code_version.__wrapped__() != installed


def test_what_only_a_users_function_calls_counts_only_for_it(request):
    installed = version.code_version(), version.code_version(*version.CALLED_BY_USERS)
    append(request.getfixturevalue("package") / "plugins" / "outside.py", "EDITED = 1\n")
    assert version.code_version.__wrapped__() == installed[0]
    assert version.code_version.__wrapped__(*version.CALLED_BY_USERS) != installed[1]


def test_the_package_is_parsed_once(package, monkeypatch):
    first = version.code_version.__wrapped__()
    monkeypatch.setattr(version, "module_digests", None)
    assert version.code_version.__wrapped__() == first


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ('"""Module."""\ndef f(x):\n  "Doc."\n  return g(\n    x,  # why\n    1,\n  )\nclass C:\n  "Doc."', True),
        (PLAIN.replace("1", "1.0"), False),
        (PLAIN.replace("1", "True"), False),
        (PLAIN.replace("1", "'1'"), False),
        (PLAIN.replace("class C:\n    pass", "    class C:\n        pass"), False),
    ],
)
def test_only_what_code_does_counts(other, same):
    assert (syntax_digest(ast.parse(other)) == syntax_digest(ast.parse(PLAIN))) == same


def test_the_digest_is_the_same_under_every_python():
    """Python 3.11, 3.12 and 3.13 gave this value, though their trees for the text differ."""
    text = "class C:\n    def f(self, x, *, y=None):\n        return f'{x!r:>{y}} \\u03b8' 'b', ...\n"
    assert syntax_digest(ast.parse(text))[:16] == "1a2a2109b48aa338"
