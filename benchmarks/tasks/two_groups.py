"""A 2PL with equal items, and the second group's mean and variance."""

import numpy as np

import simstudy
from benchmarks.tasks import Task
from benchmarks.tools import log_likelihood

GROUPS = {"reference": {}, "focal": {"theta": {"dist": "normal", "mean": -0.5, "sd": 1.2}}}


def task() -> Task:
    frame = simstudy.generate(model="2pl", N=2000, J=20, groups=GROUPS).responses
    frame["group"] = (frame["group"] == "focal").astype(int)  # As the peers get it.
    fit = simstudy.fit(frame, "2pl", group="group", se=False)

    def work() -> list[float]:
        """Return each item's a and d, then the focal group's mean and variance."""
        values = simstudy.fit(frame, "2pl", group="group", se=False).result.estimates.values
        return values[len(values) // 2 :]

    def quality(answer: list[float]) -> float:
        return log_likelihood(fit, np.r_[answer[:-2], 0, 1, answer])

    return Task("two groups, 2PL, 2,000 x 20", {"data": frame}, work, quality)
