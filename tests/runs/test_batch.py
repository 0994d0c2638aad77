"""Quick fits go through their stages together, which must change neither a record nor who is blamed."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest

from simstudy.api.studies import read_study
from simstudy.runs.batches import batch
from simstudy.runs.batches.stopwatch import Stopwatch
from simstudy.runs.replicate import clock, replication
from simstudy.runs.replicate.replication import Replication, Series
from simstudy.runs.store.records import encode_records


class QuickClock:
    position = None

    def start(self, position):
        self.position = position

    def stop(self):
        self.position = None
        return 1e-4


@pytest.fixture
def twelve_fits():
    spec = {"conditions": {"model": "2pl", "N": 100, "J": 5}, "fit": ["2pl", "1pl"], "metrics": ["rmse", "mean_se"]}
    study = read_study(spec, 6)
    series = [Series.of(study, study.cells[0], planned.fit) for planned in study.cells[0].fits]
    return batch.Batch(Path(), series, np.argwhere(np.ones((6, 2))) + np.array([1, 0]), math.inf, None)


def test_records_are_those_of_one_fit_at_a_time_and_an_error_stays_with_its_fit(twelve_fits, monkeypatch):
    clock, positions, real = QuickClock(), {}, Replication._estimate

    def estimate(replication, series):
        positions[replication.number, twelve_fits.series.index(series)] = clock.position
        if (replication.number, series) == (3, twelve_fits.series[1]):
            raise ZeroDivisionError
        return real(replication, series)

    monkeypatch.setattr(Replication, "_estimate", estimate)
    together, _ = batch._fit(twelve_fits, clock)
    assert positions == {tuple(fit): position for position, fit in enumerate(twelve_fits.fits.tolist())}
    assert [position for position, record in enumerate(together) if record.status == "error"] == [5]
    monkeypatch.setattr(batch, "MOST_TOGETHER", 1)
    alone, _ = batch._fit(twelve_fits, clock)
    for record in (*together, *alone):
        record.seconds = 0.0
    assert encode_records(together) == encode_records(alone)


def test_fits_that_are_not_begun_by_the_deadline_are_handed_back(twelve_fits, monkeypatch):
    readings = iter([0, 0, 0, 0])
    monkeypatch.setattr(batch, "time", type("Clock", (), {"perf_counter": lambda: next(readings, 2)}))
    records, durations = batch._fit(batch.replace(twelve_fits, seconds=1), QuickClock())
    assert [record.replication for record in records] == [1, 1, 2, 2]
    assert len(durations) == 4


def nested_fits(slopes):
    """Return one replication of a 2PL and of a 1PL that it is tested against, whose slope follows a factor."""
    small = {"label": "small", "model": "1pl", "fix": {"by": "slope"} | {str(a): {"a": a} for a in slopes}}
    spec = {
        "conditions": {"model": "2pl", "N": 300, "J": 6, "slope": slopes},
        "fit": ["2pl", small],
        "metrics": {"metric": "lr_statistic", "versus": "small"},
    }
    study = read_study(spec, 1)
    series = [Series.of(study, cell, planned.fit) for cell in study.cells for planned in cell.fits]
    return batch.Batch(Path(), series, np.array([[1, column] for column in range(len(series))]), math.inf, None)


def test_cells_with_the_same_data_do_not_share_a_rival_that_differs_between_them():
    def results(slopes):
        records, _ = batch._fit(nested_fits(slopes), QuickClock())
        return [record.log_likelihood for record in records], [
            r.tables["statistics"]["value"][-1] for r in records[::2]
        ]

    (likelihoods, statistics), first, second = results([1, 0.3]), results([1]), results([0.3])
    assert likelihoods == first[0] + second[0]
    assert statistics == first[1] + second[1]
    assert statistics[1] > statistics[0] + 10


def test_a_rival_keeps_its_time_although_another_fits_metric_had_it_made(monkeypatch):
    monkeypatch.setattr(replication, "cpu_seconds", itertools.count().__next__)
    records, _ = batch._fit(nested_fits([1]), QuickClock())
    assert [record.seconds for record in records] == [1, 1]


def test_the_time_of_a_fit_leaves_out_the_compiling_of_kernels(monkeypatch, tmp_path):
    now, stopwatch = [0.0], Stopwatch([0, 0, 0], tmp_path / "lock")
    monkeypatch.setattr(clock, "_reading", lambda: now[0])
    monkeypatch.setattr(clock, "_left_out", 0.0)
    for step in (stopwatch._pause, stopwatch._pause, stopwatch._resume, stopwatch._resume):
        now[0] += 1
        step()
    now[0] += 1
    assert clock.cpu_seconds() == 2
