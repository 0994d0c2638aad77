"""A user's function that selects the items of an adaptive test."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.plugins.code import Call
from simstudy.score.adaptive.rules import Criterion

SELECTION_OFFERS = ("se", "step", "information", "responses", "parameters", "rng")


@dataclass(frozen=True)
class UsersCriterion(Criterion):
    call: Call

    def content(self) -> dict[str, Any]:
        return self.call.content()

    def merits(self, theta: Floats, offered: Mapping[str, Callable[[], Any]], rng: Generator, items: int) -> Floats:
        code, shape = self.call.code, (len(theta), items)
        returned = self.call(theta, offered, rng)
        if np.shape(returned) not in (shape, (1, items)):
            code.fail(
                f"must return a number for each person and item, shaped {shape}, but returned the shape "
                f"{np.shape(returned)}. Each person then gets the highest item that is left."
            )
        with code.blamed():
            merits = np.broadcast_to(np.asarray(returned, float), shape)
        if np.isnan(merits).any():
            code.fail(f"returned NaN for item {np.isnan(merits).any(axis=0).argmax() + 1}.")
        return merits
