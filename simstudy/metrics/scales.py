"""The scale on which a fit puts the traits, in terms of the scale on which they were generated."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.model.bound import NO_ITEM
from simstudy.model.meanings import item_values_in
from simstudy.simulate.generator import Sample
from simstudy.traits.distribution import Moments

ANY_VALUE = 0.7
"""Stands in for a parameter's value, to see what a formula does with it. Unlike 0 or 1, it hides no dependence."""


class TraitScale(NamedTuple):
    """A trait is (generated - origin) / unit on it. Both have an entry for each true trait."""

    origin: Floats
    unit: Floats

    @classmethod
    def as_generated(cls, traits: int) -> "TraitScale":
        return cls(np.zeros(traits), np.ones(traits))

    @property
    def moved(self) -> Bools:
        return (self.origin != 0) | (self.unit != 1)

    @property
    def is_moved(self) -> bool:
        return any(self.origin.tolist()) or set(self.unit.tolist()) != {1}

    def place(self, theta: Floats) -> Floats:
        """The last axis of `theta` runs over the traits."""
        return (theta - self.origin) / self.unit

    def place_moments(self, moments: Moments) -> Moments:
        return Moments(self.place(moments.mean), moments.sd / self.unit, moments.correlation)

    def place_values(self, sample: Sample, values: Floats) -> Floats:
        """Return one group's true values on this scale."""
        movable = sample.bound_model.distribution.movable
        if not (self.is_moved and (self.moved & movable).any()):
            return values
        return sample.bound_model.rescale(values, np.where(movable, self.origin, 0), np.where(movable, self.unit, 1))


def fit_scale(
    sample: Sample, fitted: ParameterTable | None, populations: Sequence[Moments], fitted_sd: float | None = None
) -> TraitScale:
    """Return the scale that a fit's constraints set. `populations` are the true moments of each of its groups.

    - A mean or variance that the fit holds is that of the first group in which it is held.
    - Slopes that are all held at one value, as in the Rasch model, make that the mean of the true slopes. If the
      truth has no such slopes, the unit gives the first group its `fitted_sd`.
    - One held intercept is the origin.
    - Any other items that are held are taken to be on the generating scale.
    """
    true_traits = sample.bound_model.distribution
    origin = np.where(true_traits.movable, populations[0].mean, 0.0)
    unit = np.where(true_traits.movable, populations[0].sd, 1.0)
    if fitted is None:
        return TraitScale(origin, unit)
    for trait, setter in zip(fitted.bound_model.distribution.traits, _scale_setters(fitted), strict=True):
        if trait not in true_traits.traits:
            continue
        row = true_traits.traits.index(trait)
        origin[row], unit[row] = 0.0, 1.0
        if setter.sd:
            unit[row] = populations[setter.sd.group].sd[row] / setter.sd.value
        elif setter.common_slopes.any():
            true = np.abs(_true_items(sample, fitted, TraitScale(origin, unit))[setter.common_slopes]).mean()
            if true > 0:
                unit[row] = _held_items(fitted)[setter.common_slopes][0] / true
            elif fitted_sd:
                unit[row] = populations[0].sd[row] / fitted_sd
        if setter.mean:
            origin[row] = populations[setter.mean.group].mean[row] - setter.mean.value * unit[row]
        elif setter.marker.any():
            shifted = origin + (np.arange(len(origin)) == row)
            # The marker's true value is linear in the origin, so two points tell where it has its held value.
            at_0 = _true_items(sample, fitted, TraitScale(origin, unit))[setter.marker][0]
            at_1 = _true_items(sample, fitted, TraitScale(shifted, unit))[setter.marker][0]
            held = _held_items(fitted)[setter.marker][0]
            origin[row] = (held - at_0) / (at_1 - at_0) if abs(at_1 - at_0) > 0 else 0.0
    return TraitScale(origin, unit)


def lacks_true_unit(sample: Sample, fitted: ParameterTable) -> bool:
    """Whether the fit's unit is set by slopes that the truth does not have, as when a PCM is fitted to graded data."""
    slopes = _scale_setters(fitted)[0].common_slopes
    if not slopes.any():
        return False
    true = item_values_in(fitted.bound_model, sample.bound_model, sample.values)[slopes]
    return not np.abs(true).mean() > 0


def held_moments(fitted: ParameterTable) -> list[Moments]:
    """Return each group's moments, with NaN for those that are estimated."""
    distribution = fitted.bound_model.distribution
    if not distribution.moves_nodes:
        return [Moments(*fitted.reference_scale, np.eye(len(distribution.traits)))] * fitted.groups
    return [distribution.moments(row) for row in fitted.held[:, fitted.bound_model.trait_span]]


def held_by_fit(fitted: ParameterTable) -> Bools:
    """Return which of the reference group's item values the fit holds, although the model leaves them free."""
    return ~np.isnan(_held_items(fitted)) & ~fitted.bound_model.labels.fixed[: fitted.bound_model.trait_span.start]


class _Held(NamedTuple):
    group: int
    value: float


class _Setter(NamedTuple):
    """What sets one trait's origin and unit. The masks are over the item values."""

    mean: _Held | None
    sd: _Held | None
    marker: Bools
    common_slopes: Bools


@lru_cache(maxsize=64)
def _scale_setters(fitted: ParameterTable) -> list[_Setter]:
    bound_model, held = fitted.bound_model, _held_items(fitted)
    in_logits, moments = bound_model.model.in_logits, held_moments(fitted)
    anchoring = ~np.isnan(held) if in_logits else held_by_fit(fitted)
    all_known = bool(len(held)) and not np.isnan(held).any()
    nothing, setters = np.zeros(len(held), bool), []
    for trait, movable in enumerate(bound_model.distribution.movable):
        if not movable or all_known:
            setters.append(_Setter(None, None, nothing, nothing))
            continue
        mean, sd = (_first_held([of_group[moment][trait] for of_group in moments]) for moment in (0, 1))
        shifts, stretches, slopes = _response_to_scale(fitted, trait) if anchoring.any() else (nothing,) * 3
        shifts, stretches, slopes = shifts & anchoring, stretches & anchoring, slopes & anchoring
        is_common = (in_logits or not sd) and len(set(held[slopes].tolist())) == 1
        setters.append(
            _Setter(
                None if shifts.any() else mean,
                None if stretches.any() else sd,
                shifts if not mean and shifts.sum() == 1 else nothing,
                slopes if is_common else nothing,
            )
        )
    return setters


def _first_held(by_group: list[float]) -> _Held | None:
    return next((_Held(group, value) for group, value in enumerate(by_group) if not np.isnan(value)), None)


def _response_to_scale(fitted: ParameterTable, trait: int) -> tuple[Bools, Bools, Bools]:
    """Return which item values change with a trait's origin, which with its unit, and which in proportion to it."""
    bound_model = fitted.bound_model
    items, chosen = slice(bound_model.trait_span.start), np.eye(bound_model.trait_count)[trait]
    values = np.where(np.isnan(fitted.held[0]), ANY_VALUE, fitted.held[0])
    shifted = bound_model.rescale(values, chosen, np.ones(len(chosen)))[items]
    stretched = bound_model.rescale(values, 0 * chosen, 1 + chosen)[items]
    values = values[items]
    shifts, stretches = (np.abs(changed - values) > 1e-9 for changed in (shifted, stretched))
    return shifts, stretches, stretches & np.isclose(stretched, 2 * values)


def _held_items(fitted: ParameterTable) -> Floats:
    return fitted.held[0, fitted.bound_model.labels.item != NO_ITEM]


def _true_items(sample: Sample, fitted: ParameterTable, scale: TraitScale) -> Floats:
    return item_values_in(fitted.bound_model, sample.bound_model, scale.place_values(sample, sample.values))
