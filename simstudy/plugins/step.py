"""A user's function that changes the responses after they are drawn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING
from simstudy.plugins.code import Call
from simstudy.plugins.returned import with_nan
from simstudy.simulate.generator import Sample, Step

STEP_OFFERS = ("theta", "truth", "categories", "rng")


@dataclass(frozen=True)
class UsersStep(Step):
    call: Call

    def content(self) -> dict[str, Any]:
        return self.call.content()

    def apply(self, sample: Sample, rng: Generator) -> None:
        step = self.call
        counts = np.array([item.categories for item in sample.data.items])
        theta = sample.theta[:, 0] if sample.theta.shape[1] == 1 else sample.theta
        offered: dict[str, Any] = {"theta": theta.copy, "truth": lambda: sample.truth, "categories": counts.copy}
        returned = step(with_nan(sample.data.responses), offered, rng)
        if np.shape(returned) != sample.data.responses.shape:
            step.code.fail(
                f"must return the responses, shaped {sample.data.responses.shape}, not {np.shape(returned)}."
            )
        with step.code.blamed():
            changed = np.asarray(returned, float)
        stray = ~np.isnan(changed) & ((changed < 0) | (changed >= counts) | (changed != np.floor(changed)))
        if stray.any():
            person, item = np.argwhere(stray)[0]
            step.code.fail(
                f"returned {changed[person, item]:g} for item {item + 1}, whose categories are 0 to "
                f"{counts[item] - 1}. A missing response is NaN."
            )
        sample.data.responses[:] = np.nan_to_num(changed, nan=MISSING)
