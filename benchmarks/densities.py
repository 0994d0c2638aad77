"""What the tasks of estimated densities share: a 2PL on a skewed trait."""

from typing import Any

import numpy as np
from scipy.special import log_expit

import simstudy
from benchmarks.tasks import Task

ITEMS = 25
SKEWED = {"dist": "chi-square", "df": 6, "standardised": True}


def density_task(title: str, **settings: Any) -> Task:
    frame = simstudy.generate(model="2pl", N=2000, J=ITEMS, theta=SKEWED).responses

    def work() -> list[float]:
        """Return each item's a and d, then the nodes, and then their weights."""
        estimates = simstudy.fit(frame, "2pl", se=False, **settings).result.estimates
        nodes, weights = estimates.bound_model.quadrature(estimates.values, estimates.grid)
        return np.r_[estimates.values[: 2 * ITEMS], nodes[0], weights]

    def quality(answer: list[float]) -> float:
        """Return the log-likelihood on the answer's own nodes."""
        slopes, intercepts = np.reshape(answer[: 2 * ITEMS], (ITEMS, 2)).T
        nodes, weights = np.reshape(answer[2 * ITEMS :], (2, -1))
        logits = np.outer(slopes, nodes) + intercepts[:, None]
        likelihoods = np.exp(frame.to_numpy(float) @ logits + log_expit(-logits).sum(axis=0))
        return np.log(likelihoods @ weights / weights.sum()).sum()

    return Task(f"{title}, 2PL, 2,000 x {ITEMS}", {"data": frame}, work, quality)
