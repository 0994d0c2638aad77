"""A check fails a wrong run, whether a known difference or too few replications would hide it."""

from dataclasses import replace

import pandas as pd
import pytest
from report_helpers import run

import simstudy
from simstudy import InputError

SPEC = {
    "replications": 30,
    "conditions": {"model": "2pl", "N": 300, "J": [8, 16]},
    "fit": "2pl",
    "metrics": [{"metric": ["correlation", "rmse"], "parameter": "theta"}, "convergence_rate"],
}
CORRELATION = {"J": 16, "parameter": "theta", "metric": "correlation"}
CONVERGED = {"J": 16, "metric": "convergence_rate", "value": 1}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(SPEC, tmp_path_factory.mktemp("full"))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return run(SPEC | {"replications": 2}, tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="module")
def ours(results):
    """The trait's correlation, by J."""
    return results.summary.query("metric == 'correlation'").set_index("J")


@pytest.fixture
def paper(tmp_path):
    def write(*rows):
        pd.DataFrame([{key: str(cell) for key, cell in row.items()} for row in rows]).to_csv(path, index=False)
        return path

    path = tmp_path / "paper.csv"
    return write


def known(expected, mcse=0.003):
    return {"known": "Other items", "expected": f"{expected:.4f}", "expected_mcse": mcse}


@pytest.mark.parametrize(("off", "verdict"), [(0, "known difference"), (0.05, "differs"), (-0.05, "differs")])
def test_a_known_difference_is_checked_against_its_expected_value(results, ours, paper, off, verdict):
    check = simstudy.check(results, paper(CORRELATION | {"value": "0.990"} | known(ours.value[16] + off)))
    assert check.verdicts["verdict"].tolist() == [verdict] and check.passed == (off == 0)
    assert check.verdicts["reference"][0] == 0.99 and f"expected {ours.value[16] + off:.4g}" in repr(check)


def test_matching_the_paper_does_not_excuse_missing_the_expected_value(results, ours, paper):
    assert not simstudy.check(results, paper(CORRELATION | {"value": ours.value[16]} | known(0.5)))


def test_a_known_difference_that_the_run_does_not_show_is_pointed_out(results, ours, paper):
    check = simstudy.check(results, paper(CORRELATION | {"value": "0.9"} | known(ours.value[16])))
    assert check.verdicts["verdict"].tolist() == ["pass"] and "does not show the known difference" in repr(check)


def test_the_expected_value_of_a_bound_is_that_of_the_farthest_cell(results, ours, paper):
    row = CORRELATION | {"J": "", "low": "0.990"}
    assert simstudy.check(results, paper(row | known(ours.value[8])))
    assert not simstudy.check(results, paper(row | known(ours.value[16])))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"known": "Other items"}, "paper.csv:2: .* Add expected and expected_mcse"),
        (known(0.8) | {"expected_mcse": ""}, "Add expected_mcse"),
        (known(0.8) | {"known": ""}, "Add known"),
        (known(0.8, -1), "at least 0"),
        (known(0.8) | {"metric": "correlation|rmse"}, "makes 2 statements"),
        (known(0.8) | {"low": 0.9}, "makes 2 statements"),
    ],
)
def test_a_known_difference_needs_one_expected_value(results, paper, cells, message):
    with pytest.raises(InputError, match=message):
        simstudy.check(results, paper(CORRELATION | {"value": 0.99} | cells))


@pytest.mark.parametrize(
    "row", [CORRELATION | {"value": 0.85}, CONVERGED, CORRELATION | {"value": 0.1} | known(0.85, 0)]
)
def test_a_run_that_could_not_show_a_gross_difference_fails(command, results, small, paper, row):
    status, output, _ = command("check", small.folder, "--against", paper(row))
    assert status == 1 and "too small to show a gross difference" in output
    assert not simstudy.check(results, paper(row)).verdicts["would_miss_gross"].any()


def test_one_row_that_looks_grossly_different_fails_among_many_that_pass(small, paper):
    easy = [CORRELATION | {"low": -9}] * 20
    check = simstudy.check(small, paper(CORRELATION | {"value": "0.20"}, *easy))
    assert check.verdicts["verdict"].tolist() == ["inconclusive", *["pass"] * 20]
    assert not check and "too small to settle" in check.conclusion
    assert simstudy.check(small, paper(*easy))


def test_only_a_run_that_mostly_agrees_is_said_to_pass(results, ours, paper):
    agrees, bound = CORRELATION | {"value": "0.9"}, CORRELATION | {"low": 0.5}
    unsettled = CORRELATION | {"value": ours.value[16] + 0.01, "rounding": 0}
    assert simstudy.check(results, paper(agrees, agrees, unsettled)).conclusion == "The check passes."
    for rows in ([agrees, unsettled, unsettled], [unsettled, bound, bound, CONVERGED]):
        check = simstudy.check(results, paper(*rows))
        assert check and "passes" not in repr(check) and check.conclusion.startswith("The check is inconclusive")


def test_point_values_are_counted_apart_from_easier_statements(results, paper):
    rows = [{"value": "0.9"}, {"low": 0.5}, {"high": "0.100"}, {"low": 0.5, "high": 1}]
    check = simstudy.check(results, paper(*(CORRELATION | row for row in rows), CONVERGED))
    assert check.tally == (
        "5 comparisons: 4 pass, 1 differs. Point values: 1 pass. Ranges: 1 pass. Bounds: 1 pass, 1 differs. "
        "Rates of 0 or 1: 1 pass."
    )


def test_a_row_beyond_monte_carlo_error_is_marked_though_it_passes(results, ours, paper):
    row = CORRELATION | {"mcse": 0, "rounding": 0, "tolerance": 0.1}
    check = simstudy.check(results, paper(*(row | {"value": ours.value[16] + z * ours.mcse[16]} for z in (2.5, 2.7))))
    assert check.verdicts["beyond_error"].tolist() == [False, True] and "not shown to differ: 1 pass" in check.tally


def test_a_column_of_remarks_is_ignored_and_named(results, paper):
    row = CORRELATION | {"value": 0.85}
    plain = simstudy.check(results, paper(row))
    remarked = simstudy.check(results, paper(row | {"Remarks": "From page 3", "Notes": "Read off a figure"}))
    pd.testing.assert_frame_equal(remarked.verdicts, plain.verdicts)
    assert "ignored as remarks: Remarks, Notes" in repr(remarked)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"tolerence": "0.1"}, "Did you mean tolerance"),
        ({"skipp": "Another machine"}, "Did you mean skip"),
        ({"items": 16}, "neither a factor"),
        ({"length": "8|16"}, "Did you mean J"),
        ({"model": "2PL"}, "Did you mean fit"),
        ({"reps": 500}, "holds numbers"),
    ],
)
def test_a_misnamed_column_is_not_taken_for_remarks(results, paper, column, message):
    with pytest.raises(InputError, match=message):
        simstudy.check(results, paper({"parameter": "theta", "metric": "correlation", "value": 0.85} | column))


def test_superseded_results_are_neither_checked_nor_saved_as_a_baseline(results, paper, tmp_path):
    superseded = simstudy.Results(results.folder, replace(results.manifest, superseded=True))
    with pytest.raises(InputError, match="superseded"):
        simstudy.check(superseded, paper(CONVERGED))
    with pytest.raises(InputError, match="superseded"):
        simstudy.save_baseline(superseded, tmp_path / "baseline.csv")
