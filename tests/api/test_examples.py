"""The example in each public function's docstring gives the output that it shows."""

import doctest
import inspect
from contextlib import chdir

import pytest

import simstudy

FUNCTIONS = [name for name in simstudy.__all__ if inspect.isfunction(getattr(simstudy, name))]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder in which the README's first study has been run."""
    folder = tmp_path_factory.mktemp("examples")
    simstudy.run("recovery", folder / "results" / "recovery", replications=4, workers=1, quiet=True)
    return folder


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_has_an_example_that_works(name, project):
    examples = doctest.DocTestParser().get_doctest(getattr(simstudy, name).__doc__, {"simstudy": simstudy}, name, "", 0)
    assert any(f"simstudy.{name}(" in example.source for example in examples.examples)
    with chdir(project):
        assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed
