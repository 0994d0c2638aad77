"""Metrics of a fit as a whole."""

from collections.abc import Callable, Mapping

import numpy as np

from simstudy.arrays import Floats

Columns = Mapping[str, Floats]
TIE = 1e-3


def aic(fit: Columns) -> Floats:
    return -2 * fit["log_likelihood"] + 2 * fit["n_parameters"]


def bic(fit: Columns) -> Floats:
    return -2 * fit["log_likelihood"] + np.log(np.maximum(fit["n_persons"], 1)) * fit["n_parameters"]


CRITERIA: dict[str, Callable[[Columns], Floats]] = {"aic": aic, "bic": bic}
MEANS: dict[str, Callable[[Columns], Floats]] = CRITERIA | {
    "log_likelihood": lambda fit: fit["log_likelihood"],
    "iterations": lambda fit: fit["iterations"].astype(float),
    "time": lambda fit: fit["seconds"],
}
"""Metrics that are the mean of one number from each fit."""
SELECTIONS = {f"selected_{name}": criterion for name, criterion in CRITERIA.items()}
RATES = ("convergence_rate", "boundary_rate")


def selected(criteria: Floats) -> Floats:
    """Return each fit's share of the win, for criteria shaped (fits, replications). Tied fits split it."""
    best = criteria <= criteria.min(axis=0) + TIE
    return best / best.sum(axis=0)
