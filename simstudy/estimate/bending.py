"""The last step of the map to a posterior's values, which follows the ridges that item sets know of."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.objective import Objective
from simstudy.estimate.whitening import Mapped
from simstudy.model.abilities import Bend, HasRidges
from simstudy.model.bound import Part


class Bending:
    """It is one to one, and keeps the mode in place. Where no item set has ridges, it changes nothing."""

    def __init__(self, objective: Objective, mode: Floats, persons: int) -> None:
        parameters = objective.parameters
        self._bends: list[tuple[Part, Bend]] = []
        parts = [part for part in objective.bound_model.parts if isinstance(part.holder, HasRidges)]
        if not parts or not parameters.is_plain:
            return
        limits = np.full((2, parameters.size), np.nan)
        for prior, positions, _, slots in objective.prior.terms:
            if prior.bounded:
                limits[:, positions] = objective.lower[slots], objective.upper[slots]
        for part in parts:
            assert isinstance(part.holder, HasRidges)
            centre, low, high = map(part.of, (parameters.values(mode), *limits))
            if bend := part.holder.bend(centre, low, high, persons):
                self._bends.append((part, bend))

    def __bool__(self) -> bool:
        return bool(self._bends)

    def __call__(self, values: Floats) -> Mapped:
        bent, log_jacobian, pullbacks = values.copy(), np.zeros(len(values)), []
        for part, bend in self._bends:
            of_part, of_jacobian, pull = bend(values[:, part.span].reshape(len(values), len(part.items), -1))
            bent[:, part.span] = of_part.reshape(len(values), -1)
            log_jacobian += of_jacobian
            pullbacks.append((part, pull))

        def pullback(by_bent: Floats) -> Floats:
            by_value = by_bent.copy()
            for part, pull in pullbacks:
                of_part = by_bent[:, part.span].reshape(len(values), len(part.items), -1)
                by_value[:, part.span] = pull(of_part).reshape(len(values), -1)
            return by_value

        return bent, log_jacobian, pullback
