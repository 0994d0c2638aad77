"""The Rasch model with a free variance. An answer has each item's slope of 1 and its steps, then the variance."""

from functools import partial
from typing import Any

import numpy as np

import simstudy
from benchmarks.tasks import Task
from benchmarks.tools import log_likelihood


def task() -> Task:
    return in_logits("Rasch, 2,000 x 30", "rasch")


def in_logits(title: str, model: str, **conditions: Any) -> Task:
    frame = simstudy.generate(model=model, N=2000, J=30, theta={"dist": "normal", "sd": 1.2}, **conditions).responses
    fit = partial(simstudy.fit, np.ascontiguousarray(frame.to_numpy()), model, se=False)
    return Task(title, {"data": frame}, lambda: fit().result.estimates.values, partial(log_likelihood, fit()))
