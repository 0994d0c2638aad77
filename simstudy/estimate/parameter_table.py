"""Which values of a fit are fixed, equal or free: values = offset + A @ free."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats, Ints, sum_by
from simstudy.data import Dataset
from simstudy.errors import InputError
from simstudy.estimate.map_kernels import add_product
from simstudy.model.bound import NO_ITEM, BoundModel, Labels, Span, bind
from simstudy.parameters import Parameterised
from simstudy.traits.normal import NormalTraits

FIXED = -1
MOST_TRAITS_IN_A_BLOCK = 8
"""With more, each of their moments is solved by itself, since every block is padded to the widest."""


class Columns(NamedTuple):
    """The coordinates of one item, whose values are `basis` @ coordinates."""

    basis: Floats
    lead: Ints
    """The value that stands for each coordinate: it is fixed, or equal in two groups, if that value is."""
    bounds: Floats
    """A row for each: lower, upper, whether each of those is natural, and whether it is a latent SD."""
    shared: Bools


@dataclass(frozen=True, eq=False)
class Chart:
    """How one group's values of one item set, or of the traits' distribution, follow from the free coordinates.

    A slot is the number of a free coordinate. The values are offset + free[slots] @ basis.T, where a FIXED slot counts
    as zero. Values that are equal, in two groups or in two items, have the same slot.
    """

    group: int
    part: Span
    columns: Columns
    slots: Ints
    """Shaped (items, coordinates)."""

    @property
    def basis(self) -> Floats:
        return self.columns.basis

    @cached_property
    def free_columns(self) -> list[tuple[int, Ints]]:
        """Each column that has slots which are not FIXED, with those."""
        return [(column, slots[slots != FIXED]) for column, slots in enumerate(self.slots.T) if slots.max() != FIXED]


class ParameterTable:
    """The values of all groups lie in one flat array, group after group, each in the order of the bound model's.

    Estimators move in the free coordinates, in which every constraint is a bound. The map is linear, except that a
    latent SD s has the coordinate log(1 + s^2).
    """

    def __init__(self, bound_model: BoundModel, sharing: Ints, held: Floats) -> None:
        """Both arrays are shaped (groups, values).

        `sharing` has the first group whose value each one equals, which is its own if it differs from all before it.
        `held` has the values that are fixed, and NaN for the others.
        """
        self.bound_model, self.sharing = bound_model, sharing
        self.groups, self.size = len(sharing), sharing.size
        self.held = np.where(np.isnan(held), np.take_along_axis(held, sharing, axis=0), held)
        self.offset = np.nan_to_num(self.held).ravel()
        self.charts = _number_coordinates(bound_model, sharing, self.held)
        self.count = max((int(chart.slots.max(initial=FIXED)) for chart in self.charts), default=FIXED) + 1

        bounds = np.empty((self.count + 1, 5))  # FIXED slots write to the last row.
        for chart in self.charts:
            bounds[chart.slots] = chart.columns.bounds
        lower, upper, *flags = bounds[:-1].T.copy()
        self.natural_lower, self.natural_upper, is_sd = (flag.astype(bool) for flag in flags)
        self.latent_sds = np.flatnonzero(is_sd)
        self.lower, self.upper = self.warp(lower), self.warp(upper)

        self._forward = self._entries([chart.basis for chart in self.charts])
        value, slot, weight = self._forward
        self._identity = len(value) == self.size and bool((value == slot).all() and (weight == 1).all())

    # Other tables for the same model and groups.

    def differing(self, chosen: Bools) -> ParameterTable:
        """Return the table in which the `chosen` ones of the bound model's values are estimated in each group."""
        return ParameterTable(
            self.bound_model, np.where(chosen, np.arange(self.groups)[:, None], self.sharing), self.held
        )

    def holding(self, values: Floats) -> ParameterTable:
        """Return the table in which `values` are fixed too, where they are not NaN. One row serves all groups."""
        return ParameterTable(self.bound_model, self.sharing, np.where(np.isnan(values), self.held, values))

    # What the values are.

    @cached_property
    def labels(self) -> Labels:
        return self._for_all_groups(self.bound_model.labels)._replace(fixed=~np.isnan(self.held).ravel())

    @cached_property
    def derived_labels(self) -> Labels:
        return self._for_all_groups(self.bound_model.derived_labels)

    @cached_property
    def distinct(self) -> Bools:
        """Which values are no copy of an earlier group's."""
        return (self.sharing == np.arange(self.groups)[:, None]).ravel()

    @cached_property
    def held_item_values(self) -> Ints:
        """Their positions."""
        return np.flatnonzero(self.labels.fixed & (self.labels.item != NO_ITEM))

    @cached_property
    def moves_traits(self) -> list[bool]:
        """For each group, whether any value of its traits' distribution is estimated."""
        return [bool(np.isnan(row[self.bound_model.trait_span]).any()) for row in self.held]

    @cached_property
    def stops(self) -> tuple[Floats, Floats]:
        """The lower and upper bounds that merely stop a coordinate, with infinity for the natural ones."""
        return np.where(self.natural_lower, -np.inf, self.lower), np.where(self.natural_upper, np.inf, self.upper)

    @cached_property
    def is_plain(self) -> bool:
        """Whether there is one group, and nothing is fixed but what the model fixes."""
        return self.groups == 1 and np.array_equal(self.labels.fixed, self.bound_model.labels.fixed)

    @cached_property
    def reference_scale(self) -> tuple[Floats, Floats]:
        """The means and SDs at which the reference group's traits are held, with NaN for those that are estimated."""
        distribution, held = self.bound_model.distribution, self.held[0, self.bound_model.trait_span]
        if not distribution.moves_nodes:
            held = distribution.start()
        mean, sd, _ = distribution.moments(held)
        return mean, sd

    def groups_of(self, data: Dataset) -> Dataset:
        """Return the data with the groups that the table has, which is to pool them if it has one."""
        return data.pooled() if self.groups == 1 and data.groups is not None else data

    def by_group(self, values: Floats) -> Floats:
        """Return a view with a row for each group."""
        return values.reshape(self.groups, -1)

    def of(self, chart: Chart, values: Floats) -> Floats:
        """Return a view of a chart's values, shaped (items, parameters)."""
        return chart.part.of(self.by_group(values)[chart.group])

    def derive(self, values: Floats) -> Floats:
        return np.concatenate([self.bound_model.derive(row) for row in self.by_group(values)])

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        """Put every group's values on (theta - mean) / sd."""
        if self.groups == 1:
            return self.bound_model.rescale(values, mean, sd)
        return np.concatenate([self.bound_model.rescale(row, mean, sd) for row in self.by_group(values)])

    def _for_all_groups(self, labels: Labels) -> Labels:
        tiled = Labels._make(np.tile(column, self.groups) for column in labels)
        return tiled._replace(group=np.repeat(np.arange(self.groups), len(labels.item)))

    # From free coordinates to values, and back.

    def values(self, free: Floats) -> Floats:
        linear = self.unwarp(free)
        if self._identity:
            return linear
        values = self.offset.copy()
        add_product(*self._forward, linear, values)
        return values

    def gradient(self, by_value: Floats, free: Floats) -> Floats:
        """Turn a gradient in the values into that in the free coordinates."""
        gradient = by_value if self._identity else self._to_coordinates(self._forward, by_value)
        return gradient * self.stretch(free) if len(self.latent_sds) else gradient

    def free(self, values: Floats) -> Floats:
        """Invert `values`. Items or groups that disagree on a value that they share give their mean."""
        if self._identity:
            return self.warp(values)
        return self.warp(self._to_coordinates(self._backward, values))

    def nearest_allowed(self, values: Floats) -> Floats:
        """Return the values with every constraint kept, and any coordinate beyond a bound moved onto it."""
        return self.values(np.clip(self.free(values), self.lower, self.upper))

    def warp(self, linear: Floats) -> Floats:
        """Turn each latent SD s into log(1 + s^2). The other coordinates stay as they are."""
        if not len(self.latent_sds):
            return linear
        free = linear.copy()
        free[self.latent_sds] = np.log1p(linear[self.latent_sds] ** 2)
        return free

    def unwarp(self, free: Floats) -> Floats:
        if not len(self.latent_sds):
            return free
        linear = free.copy()
        linear[self.latent_sds] = np.sqrt(np.expm1(free[self.latent_sds]))
        return linear

    def stretch(self, free: Floats) -> Floats:
        """Return the derivative of `unwarp`."""
        stretch, variance = np.ones(self.count), np.expm1(free[self.latent_sds])
        stretch[self.latent_sds] = (1 + variance) / (2 * np.sqrt(variance))
        return stretch

    @property
    def entries(self) -> tuple[Ints, Ints, Floats]:
        """The row, the column and the size of each nonzero entry of the `linear_map`."""
        return self._forward

    def linear_map(self) -> Floats:
        """Return A, shaped (values, coordinates), for unwarped coordinates."""
        value, slot, weight = self._forward
        matrix = np.zeros((self.size, self.count))
        matrix[value, slot] = weight
        return matrix

    def nudges(self, chart: Chart, free: Floats, step: float) -> Iterator[tuple[int, Floats]]:
        """Move each of a chart's columns in turn, in all of its items at once. Yield it with its group's values."""
        for column, slots in chart.free_columns:
            nudged = free.copy()
            nudged[slots] += step
            yield column, self.by_group(self.values(nudged))[chart.group]

    def slots_of(self, positions: Ints) -> Ints:
        """Return the coordinate that each of these values equals, or FIXED if it is fixed or a mix of several."""
        value, slot, weight = self._forward
        alone = (np.bincount(value)[value] == 1) & (weight == 1)
        slots = np.full(self.size, FIXED)
        slots[value[alone]] = slot[alone]
        return slots[positions]

    def _to_coordinates(self, entries: tuple[Ints, Ints, Floats], by_value: Floats) -> Floats:
        (value, slot, weight), by_slot = entries, np.zeros(self.count)
        add_product(slot, value, weight, by_value, by_slot)
        return by_slot

    @cached_property
    def _backward(self) -> tuple[Ints, Ints, Floats]:
        value, slot, weight = self._entries([np.linalg.pinv(chart.basis).T.round(12) for chart in self.charts])
        uses = np.bincount(np.concatenate([chart.slots[chart.slots != FIXED] for chart in self.charts]))
        return value, slot, weight / uses[slot]

    def _entries(self, matrices: list[Floats]) -> tuple[Ints, Ints, Floats]:
        """List the nonzero (value, coordinate, weight) of a map that applies each chart's matrix to its items."""
        pieces = [[np.empty(0, int), np.empty(0, int), np.empty(0)]]
        for chart, matrix in zip(self.charts, matrices, strict=True):
            row, column = np.nonzero(matrix)
            slot = chart.slots[:, column]
            value = self.of(chart, np.arange(float(self.size)))[:, row].astype(int)
            weight = np.broadcast_to(matrix[row, column], slot.shape)
            pieces.append([array[slot != FIXED] for array in (value, slot, weight)])
        value, slot, weight = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
        return value, slot, weight

    @cached_property
    def blocks(self) -> InformationBlocks:
        return InformationBlocks(self.charts, self.count)


class InformationBlocks:
    """The coordinates that an optimizer solves together: those of one item, and each shared one by itself.

    Given the traits, the information has next to nothing outside these blocks.
    """

    def __init__(self, charts: list[Chart], count: int) -> None:
        # A block is named by its first coordinate, which an item that is partly equal in two groups has in both.
        first = np.arange(count + 1)
        for chart in charts:
            holder = chart.part.holder
            too_wide = type(holder) is NormalTraits and len(holder.traits) > MOST_TRAITS_IN_A_BLOCK
            slots = np.where(chart.columns.shared | too_wide, FIXED, chart.slots)
            first[slots] = np.where(slots == FIXED, count, first[slots]).min(axis=1, keepdims=True, initial=count)
        _, block, sizes = np.unique(first[:count], return_inverse=True, return_counts=True)
        order = np.argsort(block, kind="stable")
        place = np.empty(count, int)
        place[order] = np.arange(count) - (np.cumsum(sizes) - sizes)[block[order]]

        width = int(sizes.max(initial=1))
        self.slots = np.full((len(sizes), width), FIXED)
        """A row for each block, padded with FIXED."""
        self.slots[block, place] = np.arange(count)
        self._shape = (len(sizes), width, width)
        self._outside = len(sizes) * width * width
        block, place = np.append(block, FIXED), np.append(place, 0)
        self._cells = {}
        for chart in charts:
            blocks, places = block[chart.slots], place[chart.slots]
            cells = ((blocks * width + places) * width)[..., None] + places[:, None]
            together = (blocks[..., None] == blocks[:, None]) & (blocks != FIXED)[..., None]
            self._cells[chart] = np.where(together, cells, self._outside)
        self._all_cells = np.concatenate([np.empty(0, int), *(cells.ravel() for cells in self._cells.values())])

    def assemble(self, by_chart: list[Floats]) -> Floats:
        """Add up each chart's matrices, shaped (items, coordinates, coordinates), into those of the blocks."""
        entries = np.concatenate([matrices.ravel() for matrices in by_chart])
        return sum_by(self._all_cells, entries, self._outside + 1)[:-1].reshape(self._shape)

    def of_chart(self, chart: Chart, by_block: Floats) -> Floats:
        """Return a chart's part of the blocks' matrices, with 0 where they have nothing."""
        return np.append(by_block, 0.0)[self._cells[chart]]


def parameter_table(bound_model: BoundModel, groups: int = 1) -> ParameterTable:
    """Return the usual table: items are equal in all groups, and every group but the first has its own moments."""
    return _usual_table(bound_model, groups)


@lru_cache(maxsize=64)
def _usual_table(bound_model: BoundModel, groups: int) -> ParameterTable:
    reference = np.full(bound_model.distribution.width, np.nan)
    if groups > 1:
        distribution, reference = bound_model.distribution.across_groups()
        bound_model = bind(bound_model.model, bound_model.items, distribution)
    held = np.full((groups, bound_model.size), np.nan)
    for part in bound_model.parts:
        for parameter in part.holder.parameters:
            fixed_at = np.where(parameter.fixed_mask(len(part.items)), parameter.fixed_at, np.nan)
            part.of(held[0])[:, part.holder.columns[parameter.name]] = fixed_at
    held[1:] = held[0]
    held[0, bound_model.trait_span] = reference
    sharing = np.arange(groups)[:, None] * (bound_model.labels.item == NO_ITEM)
    return ParameterTable(bound_model, sharing, held)


def _number_coordinates(bound_model: BoundModel, sharing: Ints, held: Floats) -> list[Chart]:
    """Give one number to the coordinates that are equal, in the order in which they first occur."""
    charts: list[Chart] = []
    first_of_shared: dict[tuple[str, int, int], int] = {}
    for span in bound_model.spans:
        columns = _columns(span.holder)
        positions = span.of(np.arange(float(bound_model.size))).astype(int)
        for parameter in span.holder.parameters:
            family = positions[:, span.holder.columns[parameter.name]]
            if parameter.shared:
                sets = parameter.sharing_sets(len(family))
                for number in np.unique(sets).tolist():
                    together = family[sets == number].ravel()
                    _require_alike(parameter.name, sharing[:, together], np.isnan(held[:, together]))
                    first = first_of_shared.setdefault((parameter.name, parameter.size, number), int(together[0]))
                    family[sets == number] = first + np.arange(parameter.size)
            elif parameter.constraint in ("decreasing", "sum-zero"):
                _require_alike(parameter.name, sharing[:, family], np.isnan(held[:, family]))
        leads = positions[:, columns.lead]
        for group in range(len(sharing)):
            identities = sharing[group, leads] * bound_model.size + leads
            is_free = np.isnan(span.of(held[group])[:, columns.lead])
            charts.append(Chart(group, span, columns, np.where(is_free, identities, FIXED)))
    used = np.unique(np.concatenate([[FIXED], *(chart.slots.ravel() for chart in charts)]))
    for chart in charts:
        chart.slots[:] = np.searchsorted(used, chart.slots) - 1
    return sorted(charts, key=lambda chart: chart.group)


def _require_alike(name: str, *arrays: Ints | Bools) -> None:
    if any((array != array[..., :1]).any() for array in arrays):
        raise InputError(f"the values of {name} are tied together, so all of them must be fixed, equal or free alike.")


def _columns(holder: Parameterised) -> Columns:
    bounds, shared = [], []
    lead: list[int] = []
    basis = np.zeros((holder.width, holder.width))
    for parameter in holder.parameters:
        rows, of_family = holder.columns[parameter.name], parameter.coordinate_bounds()
        basis[rows, len(lead) : len(lead) + len(of_family)] = parameter.basis()
        lead += list(range(rows.start, rows.start + len(of_family)))
        bounds += [(*bound, parameter.constraint == "latent-sd") for bound in of_family]
        shared += [parameter.shared] * len(of_family)
    return Columns(basis[:, : len(lead)].copy(), np.array(lead), np.array(bounds, float), np.array(shared))
