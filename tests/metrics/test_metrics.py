"""The aggregator, on stored records, against SimDesign, simhelpers and rsimsum."""

import numpy as np
import pandas as pd
import pytest

from simstudy.aggregate.summary import cell_rows
from simstudy.metrics import monte_carlo
from simstudy.metrics.catalogue import METRICS
from simstudy.metrics.outcome import StoredFit, apply_policies
from simstudy.metrics.record import Record
from simstudy.runs.store.records import SCALARS, TABLES, read_records, write_records

FAMILY = [
    ("bias", None, "bias", "bias_mcse"),
    ("mae", None, "mae", "mae_mcse"),
    ("rmse", None, "rmse_pooled", "rmse_pooled_mcse_delta"),
    ("rmse", "by-replication", "rmse_mean_over_replications", "rmse_mean_over_replications_mcse"),
    ("rmse", "by-parameter", "rmse_mean_over_parameters", "rmse_mean_over_parameters_mcse_jackknife"),
    ("correlation", None, "cor_mean_over_replications", "cor_mean_over_replications_mcse"),
    ("correlation", "pooled", "cor_pooled", "cor_pooled_mcse_jackknife"),
    ("coverage", None, "coverage", "coverage_mcse"),
    ("false_positive_rate", None, "false_positive_rate", "false_positive_rate_mcse"),
    ("power", None, "power", "power_mcse"),
]
SINGLE = {
    "bias": "bias",
    "mse": "mse",
    "rmse": "rmse",
    "mae": "mae",
    "coverage": "coverage",
    "interval_width": "ci_width",
    "relative_bias": "rel_bias",
    "empirical_se": "emp_se",
    "model_se": "model_se",
    "power": "rejection",
    "false_positive_rate": "rejection",
}


@pytest.fixture(params=["estimates.csv", "estimates_redrawn.csv"])
def case(request, reference, tmp_path):
    folder, expected = reference("metrics")
    frame = pd.read_csv(folder / request.param)
    frame = frame.assign(item=frame["parameter"].str[1].astype(int), parameter=frame["parameter"].str[0])
    frame = frame.assign(group=0, index=-1, flag=0, lower=np.nan, upper=np.nan)
    records = [
        Record(
            "s",
            number,
            "converged",
            tables={"estimates": {k: rows[k].to_numpy() for k in TABLES["estimates"]}},
        )
        for number, rows in frame.groupby("replication")
    ]
    write_records(tmp_path, records)
    stored = read_records(tmp_path, ["s"], 20, [*SCALARS, *TABLES])
    fits = [StoredFit("fit", "s", "", ["a", "d"], [], [])]
    outcomes = apply_policies(fits, stored, {"failures": "drop", "boundary": "drop"})
    return (
        lambda name, **settings: list(cell_rows([METRICS[name].changing(settings)], outcomes)),
        expected[request.param],
        frame,
    )


def test_families_match_the_reference(case):
    rows, expected, _ = case
    compared = 0
    for metric, average, value, mcse in FAMILY:
        for row in rows(metric, average=average):
            theirs = expected["by_family"][row["parameter"]]
            if theirs.get(value) is not None:
                assert (row["value"], row["mcse"]) == pytest.approx((theirs[value], theirs[mcse]), abs=1e-10)
                compared += 1
    assert compared >= 16


def test_single_parameters_match_the_reference(case):
    rows, expected, _ = case
    compared = 0
    for metric, name in SINGLE.items():
        for row in rows(metric, by="item"):
            theirs = expected["by_parameter"][f"{row['parameter']}{row['item']}"]
            if name in theirs and theirs[name] is None:
                assert row["note"] == "true values lie near 0"
            elif name in theirs and not (name == "rejection" and row["note"]):
                mcse = theirs.get(f"{name}_mcse", theirs["rmse_mcse_delta"])
                assert (row["value"], row["mcse"]) == pytest.approx((theirs[name], mcse), abs=1e-10)
                compared += 1
    assert compared >= 84


def test_medians_thresholds_and_mean_errors_match_pandas(case):
    rows, _, frame = case
    slopes = frame[frame["parameter"] == "a"].assign(error=lambda f: abs(f["estimate"] - f["true"]))
    for average, group in [
        ("pooled", "parameter"),
        ("by-replication", "replication"),
        ("by-parameter", "item"),
    ]:
        row = rows("median_absolute_error", average=average)[0]
        assert row["value"] == pytest.approx(slopes.groupby(group)["error"].median().mean())
        assert 0.005 < row["mcse"] < 0.04
    assert rows("power", above=1.2)[0]["value"] == pytest.approx((slopes["estimate"] > 1.2).mean())
    assert rows("mean_se")[0]["value"] == pytest.approx(slopes["se"].mean())


def test_errors_of_medians_and_unequal_pools_match_their_sampling_spread():
    rng = np.random.default_rng(1)
    medians, ratios = [], []
    for _ in range(500):
        counts = rng.integers(1, 12, 60)
        replications = np.repeat(np.arange(60), counts)
        values = rng.normal(size=60)[replications] + rng.normal(size=len(replications))
        medians.append(monte_carlo.median(values, replications))
        ratios.append(monte_carlo.ratio(np.bincount(replications, values), counts))
    for summaries in (np.array([summary[:2] for summary in found]) for found in (medians, ratios)):
        assert summaries[:, 1].mean() == pytest.approx(summaries[:, 0].std(), rel=0.1)
