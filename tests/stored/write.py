"""Write the results folder of the current format, and what it must open as.

Every later release must open each of these folders. Never rerun this for a released format: a change of format needs a
new version, a conversion and a new folder.
"""

import os
import shutil
from pathlib import Path
from unittest.mock import patch

import simstudy
from simstudy.runs.store.manifest import FORMAT_VERSION

TABLES = ("replications", "estimates", "scores")
FOCAL = {"theta": {"dist": "normal", "mean": -0.5, "sd": 1}, "shift": {"items": [4], "b": 0.5}}
STUDY = {
    "name": "stored",
    "replications": 2,
    "conditions": {"model": ["2pl", "grm"], "N": 160, "J": 4, "groups": {"reference": {}, "focal": FOCAL}},
    "fit": [
        {"anchors": ["1-3"], "label": "anchored"},
        {"groups": "ignore", "scores": "ml", "label": "pooled"},
        {"model": "gpcm", "max_iterations": 1, "label": "hasty"},
    ],
    "metrics": [
        *("bias", "rmse", "coverage", "rise", "convergence_rate", "reflection_rate", "true_reliability", "rhat"),
        {"metric": "bias", "by": "theta", "bands": 2},
        {"metric": "rmse", "parameter": "d", "by": "item", "items": [3, 4]},
        {"metric": ["false_positive_rate", "power"], "test": ["s_x2", "ld_x2"], "alpha": [0.05, 0.5]},
    ],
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
