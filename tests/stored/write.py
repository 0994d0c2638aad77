"""Write the results folder of the current format, and what it must open as. Never rerun it for a released format."""

import os
import shutil
from pathlib import Path
from unittest.mock import patch

import simstudy
from simstudy.runs.store.manifest import FORMAT_VERSION

TABLES = ("replications", "estimates", "scores")
STUDY = {
    "name": "stored",
    "replications": 2,
    "conditions": {"model": ["2pl", "grm"], "N": 40, "J": 3},
    "fit": ["generating", {"model": "gpcm", "max_iterations": 1, "label": "hasty"}],
    "metrics": ["bias", "rmse", "coverage", "rise", "convergence_rate", {"metric": "bias", "by": "theta", "bands": 2}],
    "precision": {"mcse": 0.001, "max_replications": 3},
    "keep_scores": True,
}

if __name__ == "__main__":
    folder = Path(__file__).resolve().with_name(f"format-{FORMAT_VERSION}")
    shutil.rmtree(folder, ignore_errors=True)
    os.chdir(folder.parent)
    with patch("platform.node", return_value="example"):
        results = simstudy.run(STUDY, folder, workers=1)
    for name in TABLES:
        getattr(results, name).to_parquet(folder / f"expected-{name}.parquet")
