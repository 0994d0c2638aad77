"""A family of parameters, of an item or of the traits' distribution, with its bounds and constraint."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from simstudy.arrays import Bools, Floats, Ints

SLOPE_BOUNDS = (-10.0, 10.0)
INTERCEPT_BOUNDS = (-30.0, 30.0)
SMALLEST_GAP = 1e-8

Constraint = Literal["none", "decreasing", "reference", "sum-zero", "latent-sd"]


@dataclass(frozen=True, eq=False)
class Parameter:
    """One value for each item, or one for each of `indices`."""

    name: str
    meaning: str
    """A truth and an estimate are compared only if their meanings are the same."""
    bounds: tuple[float, float] = INTERCEPT_BOUNDS
    indices: range | None = None
    constraint: Constraint = "none"
    """Among an item's values. `reference`: they are differences from the fixed one.

    `latent-sd`: the SD of a latent effect. Estimators move in its variance, in which the likelihood is smooth.
    """
    fixed: Bools | None = None
    """Which values the model holds at `fixed_at`, broadcast to (items, size)."""
    natural: tuple[bool, bool] = (False, False)
    """Whether an estimate on each bound is an ordinary one rather than a runaway."""
    limits: tuple[float, float] = (-1e3, 1e3)
    """The range in which true values are accepted."""
    signs: Floats | None = None
    """The direction that the key gives each value, shaped (items, size)."""
    shared: bool = False
    """Whether all items have the same values."""
    shared_within: Ints | None = None
    """If given, a number for each item, and only the items with the same number share their values."""
    fixed_at: float = 0.0
    units: Floats | None = None
    """The usual size of each value, if that may be far from 1. Estimators and `bounds` count in these units."""
    scaling: float = 1.0
    """The scaling constant D, if the curves multiply the values by it. Their meaning is that of the products."""

    @cached_property
    def size(self) -> int:
        return 1 if self.indices is None else len(self.indices)

    def scaled(self, constant: float) -> "Parameter":
        """Return a parameter in logits as it is stated under a scaling constant."""
        low, high = self.bounds
        return replace(self, bounds=(low / constant, high / constant), scaling=constant)

    def fixed_mask(self, items: int) -> Bools:
        return np.broadcast_to(False if self.fixed is None else self.fixed, (items, self.size))

    def sharing_sets(self, items: int) -> Ints:
        """Number the items, so that those with one number have the same values."""
        if not self.shared:
            return np.arange(items)
        return np.zeros(items, int) if self.shared_within is None else self.shared_within

    def identified(self, values: Floats) -> Floats:
        """Return values, shaped (items, size), from the origin that the constraint sets. That changes no curve."""
        if self.constraint == "sum-zero":
            return values - values.mean(axis=1, keepdims=True)
        if self.constraint == "reference":
            return values - np.nan_to_num(values[self.fixed_mask(len(values))])[:, None]
        return values

    def basis(self) -> Floats:
        """Return B, shaped (size, coordinates), such that values = B @ coordinates keep the constraint.

        Decreasing values are a first value and positive gaps. Those that add up to 0 are differences from the last.
        """
        if self.constraint == "decreasing":
            basis = -np.tri(self.size)
            basis[:, 0] = 1
            return basis
        if self.constraint == "sum-zero":
            return (np.eye(self.size) - 1 / self.size)[:, :-1]
        return np.eye(self.size) if self.units is None else np.diag(self.units)

    def coordinate_bounds(self) -> list[tuple[float, float, bool, bool]]:
        """Return the lower and upper bound of each column of the `basis`, and whether each is natural."""
        low, high = self.bounds
        usual = (low, high, *self.natural)
        if self.constraint == "decreasing":
            return [usual] + [(SMALLEST_GAP, high - low, True, False)] * (self.size - 1)
        return [usual] * (self.size - (self.constraint == "sum-zero"))


class Parameterised:
    """Anything whose values lie in a row, in the order of its `parameters`."""

    parameters: tuple[Parameter, ...]
    derived: tuple[Parameter, ...] = ()
    """Other ways to state the parameters, such as difficulties in place of intercepts."""

    @cached_property
    def columns(self) -> dict[str, slice]:
        ends = np.cumsum([parameter.size for parameter in self.parameters], dtype=int).tolist()
        return {p.name: slice(end - p.size, end) for p, end in zip(self.parameters, ends, strict=True)}

    @cached_property
    def width(self) -> int:
        return sum(parameter.size for parameter in self.parameters)

    @property
    def scalings(self) -> Floats:
        """What each of the values is multiplied by in the curves."""
        return np.array([parameter.scaling for parameter in self.parameters for _ in range(parameter.size)])

    def derive(self, values: Floats) -> dict[str, Floats]:
        """Return each of `derived` by name, shaped (items, size)."""
        return {}

    def complete(self, given: dict[str, Floats]) -> dict[str, Floats]:
        """Return every one of `parameters`, from values of which some may be `derived` ones."""
        return given
