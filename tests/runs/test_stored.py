"""Results that any release stored open whole. `tests/stored/write.py` writes the current format's folder."""

import json
import shutil
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import simstudy
from simstudy.aggregate.summary import read_cell
from simstudy.report.csv_file import csv_text
from simstudy.runs.store.manifest import FORMAT_VERSION, Manifest
from simstudy.runs.store.records import TABLES

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_folder_opens_whole(tmp_path, version):
    folder = shutil.copytree(STORED / f"format-{version}", tmp_path / "copy")
    results = simstudy.load(folder)
    assert set(results.status["done"]) == {3} and set(results.status["precision"]) == {"capped"}
    for name in ("replications", "estimates", "scores"):
        expected = pd.read_parquet(folder / f"expected-{name}.parquet")
        assert_frame_equal(getattr(results, name)[expected.columns], expected, check_dtype=False)
    expected = pd.read_csv(folder / "summary.csv").drop(columns="note")
    assert_frame_equal(pd.read_csv(StringIO(csv_text(results.summary)))[expected.columns], expected)


def test_the_manifest_describes_the_run_and_a_later_format_is_refused(rig):
    rig.run(replications=1)
    manifest = json.loads((rig.out / "manifest.json").read_text())
    assert manifest["spec"]["conditions"]["N"] == [100, 150] and manifest["format_version"] == FORMAT_VERSION
    assert {"simstudy", "numpy", "numba", "python", "system", "host", "cpus"} <= set(manifest["environment"])
    (rig.out / "manifest.json").write_text(json.dumps(manifest | {"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(simstudy.InputError, match="later simstudy"):
        rig.run()


def test_a_folder_with_a_metric_that_is_no_longer_offered_opens(tmp_path):
    folder = shutil.copytree(STORED / "format-1", tmp_path / "copy")
    manifest = json.loads((folder / "manifest.json").read_bytes())
    manifest["metrics"] += [{"metric": "zh_p"}, {"metric": "rejection_rate", "test": "zh"}]
    (folder / "manifest.json").write_bytes(json.dumps(manifest).encode())
    assert {"zh_p", "rejection_rate", "rmse"} <= set(simstudy.load(folder).summary["metric"])


@pytest.fixture
def with_statistics(tmp_path):
    """A study, and its results of format 1, that has every kind of stored statistic."""
    return shutil.copytree(STORED / "format-1-statistics", tmp_path / "study")


def test_statistics_of_format_1_give_the_same_summary_and_can_be_reported_and_checked(with_statistics):
    folder = with_statistics / "results"
    stated = shutil.copy(folder / "summary.csv", with_statistics / "stated.csv")
    results = simstudy.load(folder)
    assert_frame_equal(pd.read_csv(StringIO(csv_text(results.summary))), pd.read_csv(stated), rtol=1e-12)
    assert set(results.status["done"]) == {3} and set(results.status["precision"]) == {"capped"}
    assert "0.667" in simstudy.table(results, metric="power", test="s_x2", alpha=0.3, fit="ML").markdown()
    pd.read_csv(stated).dropna(subset="value").to_csv(stated, index=False)
    assert simstudy.check(results, stated).passed


def test_a_run_on_format_1_loses_nothing_and_stores_what_the_conversion_gives(with_statistics):
    folder = with_statistics / "results"
    files = {path: path.read_bytes() for path in folder.rglob("*.parquet")}
    before = Manifest.read(folder)
    after = simstudy.run(with_statistics / "study.yaml", folder, workers=1, quiet=True).manifest
    assert all(path.read_bytes() == content for path, content in files.items())
    assert before.metrics == after.metrics and before.series.keys() < after.series.keys()
    old, new = (read_cell(folder, manifest, manifest.cells[0], list(TABLES)) for manifest in (before, after))
    for converted, fresh in zip(old, new, strict=True):
        assert before.series[converted.fit.series]["needs"] == after.series[fresh.fit.series]["needs"]
        for name in TABLES:
            first, second = (pd.DataFrame(each.records.nested(name).texts()) for each in (converted, fresh))
            if name == "statistics":
                first, second = (rows.sort_values("name", kind="stable", ignore_index=True) for rows in (first, second))
            # Estimators may change, so only the fit of the user's function must give the same numbers.
            columns = first.columns if fresh.fit.label == "mine" else first.select_dtypes(exclude=float).columns
            assert_frame_equal(first[columns], second[columns], atol=1e-4)
