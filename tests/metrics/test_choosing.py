"""A metric picks items, indices, tests and levels, and so does a table."""

from dataclasses import dataclass

import numpy as np
import pytest
from summaries import row

import simstudy
from simstudy.metrics.catalogue import restore_metric
from simstudy.metrics.need import Statistic, Values
from simstudy.runs.replicate.replication import Replication, Series

GRADED = {"model": "grm", "N": 300, "J": 6}


def test_a_metric_picks_items_and_indices(run):
    metrics = [
        {"metric": "rmse", "parameter": "d", "items": ["1-3", 6], "index": [1, 2]},
        {"metric": "bias", "index": 2},
        {"metric": ["rise", "ld_x2"], "by": "item"},
        {"metric": "rise", "items": [2, 3]},
        {"metric": "ld_x2", "items": [2, 3], "by": "item"},
    ]
    results = run(GRADED, 3, metrics=metrics)
    chosen = results.estimates.query("parameter == 'd' and item in [1, 2, 3, 6] and index in [1, 2]")
    found = row(results, metric="rmse", detail="items=1-3|6 index=1-2")
    assert found["value"] == pytest.approx(np.sqrt(((chosen["estimate"] - chosen["true"]) ** 2).mean()))
    assert row(results, metric="bias")["parameter"] == "d"
    by_item = results.summary.query("metric == 'rise' and item in [2, 3]")["value"]
    assert row(results, metric="rise", detail="items=2-3")["value"] == pytest.approx(by_item.mean())
    second, third = results.summary.query("metric == 'ld_x2' and detail == 'items=2-3'")["value"]
    assert second == pytest.approx(third) != row(results, metric="ld_x2", detail="", item=2)["value"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"metric": "rmse", "items": [7]}, "numbered from 1 to 6"),
        ({"metric": "rmse", "parameter": "theta", "items": [1]}, "does not go with a trait"),
        ({"metric": "srmsr", "items": [1]}, "not a setting here"),
        ({"metric": "rejection_rate", "test": "s_x2", "alpha": [0.05, 0.9]}, "at most 0.5"),
        ({"metric": "rejection_rate", "test": ["s_x2", "m3"]}, "cannot be m3"),
    ],
)
def test_a_choice_that_means_nothing_is_refused(entry, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.Study.read({"conditions": GRADED, "metrics": [entry]})


def test_tests_and_levels_may_be_listed_and_chosen_in_a_table(run):
    listed = {"metric": "rejection_rate", "test": ["s_x2", "ld_x2"], "alpha": [0.05, 0.5]}
    results = run(GRADED, 4, metrics=["rmse", listed, listed | {"metric": "false_positive_rate", "alpha": 0.5}])
    assert [restore_metric(metric.stored()) for metric in results.manifest.metrics] == results.manifest.metrics
    rates = results.summary.query("metric == 'rejection_rate'").set_index("detail")["value"]
    assert list(rates.index) == [f"alpha={alpha} test={test}" for test in ("s_x2", "ld_x2") for alpha in (0.05, 0.5)]
    assert rates["alpha=0.05 test=s_x2"] < 0.2 < rates["alpha=0.5 test=s_x2"]
    assert list(simstudy.margins(results, alpha=0.05)["value"]) == list(rates.iloc[[0, 2]])
    chosen = simstudy.table(results, metric="false_positive_rate", alpha=0.5, test="ld_x2").frame()
    assert chosen["value"].item() == rates["alpha=0.5 test=ld_x2"]
    with pytest.raises(simstudy.InputError, match="none of the study's metrics has"):
        simstudy.table(results, alpha=0.01)


def test_reflected_fits_are_counted(run):
    conditions = {"model": "2pl", "N": 200, "J": 6, "a": [1.2, -1.2]}
    results = run(conditions, 3, metrics=["reflection_rate", {"metric": "correlation", "parameter": "theta"}])
    assert list(results.summary.query("metric == 'reflection_rate'")["value"]) == [0, 1]
    assert list(results.status["reflected"]) == [0, 3]
    assert (results.summary.query("metric == 'correlation'")["value"] > 0.6).all()


def test_a_family_that_a_fit_holds_has_no_rows(run):
    results = run({"model": "rasch", "N": 200, "J": 6}, 2, metrics=["bias"])
    assert list(results.summary["parameter"]) == ["b", "theta_variance", "theta"]


@dataclass(frozen=True)
class Gain(Statistic):
    name = "gain"
    rivals = ("small",)

    def measure(self, trial):
        yield Values(trial.result.log_likelihood - trial.versus("small").result.log_likelihood)


def test_a_fit_that_others_are_compared_with_is_made_once_and_is_part_of_their_identity():
    fits = [{"model": "2pl"}, {"model": "1pl", "label": "small"}]
    cell = simstudy.Study.read({"conditions": {"model": "2pl", "N": 200, "J": 5}, "fit": fits}).cells[0]
    large, small = (planned.fit for planned in cell.fits)
    series = [Series(cell.condition, fit, "population", (Gain(),), {"small": small}) for fit in (large, small)]
    replication = Replication(cell.condition, 1)
    (first, _), (second, result) = map(replication.fit, series)
    assert first.tables["statistics"]["value"] == first.log_likelihood - second.log_likelihood > 0
    assert replication.fit(series[1])[1] is result
    assert Series(cell.condition, large, "population", (Gain(),), {"small": large}).key != series[0].key
