"""A bifactor 2PL with five specific traits. An answer has each item's a, d and a_specific."""

from functools import partial

import numpy as np

import simstudy
from benchmarks.tasks import Task
from simstudy.estimate.cluster_likelihood import ClusterLikelihood
from simstudy.traits.clustered import product_of
from simstudy.traits.grid import Grid

STRUCTURE = {"structure": "bifactor", "testlets": 6}


def task() -> Task:
    frame = simstudy.generate(model="2pl", N=2000, J=30, **STRUCTURE).responses
    fit = partial(simstudy.fit, np.ascontiguousarray(frame.to_numpy()), "2pl", se=False, **STRUCTURE)
    fitted = fit()
    likelihood = ClusterLikelihood(fitted.result.estimates.parameters, fitted.data)
    fine = product_of(Grid((96,), 7.0), Grid((96,), 7.0))

    def quality(answer: list[float]) -> float:
        return float(likelihood.log_likelihoods(np.array(answer, float), fine).sum())

    title = "bifactor 2PL, 2,000 x 30, 5 specific traits"
    return Task(title, {"data": frame}, lambda: fit().result.estimates.values, quality)
