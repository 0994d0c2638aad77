"""The log marginal posterior of a form's free coordinates, integrated on a grid."""

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.estimate.objective import STEP, Objective, Point
from simstudy.estimate.optimizer_kernels import find_information
from simstudy.estimate.parameter_table import Chart
from simstudy.estimate.patterns import Patterns, stack
from simstudy.estimate.priors import Prior
from simstudy.model.bound import BoundModel, Part
from simstudy.model.contract import ItemSet
from simstudy.traits.grid import Grid, grid_with


class GridLikelihood(Objective):
    """The nodes move with the traits' distribution, so their weights stay the same."""

    def __init__(
        self, bound_model: BoundModel, responses: Responses, priors: tuple[Prior, ...] = (), measure: str = "own"
    ) -> None:
        super().__init__(bound_model, priors, measure)
        observed, responses = bound_model.observed(responses)
        self.parts = observed.parts
        self.patterns = Patterns(observed, responses)
        self.grid = grid_with(np.ones(bound_model.population.traits))

    def likelihood(self, values: Floats, gradient: Floats) -> tuple[float, Floats, Floats]:
        """Return the log-likelihood, the table and the expected counts, and fill in the gradient in the values."""
        population, moments = self.bound_model.population, self.bound_model.moments
        nodes = self.nodes(values, self.grid)
        curves = [part.item_set.curves(part.of(values), nodes) for part in self.parts]
        table = stack([table for table, _ in curves])
        log_likelihood, counts = self.patterns.expected_counts(table, self.grid.weights)
        by_trait = np.zeros(nodes.shape[1]) if population.width else None
        for part, (_, pullback), own in zip(self.parts, curves, self.patterns.rows.split(counts), strict=True):
            by_item = (
                pullback(own, by_trait)
                if pullback
                else differenced(part.item_set, part.of(values), nodes, own, by_trait)
            )
            gradient[part.span] = by_item.ravel()
        if by_trait is not None:
            gradient[moments] = population.pullback(values[moments], self.grid.nodes, by_trait)
        return log_likelihood, table, counts

    def at(self, free: Floats) -> Point:
        values = self.coordinates.values(free)
        gradient = np.empty(len(values))
        log_likelihood, table, counts = self.likelihood(values, gradient)
        log_posterior = log_likelihood + self.prior.add_to(gradient, values)
        return Point(free, log_posterior, self.coordinates.gradient(gradient, free), (table, counts))

    def nodes(self, values: Floats, grid: Grid) -> Floats:
        return self.bound_model.population.place(values[self.bound_model.moments], grid.nodes)

    def table(self, values: Floats, grid: Grid) -> Floats:
        nodes = self.nodes(values, grid)
        return stack([part.item_set.curves(part.of(values), nodes)[0] for part in self.parts])

    def curvature(self, point: Point) -> tuple[Floats, Floats]:
        """A step by the groups' inverses is one Fisher-scoring step of an EM cycle."""
        values = self.coordinates.values(point.free)
        information = np.zeros((*self.groups.shape, self.groups.shape[1]))
        tables, counts = map(self.patterns.rows.split, point.kept)
        for chart, part, table, own in zip(self.coordinates.charts, self.parts, tables, counts, strict=False):
            self._information(chart, point.free, part, table, own, information[chart.groups])
        if self.bound_model.population.width:
            # The traits' distribution is limited both by the items and by the number of persons.
            chart, slots = self.coordinates.charts[-1], range(self.bound_model.population.width)
            from_items = sum(
                self._information(chart, point.free, *each, np.zeros((len(each[1]), len(slots), len(slots)))).sum(
                    axis=0
                )
                for each in zip(self.parts, tables, counts, strict=True)
            )
            from_persons = len(self.patterns.responses) * self.bound_model.population.information(
                values[self.bound_model.moments]
            )
            information[chart.groups, slots, slots] = 1 / (1 / np.diag(from_items + 1e-30) + 1 / from_persons)
        if self.prior.terms:
            self._add_priors(values, point.free, information)
        for chart in self.coordinates.charts:
            for slot in np.flatnonzero(chart.shared):
                group = self.groups[:, 0] == chart.slots[0, slot]
                information[group, 0, 0] += information[chart.groups, slot, slot].sum()
        return information, self._expansion(values, point.free)

    def _information(
        self, chart: Chart, free: Floats, part: Part, table: Floats, counts: Floats, found: Floats
    ) -> Floats:
        moved = np.zeros((chart.basis.shape[1], *table.shape))
        for slot, values in self.coordinates.nudges(chart, free, STEP):
            moved[slot] = part.item_set.curves(part.of(values), self.nodes(values, self.grid))[0]
        find_information(table, moved, counts, STEP, part.item_set.complete_table, found)
        return found

    def _add_priors(self, values: Floats, free: Floats, information: Floats) -> None:
        curvature, stretch = self.prior.curvature(values), self.coordinates.stretch(free)
        for chart in self.coordinates.charts:
            basis, slots = chart.basis * stretch[chart.slots][:, None], chart.basis.shape[1]
            information[chart.groups, :slots, :slots] += basis.mT @ (chart.part.of(curvature)[..., None] * basis)

    def _expansion(self, values: Floats, free: Floats) -> Floats:
        """Return directions that shift or stretch a trait, scaled by what the sample says about each.

        EM is slowest along them. Adding them to its step is parameter expansion (Liu, Rubin and Wu, 1998).
        """
        nudges = STEP * np.eye(self.bound_model.population.traits)[self.bound_model.movable]
        directions = np.empty((2 * len(nudges), len(free)))
        for trait, nudge in enumerate(nudges):
            directions[2 * trait] = self.coordinates.free(self.bound_model.rescale(values, nudge, 1 + 0 * nudge))
            directions[2 * trait + 1] = self.coordinates.free(self.bound_model.rescale(values, 0 * nudge, 1 + nudge))
        directions -= free
        directions[::2] /= STEP * np.sqrt(len(self.patterns.responses))
        directions[1::2] /= STEP * np.sqrt(2 * len(self.patterns.responses))
        return directions[:0] if np.isnan(directions[0]).any() else directions


def differenced(
    item_set: ItemSet, values: Floats, theta: Floats, counts: Floats, by_second_trait: Floats | None = None
) -> Floats:
    """Stand in for a pullback. Items are independent, so one nudge serves the same parameter of all."""
    gradient = np.empty_like(values)
    step = 1e-5
    per_probability = counts / (2 * step * np.maximum(item_set.curves(values, theta)[0], 1e-300))
    for column, nudge in enumerate(step * np.eye(values.shape[1])):
        change = item_set.curves(values + nudge, theta)[0] - item_set.curves(values - nudge, theta)[0]
        gradient[:, column] = np.einsum("jcq,jcq->j", per_probability, change)
    if by_second_trait is not None:
        nudge = step * (np.arange(len(theta)) == 1)[:, None]
        change = item_set.curves(values, theta + nudge)[0] - item_set.curves(values, theta - nudge)[0]
        by_second_trait += np.einsum("jcq,jcq->q", per_probability, change)
    return gradient
