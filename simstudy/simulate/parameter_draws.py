"""True item parameters that are picked anew in each replication from a set of plausible tests."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.random import Generator

from simstudy.arrays import Floats


@dataclass(frozen=True, eq=False)
class ParameterDraws:
    draws: Floats
    """Shaped (draws, values), in the order of the bound model's item values."""

    def pick(self, rng: Generator) -> Floats:
        return self.draws[rng.integers(len(self.draws))]

    def content(self) -> dict[str, Any]:
        return {"count": len(self.draws), "digest": self._digest}

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self.draws.astype("<f8").tobytes()).hexdigest()[:20]
