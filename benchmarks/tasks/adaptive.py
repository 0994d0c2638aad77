"""Adaptive tests by maximum information and EAP. Each program draws its own responses, within its time."""

import numpy as np
import pandas as pd

import simstudy
from benchmarks.tasks import Task
from simstudy.runs.replicate.replication import Replication, Series

PERSONS, BANK, LENGTH = 1000, 500, 30
NOISE = 0.025
"""About three standard errors of the difference between two RMSEs on these persons."""


def task() -> Task:
    study = simstudy.Study.read(
        {
            "truth": "fixed",
            "conditions": {"model": "3pl", "N": PERSONS, "J": BANK, "b": {"dist": "normal"}},
            "fit": {"known": "truth", "adaptive": {"max_items": LENGTH}},
            "metrics": [{"metric": "rmse", "parameter": "theta"}],
        }
    )
    (cell,) = study.cells
    series, truth = Series.of(study, cell, cell.fits[0].fit), cell.condition.draw(1).truth

    def work() -> np.ndarray:
        """A whole replication of a study."""
        return Replication(cell.condition, 1).fit(series)[1].scores.estimate[:, 0]

    def quality(theta: list[float]) -> float:
        return -np.sqrt(np.mean((theta - truth["theta"]) ** 2))

    tables = {"bank": pd.DataFrame({name: truth[name] for name in "adg"}), "persons": pd.DataFrame(truth["theta"])}
    return Task(f"adaptive test, 3PL, {PERSONS:,} persons, {LENGTH} of {BANK} items", tables, work, quality, NOISE)
