"""The log marginal posterior of a parameter table's free coordinates, integrated on a grid."""

import copy
import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.compiled.lanes import LANES
from simstudy.data import Dataset
from simstudy.estimate.local_scales import LocalScales
from simstudy.estimate.objective import STEP, Objective, Point
from simstudy.estimate.optimizer_kernels import find_information
from simstudy.estimate.parameter_table import Chart, ParameterTable
from simstudy.estimate.patterns import NO_FOCUS, NO_TILT, ROUGH, Focus, Patterns, Tilt, stack
from simstudy.estimate.priors import Prior
from simstudy.estimate.runaway_kernels import is_ample
from simstudy.estimate.score_groups import ScoreGroups
from simstudy.model.abilities import HasManyCategories, pull_back
from simstudy.model.bound import BoundModel, Part
from simstudy.sparse import Stored
from simstudy.traits.distribution import NodeGradient
from simstudy.traits.grid import Grid, grid_with, widest_grid
from simstudy.traits.regression import Regression

POSTERIOR_FLOATS = 500_000
MOVED_FLOATS = 2_000_000
"""Of the nudged tables that are held at once. More would not stay in the processor's cache."""
ROUGH_NODES, LONGEST_STRIDE = 128, 3
"""A rough climb on two traits takes its information from every second or third node, if there are more than so many."""
CURVATURE_NODES, AMPLE = 700, 0.1
"""The information is found on so few nodes if the grid has over twice as many, unless it is below AMPLE in some
direction. Such an estimate rests on a few persons and may be a runaway, which only the fine grid can tell."""


class Expectation(NamedTuple):
    """What one pass over a group's persons finds."""

    log_likelihood: float
    table: Floats
    counts: Floats
    """The expected number of persons at each node who chose each category, shaped like the table."""


class GroupLikelihood:
    """One group's log L = sum over persons i of log sum over nodes q of w_q prod over items j of P_j(x_ij | theta_q).

    Its gradient is that of sum(counts * log(table)) with the counts held (Bock and Aitkin, 1981). `values` are the
    group's own, in the order of the bound model's.
    """

    def __init__(self, bound_model: BoundModel, responses: Stored) -> None:
        self.bound_model = bound_model
        observed, responses = bound_model.observed(responses)
        self.parts = observed.parts
        self.patterns = Patterns(observed, responses)
        self.focus = NO_FOCUS

    def table(self, values: Floats, nodes: Floats) -> Floats:
        return stack([part.item_set.curves(part.of(values), nodes)[0] for part in self.parts])

    def expect(self, values: Floats, grid: Grid, gradient: Floats, moves_traits: bool) -> Expectation:
        """Fill in `gradient` too, in the distribution's values only if the fit `moves_traits`."""
        distribution, span = self.bound_model.distribution, self.bound_model.trait_span
        nodes, weights = distribution.quadrature(values[span], grid)
        tables, pullbacks = [], []
        for part in self.parts:
            rows = part.of(values)
            table, pullback = part.holder.curves(rows, nodes)
            tables.append(table)
            pullbacks.append(partial(pull_back, part.holder, rows, nodes, pullback))
        table = stack(tables)
        log_likelihood, counts = self.count(values, grid, table, weights, gradient)
        in_traits = []
        for number, of_part in enumerate(self.patterns.rows.split(counts)):
            in_values, in_trait = pullbacks[number](of_part)
            gradient[self.parts[number].span] = in_values.ravel()
            in_traits.append(in_trait)
        if moves_traits:
            at_nodes = NodeGradient(
                lambda trait: np.sum([in_trait(trait) for in_trait in in_traits], axis=0),
                lambda: self.patterns.persons_at_nodes(table, weights, counts),
            )
            gradient[span] += distribution.gradient(values[span], grid, at_nodes)
        return Expectation(log_likelihood, table, counts)

    def count(
        self, values: Floats, grid: Grid, table: Floats, weights: Floats, gradient: Floats
    ) -> tuple[float, Floats]:
        """Return the log-likelihood and the expected counts. A subclass with other weights adds to the `gradient`."""
        return self.patterns.expected_counts(table, weights, self.focus)

    def tilt(self, values: Floats, grid: Grid) -> Tilt:
        """Return how each person's prior differs from the quadrature's."""
        return NO_TILT

    def posteriors(self, values: Floats, grid: Grid) -> Iterator[tuple[slice, Floats]]:
        """Yield some persons at a time, with their posteriors over the nodes, shaped (persons, nodes)."""
        nodes, weights = self.bound_model.quadrature(values, grid)
        table, tilt, step = self.table(values, nodes), self.tilt(values, grid), POSTERIOR_FLOATS // len(weights)
        for first in range(0, len(self.patterns.responses), step):
            posteriors = self.patterns.posteriors(table, weights, tilt, slice(first, first + step))
            yield slice(first, first + step), posteriors

    def posterior_moments(self, values: Floats, grid: Grid, table: Floats | None = None) -> tuple[Floats, Floats]:
        """Return each person's log-likelihood, and their posterior means of the traits, their squares and the rim."""
        nodes, weights = self.bound_model.quadrature(values, grid)
        table = self.table(values, nodes) if table is None else table
        return self.posterior_means(values, grid, table, weights, np.concatenate([nodes, nodes**2, grid.rim[None]]))

    def posterior_means(
        self, values: Floats, grid: Grid, table: Floats, weights: Floats, powers: Floats
    ) -> tuple[Floats, Floats]:
        whole_grid = ROUGH if self.focus.is_rough else NO_FOCUS
        return self.patterns.posterior_means(table, weights, powers, self.tilt(values, grid), whole_grid)


class SummedScoreLikelihood(GroupLikelihood):
    """For one trait and equal slopes, where the summed score is sufficient."""

    def __init__(self, bound_model: BoundModel, responses: Stored) -> None:
        super().__init__(bound_model, responses)
        self.persons = ScoreGroups.if_few(self.patterns) or self.patterns

    def count(
        self, values: Floats, grid: Grid, table: Floats, weights: Floats, gradient: Floats
    ) -> tuple[float, Floats]:
        return self.persons.expected_counts(table, weights)

    def posterior_means(
        self, values: Floats, grid: Grid, table: Floats, weights: Floats, powers: Floats
    ) -> tuple[Floats, Floats]:
        return self.persons.posterior_means(table, weights, powers)


class RegressionLikelihood(GroupLikelihood):
    """The nodes are those of the residuals, and each person's covariates tilt their weights."""

    def __init__(self, bound_model: BoundModel, responses: Stored, design: Floats) -> None:
        super().__init__(bound_model, responses)
        assert isinstance(bound_model.distribution, Regression)
        self.regression, self.design = bound_model.distribution, design

    def count(
        self, values: Floats, grid: Grid, table: Floats, weights: Floats, gradient: Floats
    ) -> tuple[float, Floats]:
        tilt, span = self.tilt(values, grid), self.bound_model.trait_span
        log_likelihood, counts, means = self.patterns.tilted_counts(table, weights, tilt)
        gradient[span] += self.regression.gradient_by_shifts(values[span], self.design.T @ (means - tilt.shifts))
        return log_likelihood, counts

    def tilt(self, values: Floats, grid: Grid) -> Tilt:
        return Tilt(self.design @ self.regression.standard_effects(values[self.bound_model.trait_span]), grid.nodes)

    def effect_information(self, values: Floats, grid: Grid, table: Floats) -> Floats:
        """Return the cross-product of the persons' gradients in beta."""
        tilt = self.tilt(values, grid)
        means = self.patterns.posterior_means(table, grid.weights, grid.nodes, tilt)[1]
        in_means = (means - tilt.shifts) @ self.regression.whitener(values[self.bound_model.trait_span])
        gradients = (self.design[:, :, None] * in_means[:, None]).reshape(len(means), -1)
        return gradients.T @ gradients


class GridLikelihood(Objective):
    """The sum over groups. A point keeps each group's `Expectation`."""

    def __init__(
        self, parameters: ParameterTable, data: Dataset, priors: tuple[Prior, ...] = (), measure: str = "stated"
    ) -> None:
        super().__init__(parameters, priors, measure)
        self.data = data
        self.groups = self.group_likelihoods(data)
        self.grid = self.coarsest_grid()
        self._local_scales = LocalScales.of(parameters, self.groups[0].patterns)

    def group_likelihoods(self, data: Dataset) -> list[GroupLikelihood]:
        bound_model = self.bound_model
        if isinstance(regression := bound_model.distribution, Regression):
            design = regression.design(data.covariates, data.covariate_names)
            return [RegressionLikelihood(bound_model, data.stored[rows], design[rows]) for rows in data.members]
        kind = SummedScoreLikelihood if self._has_sufficient_sum() else GroupLikelihood
        return [kind(bound_model, data.stored[rows]) for rows in data.members]

    def _has_sufficient_sum(self) -> bool:
        """A fit may hold the slopes at other values than the model's."""
        bound_model = self.bound_model
        if bound_model.trait_count > 1 or not all(part.model.in_logits for part in bound_model.parts):
            return False
        return bool(np.ptp(self.parameters.held[:, bound_model.labels.fixed]) == 0)

    def coarsest_grid(self) -> Grid:
        return widest_grid(self.bound_model.trait_count)

    @property
    def can_focus(self) -> bool:
        """Other kinds of group count in their own ways."""
        return type(self.groups[0]) is GroupLikelihood

    def foci(self, values: Floats, negligible: float) -> list[Focus]:
        """Return where each group's persons are at these values."""
        each = zip(self.groups, self.parameters.by_group(values), self.tables(values), strict=True)
        return [
            group.patterns.focus(table, self.bound_model.quadrature(row, self.grid).weights, negligible)
            for group, row, table in each
        ]

    def roughly_on(self, grid: Grid) -> Self:
        """Return a copy with this grid, whose passes are in single precision."""
        other = self.focused([ROUGH] * len(self.groups))
        other.grid, other.rounding = grid, 1e-8
        return other

    def focused(self, foci: list[Focus]) -> Self:
        """Return a copy whose passes keep to each group's focus, which must suit its grid."""
        other = copy.copy(self)
        other.groups = [copy.copy(group) for group in self.groups]
        for group, focus in zip(other.groups, foci, strict=True):
            group.focus = focus
        return other

    def all_patterns(self) -> Patterns:
        """Return those of all persons, with all categories."""
        first = self.groups[0]
        whole = len(self.groups) == 1 and first.parts is self.bound_model.parts
        return first.patterns if whole else Patterns(self.bound_model, self.data.stored)

    def expect(self, values: Floats, gradient: Floats) -> list[Expectation]:
        """Fill in the gradient of the log-likelihood in the values too, which must start at 0."""
        if len(self.groups) == 1:
            return [self.groups[0].expect(values, self.grid, gradient, self.parameters.moves_traits[0])]
        by_group = self.parameters.by_group
        each = zip(self.groups, by_group(values), by_group(gradient), self.parameters.moves_traits, strict=True)
        return [group.expect(row, self.grid, its_gradient, moves) for group, row, its_gradient, moves in each]

    def at(self, free: Floats) -> Point:
        values = self.parameters.values(free)
        gradient = np.zeros(len(values))
        expectations = self.expect(values, gradient)
        log_posterior = self.prior.add_to(gradient, values)
        for each in expectations:
            log_posterior += each.log_likelihood
        return Point(free, log_posterior, self.parameters.gradient(gradient, free), expectations)

    def tables(self, values: Floats) -> list[Floats]:
        """Return each group's table on the grid."""
        each = zip(self.groups, self.parameters.by_group(values), strict=True)
        return [group.table(row, self.bound_model.quadrature(row, self.grid).nodes) for group, row in each]

    def posterior_moments(
        self, values: Floats, grid: Grid, tables: list[Floats] | None = None
    ) -> tuple[Floats, Floats]:
        """As for one group, with the persons in the order of the data."""
        if len(self.groups) == 1:
            return self.groups[0].posterior_moments(values, grid, tables[0] if tables else None)
        found = [
            group.posterior_moments(row, grid, tables[number] if tables else None)
            for number, (group, row) in enumerate(zip(self.groups, self.parameters.by_group(values), strict=True))
        ]
        return self.data.joined([each[0] for each in found]), self.data.joined([each[1] for each in found])

    def curvature(self, point: Point) -> tuple[Floats, Floats]:
        """A step by the blocks' inverses is one Fisher-scoring step of an EM cycle."""
        if self.can_focus and len(self.grid.points) == 2 and (excess := len(self.grid.weights) / CURVATURE_NODES) > 2:
            rough = self.roughly_on(grid_with(self.grid.spacing * excess**0.5, self.grid.reach))
            information, expansion = rough._curvature(rough.at(point.free))
            if is_ample(information, self.blocks, AMPLE):
                return information, expansion
        return self._curvature(point)

    def _curvature(self, point: Point) -> tuple[Floats, Floats]:
        parameters, values = self.parameters, self.parameters.values(point.free)
        charts, by_chart = iter(parameters.charts), []
        for group, (_, table, counts) in zip(self.groups, point.kept, strict=True):
            split = group.patterns.rows.split
            parts = list(zip(group.parts, split(table), split(counts), strict=True))
            by_chart += [self._item_information(next(charts), point.free, *part) for part in parts]
            if self.bound_model.distribution.width:
                by_chart.append(self.trait_information(next(charts), point, values, parts))
        if self.prior.terms:
            curvature, stretch = self.prior.curvature(values), parameters.stretch(point.free)
            for chart, information in zip(parameters.charts, by_chart, strict=True):
                basis = chart.basis * stretch[chart.slots][:, None]
                information += basis.mT @ (parameters.of(chart, curvature)[..., None] * basis)
        information, expansion = parameters.blocks.assemble(by_chart), self.expansion(values, point.free)
        if self._local_scales:
            expansion = np.concatenate([expansion, self._local_scales.directions(expansion, information, parameters)])
        return information, expansion

    def _item_information(self, chart: Chart, free: Floats, part: Part, table: Floats, counts: Floats) -> Floats:
        """Return what each item of a part says about a chart's coordinates, if the traits were known."""
        if isinstance(part.item_set, HasManyCategories) and chart.part.holder is not self.bound_model.distribution:
            row = self.parameters.by_group(self.parameters.values(free))[chart.group]
            nodes = self.bound_model.quadrature(row, self.grid).nodes
            basis = chart.basis * self.parameters.stretch(free)[chart.slots][:, None]
            return basis.mT @ part.item_set.information(part.of(row), nodes, counts.sum(axis=1)) @ basis
        (items, categories, size), width, stride = table.shape, chart.slots.shape[1], 1
        if self.rounding and len(self.grid.points) == 2:
            stride = min(math.ceil(size / ROUGH_NODES), LONGEST_STRIDE)
        complete = not (isinstance(part.item_set, HasManyCategories) and part.item_set.is_restricted)
        at_once = stride * LANES * max(MOVED_FLOATS // (LANES * items * categories * width + 1), 4)
        information = np.zeros((items, width, width))
        for first in range(0, size, at_once):
            some = slice(first, first + at_once, stride)
            its_table, its_counts = np.ascontiguousarray(table[..., some]), np.ascontiguousarray(counts[..., some])
            moved, of_some = np.zeros((width, *its_table.shape)), np.empty(information.shape)
            for column, values in self.parameters.nudges(chart, free, STEP):
                nodes = self.bound_model.quadrature(values, self.grid).nodes[:, some]
                moved[column] = part.item_set.curves(part.of(values), nodes)[0]
            find_information(its_table, moved, its_counts, STEP, complete, of_some)
            information += of_some
        return stride * information

    def trait_information(
        self, chart: Chart, point: Point, values: Floats, parts: list[tuple[Part, Floats, Floats]]
    ) -> Floats:
        """The number of persons limits what is known of a distribution, and the items do too."""
        distribution, group = self.bound_model.distribution, self.groups[chart.group]
        each = len(group.patterns.responses) * distribution.information(self.parameters.of(chart, values)[0])
        if distribution.moves_nodes and self.parameters.moves_traits[chart.group]:
            from_items = sum(self._item_information(chart, point.free, *part).sum(axis=0) for part in parts)
            limited = 1 / (1 / np.diag(from_items + 1e-30) + 1 / each)
            each = np.where(distribution.moves_weights, each, limited)
        information = np.diag(each)
        if isinstance(group, RegressionLikelihood):
            row, effects = self.parameters.by_group(values)[chart.group], group.regression.added
            information[effects, effects] = group.effect_information(row, self.grid, point.kept[chart.group].table)
        return (chart.basis.T @ information @ chart.basis)[None]

    def expansion(self, values: Floats, free: Floats) -> Floats:
        """Return directions that shift or stretch a trait, scaled by what the reference group says about each.

        EM is slowest along them. Adding them to its step is parameter expansion (Liu, Rubin and Wu, 1998).
        """
        movable = self.bound_model.distribution.movable
        numbers = np.arange(len(movable))
        each = [self.scale_directions(values, free, numbers == trait) for trait in numbers.tolist() if movable[trait]]
        return np.concatenate([np.empty((0, len(free))), *each])

    def scale_directions(self, values: Floats, free: Floats, traits: Bools) -> Floats:
        """Return the shift and the stretch of these traits, as far as the parameters can follow them."""
        parameters, held_items, nudge = self.parameters, self.parameters.held_item_values, STEP * traits
        persons, directions, still = len(self.groups[0].patterns.responses), [], np.zeros(len(nudge))
        for mean, sd, information in ((nudge, still + 1, persons), (still, nudge + 1, 2 * persons)):
            moved = parameters.rescale(values, mean, sd)
            # An item that is held gives the trait its scale.
            if not len(held_items) or np.abs(moved - values)[held_items].max() < STEP**2:
                directions.append((parameters.free(moved) - free) / (STEP * information**0.5))
        found = np.array(directions).reshape(len(directions), len(free))
        return found[:0] if np.count_nonzero(np.isnan(found)) else found
