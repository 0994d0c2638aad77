"""Replications by precision."""

import pytest
from pandas.testing import assert_frame_equal

import simstudy

CONDITIONS = {"model": "2pl", "N": [300, 3000], "J": 6}
TARGET = {"mcse": {"bias": 0.012}, "parameter": "d", "max_replications": 400}
STUDY = {"seed": 2, "replications": 10, "conditions": CONDITIONS, "metrics": ["bias", "rmse"], "precision": TARGET}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return simstudy.run(STUDY, tmp_path_factory.mktemp("precision"), workers=1)


def test_each_cell_runs_until_its_target_is_met(results, tmp_path):
    rows = results.summary.query("metric == 'bias' and parameter == 'd'")
    noisy, precise = rows["n_attempted"]
    assert (rows["mcse"] <= 0.012).all() and 400 > noisy > precise >= 10
    assert list(results.status["precision"]) == ["met", "met"]
    fixed = simstudy.run(STUDY | {"conditions": CONDITIONS | {"N": [300]}}, tmp_path, replications=noisy)
    assert_frame_equal(fixed.summary, results.summary.query("N == 300"))
    assert_frame_equal(simstudy.load(results.folder).summary, results.summary)


def test_workers_shards_and_spare_records_change_nothing(results, tmp_path):
    simstudy.run(STUDY, tmp_path / "workers", workers=2)
    simstudy.run(STUDY, tmp_path / "shards", shard="2/2")
    assert not (tmp_path / "shards" / "summary.csv").exists()
    simstudy.run(STUDY, tmp_path / "shards", shard="1/2")
    simstudy.run(STUDY, tmp_path / "spare", replications=70)
    simstudy.run(STUDY, tmp_path / "spare")
    for name in ("workers", "shards", "spare"):
        assert (tmp_path / name / "summary.csv").read_text() == (results.folder / "summary.csv").read_text(), name


def test_the_cap_ends_a_cell_and_is_reported(tmp_path, capsys):
    results = simstudy.run(STUDY | {"precision": {"mcse": 1e-4, "max_replications": 25}}, tmp_path)
    assert "2 cells reached max_replications" in capsys.readouterr().err
    assert list(results.status["done"]) == [25, 25] and set(results.status["precision"]) == {"capped"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mcse": {"rmsd": 0.1}}, "Did you mean rmse"),
        ({"mcse": 0}, "above 0"),
        ({"parameter": "thetas"}, "Did you mean theta"),
        ({"max_replications": 5}, "starts with 10"),
        ({"max_replications": None}, "lacks max_replications"),
    ],
)
def test_a_bad_target_is_refused(tmp_path, change, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.run(STUDY | {"precision": TARGET | change}, tmp_path)
