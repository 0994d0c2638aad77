"""The manual's examples work. A block whose first line is `# NAME.ext` is that file."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import yaml

import simstudy

DOCS = Path(__file__).parents[1] / "docs"
WALKED_THROUGH = ("tutorial", "extending", "coming-from-r", "usage", "sample-size")
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
SPECS = {
    f"{page.stem} {number}": text
    for page in sorted(DOCS.glob("*.md"))
    for number, (language, text) in enumerate(BLOCK.findall(page.read_text(encoding="utf-8")))
    if language == "yaml" and re.search("^conditions:", text, re.MULTILINE)
    if not (page.stem in WALKED_THROUGH and text.startswith("# "))
}


def walk_through(page, command):
    blocks = BLOCK.findall((DOCS / f"{page}.md").read_text(encoding="utf-8"))
    assert blocks
    for language, text in blocks:
        if named := re.match(r"# (\w+\.\w+)\n", text):
            Path(named[1]).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, {})
        elif language == "sh":
            for line in (line for line in text.splitlines() if line.startswith("simstudy ")):
                status, _, errors = command(*shlex.split(line, comments=True)[1:])
                assert status == 0 and "error" not in errors, (line, errors)


@pytest.mark.parametrize("page", [*WALKED_THROUGH, "scoring", "adaptive", "models", "dif", "linking", "population"])
def test_a_page_can_be_followed_from_top_to_bottom(page, command):
    walk_through(page, command)


def test_the_regression_check_can_be_followed(command, tmp_path):
    blocks = BLOCK.findall((DOCS / "checking.md").read_text(encoding="utf-8"))
    first = dict(reversed(blocks))
    Path("published.csv").write_text(first["text"], encoding="utf-8")
    Path("study.yaml").write_text("replications: 30\nconditions: {model: 2pl, N: [500, 1000], J: 20}\nfit: 2pl")
    command("run", "study.yaml", "--out", "results/recovery")
    assert [command(*shlex.split(line)[1:])[0] for line in first["sh"].splitlines()] == [0, 0]
    names = {"simstudy": simstudy}
    exec(first["python"], names)
    names["test_estimator_is_as_accurate_as_before"](tmp_path / "again")


@pytest.mark.parametrize("name", SPECS)
def test_a_spec_in_the_reference_is_valid(name):
    assert simstudy.Study.read(yaml.safe_load(SPECS[name])).cells


def test_the_python_reference_is_current_and_complete():
    script = runpy.run_path(str(DOCS / "python_reference.py"))
    assert script["page"]() == (DOCS / "python.md").read_text(encoding="utf-8"), "Run python docs/python_reference.py."
    assert {name for names in script["SECTIONS"].values() for name in names} >= set(simstudy.__all__)


def test_every_link_within_the_manual_leads_somewhere():
    def anchors(page):
        text = re.sub(BLOCK, "", page.read_text(encoding="utf-8"))
        titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
