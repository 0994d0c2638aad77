"""Sympson's (1978) noncompensatory model: a right answer needs each of the traits that the item measures."""

import numpy as np

parameters = {
    "a": {"each": "trait", "default": {"dist": "lognormal", "meanlog": 0.3, "sdlog": 0.2}, "bounds": [0.05, 8]},
    "b": {"each": "trait", "default": {"dist": "normal", "mean": -0.5, "sd": 0.6}, "bounds": [-6, 6]},
}


def probabilities(theta, a, b):
    right = np.prod(1 / (1 + np.exp(-a * (theta - b))), axis=0)
    return [1 - right, right]
