"""A 2PL whose trait is regressed on two covariates. Python mirt only regresses finished scores, so it is no peer."""

from functools import partial

import simstudy
from benchmarks.tasks import Task
from benchmarks.tools import log_likelihood

COVARIATES = {"x1": {"dist": "bernoulli", "p": 0.5, "effect": 0.5}, "x2": {"dist": "normal", "effect": -0.3}}


def task() -> Task:
    frame = simstudy.generate(model="2pl", N=2000, J=30, covariates=COVARIATES).responses
    fit = partial(simstudy.fit, frame, "2pl", covariates=list(COVARIATES), se=False)

    def work() -> list[float]:
        """Return each item's a and d, then the effects."""
        return fit().result.estimates.values

    return Task("latent regression, 2PL, 2,000 x 30", {"data": frame}, work, partial(log_likelihood, fit()))
