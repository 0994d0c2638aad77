"""A grid's log-likelihood at up to LANES rows of values, such as those of a sampler's chains."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.compiled.lanes import LANES
from simstudy.estimate.chain_kernels import chains_to_lanes, lanes_to_chains
from simstudy.estimate.chain_pass import ChainPass, every_lane
from simstudy.estimate.grid_likelihood import GridLikelihood, GroupLikelihood
from simstudy.model.abilities import HasLinearTerms, pull_back
from simstudy.model.bound import BoundModel, Part
from simstudy.model.item_set import ItemSet
from simstudy.traits.distribution import NodeGradient
from simstudy.traits.grid import Grid
from simstudy.traits.normal import NormalTraits

MOST_RESPONSES_IN_SINGLE = 2_000_000
"""Up to here, rounding to single precision changes the difference of two log-likelihoods by at most about 0.1."""

Pullback = Callable[[Floats, Floats], Callable[[int], Floats]]
"""It writes the gradients that counts give, and returns the gradient in a trait at each node."""


class Batches:
    """`values` are shaped (rows, values). The grid is the one that the likelihood has at the time."""

    def __init__(self, likelihood: GridLikelihood) -> None:
        self.likelihood, data = likelihood, likelihood.data
        each = zip(likelihood.groups, likelihood.parameters.held, data.members, strict=True)
        self._groups = [_batch(group, held, data.responses[persons]) for group, held, persons in each]
        is_small = (data.responses != MISSING).sum() <= MOST_RESPONSES_IN_SINGLE
        self.dtype: type = np.float32 if is_small else np.float64
        self.chains = LANES if all(isinstance(group, InOnePass) for group in self._groups) else LANES // 2
        """How many are worth running."""

    def expect(self, values: Floats) -> tuple[Floats, Floats]:
        """Return each row's log-likelihood and its gradient."""
        gradients, size = np.zeros(values.shape), self.likelihood.bound_model.size
        log_likelihoods, grid = np.zeros(len(values)), self.likelihood.grid
        for number, group in enumerate(self._groups):
            columns = slice(number * size, (number + 1) * size)
            log_likelihoods += group.expect(values[:, columns], grid, self.dtype, gradients[:, columns])
        return log_likelihoods, gradients

    def summed_moments(self, values: Floats) -> Floats:
        """Return each person's posterior means of the traits and then of their squares, added up over the rows."""
        each, grid = zip(self._groups, np.split(values, len(self._groups), axis=1), strict=True), self.likelihood.grid
        moments = [group.summed_moments(rows, grid, self.dtype) for group, rows in each]
        return self.likelihood.data.joined([rows[:, : 2 * self.likelihood.bound_model.trait_count] for rows in moments])


class OneByOne:
    """One group, whose rows of values are taken in turn."""

    def __init__(self, group: GroupLikelihood, moves_traits: bool) -> None:
        self.group, self.bound_model, self.moves_traits = group, group.bound_model, moves_traits

    def expect(self, values: Floats, grid: Grid, dtype: type, gradients: Floats) -> Floats:
        each = zip(values, gradients, strict=True)
        return np.array([self.group.expect(row, grid, out, self.moves_traits).log_likelihood for row, out in each])

    def summed_moments(self, values: Floats, grid: Grid, dtype: type) -> Floats:
        return np.sum([self.group.posterior_moments(row, grid)[1] for row in values], axis=0)


class InOnePass(OneByOne, ABC):
    """One pass over the persons serves all rows, and persons who answered alike are visited once."""

    def __init__(self, group: GroupLikelihood, moves_traits: bool, responses: Responses) -> None:
        super().__init__(group, moves_traits)
        self.responses, self.copies, self._pattern_of = _distinct(responses)
        rows, first = [], 0
        for part in self.bound_model.parts:
            given = self.responses[:, part.items]
            within, count = self.rows_in(part.holder, np.maximum(given, 0))
            rows.append(np.where(given == MISSING, MISSING, first + count * np.arange(len(part.items)) + within))
            first += count * len(part.items)
        self.persons = ChainPass(np.hstack(rows), first, self.copies)

    @abstractmethod
    def rows_in(self, item_set: ItemSet, responses: Ints) -> tuple[Ints, int]:
        """Return each response's row in its item's table, and the number of those rows."""

    @abstractmethod
    def moments(self, values: Floats, grid: Grid, dtype: type) -> Floats:
        """Return the `means` of a `Visit`, of the traits and then of their squares."""

    def summed_moments(self, values: Floats, grid: Grid, dtype: type) -> Floats:
        return (self.moments(values, grid, dtype) @ (np.arange(LANES) < len(values)).astype(float)).T[self._pattern_of]


class Together(InOnePass):
    """If the rows share their nodes, their items form one long test."""

    def __init__(self, group: GroupLikelihood, moves_traits: bool, responses: Responses) -> None:
        super().__init__(group, moves_traits, responses)
        self._repeated = cache(_repeated)

    def rows_in(self, item_set: ItemSet, responses: Ints) -> tuple[Ints, int]:
        return responses, item_set.categories

    def expect(self, values: Floats, grid: Grid, dtype: type, gradients: Floats) -> Floats:
        logs, _, pullbacks = self._logs(values, grid, dtype)
        visit, counts = self.persons.visit(logs, grid.weights, True), np.empty((len(values), *logs.shape[:2]))
        lanes_to_chains(visit.counts.reshape(-1, LANES), counts.reshape(len(values), -1))
        if not self.moves_traits:
            pullbacks[0](counts, gradients)
            return visit.log_likelihoods[: len(values)]
        distribution, span = self.bound_model.distribution, self.bound_model.trait_span
        for row, pullback in enumerate(pullbacks):
            at_nodes = NodeGradient(pullback(counts[row, None], gradients[row, None]), _not_needed)
            gradients[row, span] = distribution.gradient(values[row, span], grid, at_nodes)
        return visit.log_likelihoods[: len(values)]

    def moments(self, values: Floats, grid: Grid, dtype: type) -> Floats:
        logs, nodes, _ = self._logs(values, grid, dtype)
        traits = every_lane(np.dstack(nodes))
        return self.persons.visit(logs, grid.weights, False, np.vstack([traits, traits**2])).means

    def _logs(self, values: Floats, grid: Grid, dtype: type) -> tuple[Floats, list[Floats], tuple[Pullback, ...]]:
        """Return the logarithms of the tables, and the nodes and pullback of each row, or of all rows together."""
        shares = values[:, None] if self.moves_traits else [values]
        nodes = [self.bound_model.quadrature(rows[0], grid).nodes for rows in shares]
        tables, pullbacks = zip(*map(self._tables, shares, nodes), strict=True)
        stacked = np.concatenate(tables) if self.moves_traits else tables[0]
        logs = np.empty((*stacked.shape[1:], LANES), dtype)
        chains_to_lanes(np.log(stacked).reshape(len(values), -1), logs.reshape(-1, LANES))
        return logs, nodes, pullbacks

    def _tables(self, values: Floats, nodes: Floats) -> tuple[Floats, Pullback]:
        """Return a stacked table for each row."""
        count, found = len(values), []
        for part in self.bound_model.parts:
            item_set, rows = self._repeated(part, count), values[:, part.span].reshape(-1, part.holder.width)
            found.append((part, item_set, rows, *item_set.curves(rows, nodes)))

        def pullback(counts: Floats, gradients: Floats) -> Callable[[int], Floats]:
            first, in_traits = 0, []
            for part, item_set, rows, table, pull in found:
                last = first + len(part.items) * table.shape[1]
                in_values, in_trait = pull_back(item_set, rows, nodes, pull, counts[:, first:last].reshape(table.shape))
                gradients[:, part.span], first = in_values.reshape(count, -1), last
                in_traits.append(in_trait)
            return lambda trait: np.sum([in_trait(trait) for in_trait in in_traits], axis=0)

        tables = [table.reshape(count, -1, nodes.shape[1]) for *_, table, _ in found]
        return np.concatenate(tables, axis=1) if len(tables) > 1 else tables[0], pullback


class WithLinearTerms(InOnePass):
    """The tables have a row for each class of responses, and each person's linear terms add up to a single one."""

    def __init__(self, group: GroupLikelihood, responses: Responses) -> None:
        super().__init__(group, False, responses)
        features = []
        for part in self.bound_model.parts:
            item_set, given = part.holder, self.responses[:, part.items]
            assert isinstance(item_set, HasLinearTerms)
            answered = item_set.statistics(np.maximum(given, 0))[1] * (given != MISSING)[..., None]
            features.append(answered.reshape(len(given), -1))
        self._features = cache(np.hstack(features).astype(np.int8).astype)
        (self._slopes, intercepts), self._totals = linear_positions(self.bound_model), np.zeros(self.bound_model.size)
        self._totals[intercepts] = self.copies @ np.hstack(features)
        self._copies = every_lane(self.copies[:, None].astype(float))

    def rows_in(self, item_set: ItemSet, responses: Ints) -> tuple[Ints, int]:
        assert isinstance(item_set, HasLinearTerms)
        return item_set.statistics(responses)[0], item_set.classes

    def expect(self, values: Floats, grid: Grid, dtype: type, gradients: Floats) -> Floats:
        logs, theta, slopes, pullbacks = self._terms(values, grid, dtype)
        visit = self.persons.visit(logs, grid.weights, True, theta[None], slopes)
        in_lanes, first = np.zeros((values.shape[1], LANES)), 0
        for part, (shape, pullback) in zip(self.bound_model.parts, pullbacks, strict=True):
            last = first + shape[0] * shape[1]
            in_lanes[part.span], first = pullback(visit.counts[first:last].reshape(shape)).reshape(-1, LANES), last
        in_lanes[self._slopes] += self._features(dtype).T @ (visit.means[0] * self._copies).astype(dtype)
        np.add(in_lanes.T[: len(values)], self._totals, out=gradients)
        return visit.log_likelihoods[: len(values)] + values @ self._totals

    def moments(self, values: Floats, grid: Grid, dtype: type) -> Floats:
        logs, theta, slopes, _ = self._terms(values, grid, dtype)
        return self.persons.visit(logs, grid.weights, False, np.array([theta, theta**2]), slopes).means

    def _terms(self, values: Floats, grid: Grid, dtype: type) -> tuple[Floats, Floats, Floats, list[Any]]:
        """Return log M, the nodes, what each person multiplies those by, and each part's shape and pullback."""
        in_lanes, found, pullbacks = every_lane(values.T), [], []
        theta = every_lane(self.bound_model.quadrature(values[0], grid).nodes.T, dtype)
        for part in self.bound_model.parts:
            assert isinstance(part.holder, HasLinearTerms)
            logs, pullback = part.holder.class_logs(in_lanes[part.span].reshape(len(part.items), -1, LANES), theta)
            found.append(logs.reshape(-1, *theta.shape))
            pullbacks.append((logs.shape, pullback))
        slopes = self._features(dtype) @ in_lanes.take(self._slopes, axis=0).astype(dtype)
        return np.concatenate(found) if len(found) > 1 else found[0], theta, slopes, pullbacks


def linear_positions(bound_model: BoundModel) -> Ints:
    """Return those of the slopes among the values, and those of their intercepts, if all items have linear terms."""
    found = []
    for part in bound_model.parts:
        assert isinstance(part.holder, HasLinearTerms)
        positions = part.of(np.arange(float(bound_model.size))).astype(int)
        found.append([positions[:, part.holder.slopes].ravel(), positions[:, part.holder.intercepts].ravel()])
    return np.hstack(found)


def _batch(group: GroupLikelihood, held: Floats, responses: Responses) -> OneByOne:
    bound_model = group.bound_model
    moves_traits = bool(np.isnan(held[bound_model.trait_span]).any())
    if type(group) is GroupLikelihood and type(bound_model.distribution) is NormalTraits:
        if not moves_traits and all(isinstance(part.holder, HasLinearTerms) for part in bound_model.parts):
            return WithLinearTerms(group, responses)
        if group.parts is bound_model.parts:
            return Together(group, moves_traits, responses)
    return OneByOne(group, moves_traits)


def _distinct(responses: Responses) -> tuple[Responses, Ints, Ints]:
    """Return the distinct rows, how many persons have each, and each person's among them.

    The rarest come first, so that the processor can predict the pass's loop over copies.
    """
    whole_rows = np.ascontiguousarray(responses).view((np.void, responses.itemsize * responses.shape[1]))[:, 0]
    _, examples, pattern_of, copies = np.unique(whole_rows, True, True, True)
    order = np.argsort(copies, kind="stable")
    return responses[examples[order]], copies[order], np.argsort(order)[pattern_of]


def _repeated(part: Part, count: int) -> ItemSet:
    return part.subset(np.tile(np.arange(len(part.items)), count)) if count > 1 else part.holder


def _not_needed() -> Floats:
    raise NotImplementedError("normal traits keep their weights")
