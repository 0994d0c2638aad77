"""Likelihood-ratio and Wald tests of DIF, from fits in which an item is equal in the groups and in which it is not."""

from functools import cached_property, lru_cache

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.data import Dataset, Forms
from simstudy.diagnose.dif.procedure import ItemTest, largest
from simstudy.diagnose.limits import limited_values
from simstudy.estimate.constraints import Constraints, Selection, owners, shared_values
from simstudy.estimate.identification import scale_objection
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.priors import Prior
from simstudy.estimate.refits import Refit, Refits, narrower_slots
from simstudy.estimate.result import Estimates
from simstudy.model.bound import NO_ITEM, BoundModel
from simstudy.traits.grid import grid_with

FINE_SPACING = 0.08
"""An absolute difference has a kink, which the grid of a fit is too coarse for."""


def fits_groups_together(table: ParameterTable, forms: Forms | None) -> bool:
    """The table of separate calibrations leaves the groups' scales open, since a link sets those."""
    return table.groups > 1 and not scale_objection(table, forms)


def differing_values(table: ParameterTable) -> Bools:
    """Return which of the bound model's item values are not the same in all groups."""
    return table.sharing.any(axis=0) & (table.bound_model.labels.item != NO_ITEM) & np.isnan(table.held).any(axis=0)


def anchors_of(table: ParameterTable) -> Bools:
    """Return which items have none of their own values differ between the groups."""
    bound_model = table.bound_model
    differing = bound_model.labels.item[differing_values(table) & ~shared_values(bound_model)]
    return ~np.isin(np.arange(len(bound_model.items)), differing)


def studied_items(anchors: Bools) -> Bools:
    """A fit that lets some items differ has those tested, against its anchors. Otherwise every item is."""
    return anchors if anchors.all() else ~anchors


def tested_values(bound_model: BoundModel, parameters: tuple[str, ...] = ()) -> Bools:
    """Return the values of the named parameters, in all items.

    By default they are all but those that the items share, and those with a natural limit, such as g. The data say
    little about these, and a test of them is far from its chi-square.
    """
    items = tuple(range(1, len(bound_model.items) + 1))
    tested = Constraints().freeing(Selection(parameters, items)).differing(bound_model)
    return tested if parameters else tested & ~limited_values(bound_model)


class ModelTests:
    """An item's two fits differ only in whether its tested values are equal. Its other values may differ in both.

    If the finished fit lets some items differ, it is the larger fit of every test.
    """

    def __init__(
        self, estimates: Estimates, data: Dataset, priors: tuple[Prior, ...], parameters: tuple[str, ...] = ()
    ) -> None:
        self.estimates, self.data, self.priors = estimates, data, priors
        self.tested = tested_values(estimates.bound_model, parameters)
        self.always_free = differing_values(estimates.parameters)
        self.may_differ = self.always_free
        # Items may share a larger fit. If each has its own, keeping every covariance would take J^3 of memory.
        self._covariance = lru_cache(maxsize=1)(Refit.covariance)
        if anchors_of(estimates.parameters).all():
            self.may_differ = self.always_free | self.tested | tested_values(estimates.bound_model)

    @cached_property
    def _refits(self) -> Refits:
        return Refits(self.estimates, self.data, self.priors, self._table(self.may_differ))

    def likelihood_ratio(self, item: int, anchors: Bools) -> ItemTest:
        """LR = 2 (log L of the larger fit - log L of the smaller) (Thissen, Steinberg and Wainer, 1993)."""
        if not (tables := self._tables(item, anchors)):
            return ItemTest()
        larger, smaller = (self._refits.peak(table, tables[0]).log_posterior for table in tables)
        return ItemTest(np.maximum(2 * (larger - smaller), 0.0), tables[0].count - tables[1].count)

    def wald(self, item: int, anchors: Bools) -> ItemTest:
        """W = v' C^-1 v, for the groups' differences v in the larger fit and their covariance C (Lord, 1980).

        C comes from the observed information of the whole fit, so it allows for the error of the groups' scales.
        """
        if not (tables := self._tables(item, anchors)):
            return ItemTest()
        refit = self._refits.peak(tables[0], tables[0])
        _, firsts, merged = np.unique(narrower_slots(*tables), return_index=True, return_inverse=True)
        later = np.flatnonzero(firsts[merged] != np.arange(len(merged)))
        earlier = firsts[merged[later]]
        of_all = self._covariance(refit)
        differences, across = refit.free[later] - refit.free[earlier], of_all[later] - of_all[earlier]
        covariance = across[:, later] - across[:, earlier]
        if np.isnan(covariance).any():
            return ItemTest()
        return ItemTest(float(differences @ np.linalg.solve(covariance, differences)), len(later))

    def score_differences(self, item: int, anchors: Bools) -> tuple[float, float]:
        """Return the signed and the unsigned difference of the expected item scores in the larger fit.

        They are the means of E_reference(theta) - E_focal(theta) and of its absolute value, over the focal group's
        distribution of the trait (Wainer, 1993).
        """
        described, tables = self.estimates.bound_model.items[item], self._tables(item, anchors)
        if not tables or not described.format.has_order(described):
            return np.nan, np.nan
        signed, unsigned = _score_differences(self._refits.peak(tables[0], tables[0]), item).T
        return signed[largest(unsigned)], unsigned.max()

    def _tables(self, item: int, anchors: Bools) -> tuple[ParameterTable, ParameterTable] | None:
        """Return the larger and the smaller table, or None if the item cannot be tested."""
        of_value = self.estimates.bound_model.labels.item
        differs = self.always_free | (self.may_differ & ((of_value == item) | ~anchors[of_value]))
        larger, smaller = self._table(differs), self._table(differs & ~(self.tested & (of_value == item)))
        if larger.count == smaller.count or scale_objection(larger, self.data.forms):
            return None
        return larger, smaller

    def _table(self, differs: Bools) -> ParameterTable:
        return _table_with(self.estimates.parameters, self.data.forms, differs.tobytes())


@lru_cache(maxsize=256)
def _table_with(table: ParameterTable, forms: Forms, differing: bytes) -> ParameterTable:
    """Return the table in which these item values differ between the groups, and no others."""
    bound_model = table.bound_model
    of_items = owners(bound_model, table.groups, forms) * np.frombuffer(differing, bool)
    return ParameterTable(
        bound_model, np.where(bound_model.labels.item == NO_ITEM, table.sharing, of_items), table.held
    )


def _score_differences(refit: Refit, item: int) -> Floats:
    """Return the signed and the unsigned difference for each focal group."""
    bound_model = refit.objective.bound_model
    reference, *focal = refit.objective.parameters.by_group(refit.values)
    part = next(part for part in bound_model.parts if item in part.items)
    row = np.flatnonzero(part.items == item)
    item_set, credit, found = part.subset(row), bound_model.items[item].credit(), []
    grid = grid_with(np.full(bound_model.trait_count, FINE_SPACING))
    for values in focal:
        nodes, weights = bound_model.quadrature(values, grid)
        first, second = (credit @ item_set.curves(part.of(each)[row], nodes)[0][0] for each in (reference, values))
        found.append([(first - second) @ weights, np.abs(first - second) @ weights])
    return np.where(np.isnan(refit.log_posterior), np.nan, found)
