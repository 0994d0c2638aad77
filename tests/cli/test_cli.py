import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

from simstudy.model import MODELS

RECOVERY = Path(__file__).parents[2] / "studies" / "examples" / "recovery.yaml"


def test_run_then_status(command, tmp_path):
    status, output, _ = command("run", RECOVERY, "--replications", 2)
    summary = pd.read_csv(tmp_path / "results" / "recovery" / "summary.csv")
    assert status == 0 and "rmse" in output and "rise" in output
    assert " ".join(summary.columns[:10]) == "N J fit parameter metric value mcse n_used n_attempted n_dropped"
    assert command("status", "results/recovery")[0] == 0
    next((tmp_path / "results").rglob("*.parquet")).unlink()
    assert command("status", "results/recovery")[0] == 1
    assert command("status", "elsewhere")[0] == 2


def test_generate_then_fit(command, tmp_path):
    arguments = ("--model", "grm", "-N", 500, "-J", 4, "--set", "options=3", "--set", "omission_rate=0.1")
    assert command("generate", *arguments, "--out", "data.csv", "--truth", "truth.csv")[0] == 0
    assert command("generate", *arguments)[1] == (tmp_path / "data.csv").read_text()
    assert command("generate", *arguments, "--out", "data.csv")[0] == 2
    status, output, _ = command("fit", "data.csv", "--model", "grm", "--json", "--scores", "scores.csv")
    fit = json.loads(output)
    assert (status, fit["converged"], fit["n_parameters"]) == (0, True, 12)
    labels = [(row["item"], row["parameter"], row["index"]) for row in fit["parameters"][:3]]
    assert labels == [("item1", "a", None), ("item1", "d", 1), ("item1", "d", 2)]
    assert all(row["se"] > 0 for row in fit["parameters"])
    assert pd.read_csv(tmp_path / "scores.csv").shape == (500, 2)
    assert "log-likelihood" in command("fit", "data.csv", "--model", "gpcm")[1]


def test_models_lists_every_model(command):
    output = command("models")[1]
    assert all(f"{name}: " in output for name in MODELS)


def test_help_imports_nothing_heavy():
    check = "import sys, simstudy.cli; sys.exit(len({'numpy', 'pandas', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
