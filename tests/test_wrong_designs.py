"""The papers' checks fail a design that is not the paper's."""

import runpy
from pathlib import Path

import pytest

STUDIES = Path(__file__).parents[1] / "studies"
SCRIPT = runpy.run_path(STUDIES / "wrong_designs.py")


def test_every_study_with_published_numbers_has_a_wrong_design():
    paths = STUDIES.glob("*/*.published.csv")
    assert set(SCRIPT["TRIALS"]) == {f"{path.parent.name}/{path.name.partition('.')[0]}" for path in paths}


@pytest.mark.parametrize("name", ["multiple-attempts/selection", "multiple-attempts/person-recovery"])
def test_a_row_differs_under_the_wrong_design_alone(name):
    right, wrong = SCRIPT["check_both"](name)
    assert "differs" not in set(right.verdicts["verdict"])
    assert "differs" in set(wrong.verdicts["verdict"]) and not wrong
