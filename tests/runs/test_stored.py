"""Results that any release stored open whole. `tests/stored/write.py` writes the current format's folder."""

import json
import shutil
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import simstudy
from simstudy.report.csv_file import csv_text
from simstudy.runs.store.manifest import FORMAT_VERSION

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
