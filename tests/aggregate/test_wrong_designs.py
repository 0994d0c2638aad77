"""The papers' checks fail a design that is not the paper's."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

STUDIES = Path(__file__).parents[2] / "studies"
SCRIPT = runpy.run_path(STUDIES / "wrong_designs.py")


def test_every_study_with_published_numbers_has_a_wrong_design():
    paths = STUDIES.glob("*/*.published.csv")
    assert set(SCRIPT["TRIALS"]) == {f"{path.parent.name}/{path.name.partition('.')[0]}" for path in paths}


@pytest.mark.parametrize("name", ["multiple-attempts/selection", "multiple-attempts/person-recovery"])
def test_a_row_differs_under_the_wrong_design_alone(name):
    right, wrong = SCRIPT["check_both"](name)
    assert "differs" not in set(right.verdicts["verdict"])
    assert "differs" in set(wrong.verdicts["verdict"]) and not wrong


@pytest.mark.parametrize("name", SCRIPT["TRIALS"])
def test_only_rows_that_differ_in_the_stored_results_are_called_known(name):
    stored = pd.read_csv(STUDIES.parent / "results" / name / "check.csv")
    published = pd.read_csv(STUDIES / f"{name}.published.csv")
    called_known = published.index[published["known"].notna()] + 2 if "known" in published else []
    assert list(called_known) == stored.query("verdict == 'known difference'")["line"].tolist()
    assert "differs" not in set(stored["verdict"])
