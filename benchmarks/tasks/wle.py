"""Warm's WLE at known 2PL items. simstudy's time includes reading the items, and the marginal likelihood."""

import numpy as np
import pandas as pd
from scipy.special import expit

import simstudy
from benchmarks.tasks import Task


def task() -> Task:
    data = simstudy.generate(model="2pl", N=10_000, J=40)
    responses, a, d = np.ascontiguousarray(data.responses.to_numpy()), data.truth["a"], data.truth["d"]
    items = pd.DataFrame({"a": a, "d": d})

    def work() -> np.ndarray:
        return simstudy.fit(responses, "2pl", known=items, scores="wle", se=False).result.scores.estimate[:, 0]

    def quality(theta: list[float]) -> float:
        """Return minus the largest distance from the root of Warm's equation, as a Newton step gauges it."""
        p = expit(np.outer(theta, a) + d)
        information = p * (1 - p) @ a**2
        equation = (responses - p) @ a + p * (1 - p) * (1 - 2 * p) @ a**3 / (2 * information)
        return -np.abs(equation / information).max()

    return Task("WLE, 2PL, 10,000 x 40", {"data": data.responses, "items": items}, work, quality, tolerance=0.01)
