"""The 2PL as a user would write it. `like` lets its estimates be compared with the built-in model's truth."""

import numpy as np

parameters = {
    "a": {"default": {"dist": "lognormal", "meanlog": 0.2, "sdlog": 0.3}, "bounds": [-10, 10], "like": "2pl:a"},
    "d": {"default": {"dist": "normal"}, "like": "2pl:d"},
}


def probabilities(theta, a, d):
    odds = np.exp(a * theta + d)
    return [1 / (1 + odds), odds / (1 + odds)]
