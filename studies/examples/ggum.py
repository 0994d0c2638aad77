"""The generalized graded unfolding model (Roberts, Donoghue and Laughlin, 2000)."""

import numpy as np

options = 4
parameters = {
    "alpha": {"default": {"dist": "uniform", "low": 0.5, "high": 2}, "bounds": [0.05, 10]},
    "delta": {"default": {"dist": "uniform", "low": -2, "high": 2}, "bounds": [-6, 6]},
    "tau": {
        "default": {"dist": "uniform", "low": -1.2, "high": -0.8, "spacing": 0.3},
        "each": "step",
        "bounds": [-10, 10],
    },
}


def probabilities(theta, alpha, delta, tau):
    top = 2 * len(tau) + 1
    costs = [0, *np.cumsum(tau, axis=0)]
    # An answer can be given from below the item or from above it.
    logs = np.array(
        [
            np.logaddexp(alpha * (k * (theta - delta) - cost), alpha * ((top - k) * (theta - delta) - cost))
            for k, cost in enumerate(costs)
        ]
    )
    weights = np.exp(logs - logs.max(axis=0))
    return weights / weights.sum(axis=0)
