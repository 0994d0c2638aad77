"""A likelihood-ratio test of DIF in each of 20 items, with all the others as anchors. The first fit is included."""

import numpy as np

import simstudy
from benchmarks.tasks import Task

FOCAL = {"theta": {"dist": "normal", "mean": -0.5, "sd": 1.2}, "shift": {"items": [2], "b": 0.4}}
SETTINGS = {"group": "group", "reference": "reference", "se": False}


def task() -> Task:
    frame = simstudy.generate(model="2pl", N=2000, J=20, groups={"reference": {}, "focal": FOCAL}).responses
    equal = simstudy.fit(frame, "2pl", tolerance=1e-9, **SETTINGS)
    freed = (simstudy.fit(frame, "2pl", differ={"a": n, "d": n}, tolerance=1e-9, **SETTINGS) for n in range(1, 21))
    exact = np.array([2 * (fit.log_likelihood - equal.log_likelihood) for fit in freed])

    def work() -> np.ndarray:
        return simstudy.fit(frame, "2pl", **SETTINGS).statistic("dif_lr").to_numpy()

    def quality(statistics: list[float]) -> float:
        """Return minus the largest error of a statistic, against fits that each start afresh."""
        return -float(np.abs(statistics - exact).max())

    return Task("LR tests of DIF, 2,000 x 20", {"data": frame.assign(group=equal.data.groups)}, work, quality)
