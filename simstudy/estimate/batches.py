"""A grid's log-likelihood at up to LANES rows of values, such as those of a sampler's chains."""

from collections.abc import Callable
from functools import cache

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.compiled.lanes import LANES
from simstudy.estimate.chain_pass import ChainPass, Visit
from simstudy.estimate.grid_likelihood import GridLikelihood, GroupLikelihood
from simstudy.model.abilities import HasLinearTerms, pull_back
from simstudy.model.bound import Part
from simstudy.model.item_set import Curves, ItemSet
from simstudy.traits.distribution import NodeGradient
from simstudy.traits.grid import Grid
from simstudy.traits.normal import NormalTraits

MOST_RESPONSES_IN_SINGLE = 2_000_000
"""Up to here, rounding to single precision changes a log-likelihood by less than about 0.01."""
_NO_POWERS, _NO_SLOPES = np.empty((0, 0, LANES)), np.empty((0, LANES))

Pullback = Callable[[Floats, Floats], Callable[[int], Floats]]
"""It writes the gradients that counts give, and returns the gradient in a trait at each node."""


class Batches:
    """`values` are shaped (rows, values). The grid is the one that the likelihood has at the time."""

    def __init__(self, likelihood: GridLikelihood) -> None:
        self.likelihood, data = likelihood, likelihood.data
        each = zip(likelihood.groups, likelihood.parameters.held, data.members, strict=True)
        self._groups = [_batch(group, held, data.responses[persons]) for group, held, persons in each]
        self._dtype = np.float32 if (data.responses != MISSING).sum() <= MOST_RESPONSES_IN_SINGLE else np.float64
        self.chains = LANES if all(isinstance(group, Together) for group in self._groups) else LANES // 2
        """How many are worth running."""

    def expect(self, values: Floats, exact: bool = False) -> tuple[Floats, Floats]:
        """Return each row's log-likelihood and its gradient. Finite differences need them `exact`."""
        gradients, size = np.zeros(values.shape), self.likelihood.bound_model.size
        log_likelihoods, dtype = np.zeros(len(values)), np.float64 if exact else self._dtype
        for number, group in enumerate(self._groups):
            columns = slice(number * size, (number + 1) * size)
            log_likelihoods += group.expect(values[:, columns], self.likelihood.grid, dtype, gradients[:, columns])
        return log_likelihoods, gradients

    def summed_moments(self, values: Floats) -> Floats:
        """Return each person's posterior means of the traits and then of their squares, added up over the rows."""
        each, grid = zip(self._groups, np.split(values, len(self._groups), axis=1), strict=True), self.likelihood.grid
        moments = [group.summed_moments(rows, grid, self._dtype) for group, rows in each]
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


class Together(OneByOne):
    """One pass over the persons serves all rows. If they share their nodes too, their items form one long test."""

    def __init__(self, group: GroupLikelihood, moves_traits: bool, responses: Responses) -> None:
        super().__init__(group, moves_traits)
        self._repeated, rows, first = cache(_repeated), [], 0
        for part in self.bound_model.parts:
            given = responses[:, part.items]
            within, count = self.rows_in(part.holder, np.maximum(given, 0))
            rows.append(np.where(given == MISSING, MISSING, first + count * np.arange(len(part.items)) + within))
            first += count * len(part.items)
        self._persons = ChainPass(np.hstack(rows), first)

    def rows_in(self, item_set: ItemSet, responses: Ints) -> tuple[Ints, int]:
        """Return each response's row in its item's table, and the number of those rows."""
        return responses, item_set.categories

    def curves(self, item_set: ItemSet, values: Floats, nodes: Floats) -> Curves:
        return item_set.curves(values, nodes)

    def slopes(self, values: Floats, dtype: type) -> Floats:
        """Return what the trait is multiplied by in each person's log-likelihood, besides the tables."""
        return _NO_SLOPES

    def expect(self, values: Floats, grid: Grid, dtype: type, gradients: Floats) -> Floats:
        return self.visit(values, grid, dtype, gradients, 0).log_likelihoods

    def summed_moments(self, values: Floats, grid: Grid, dtype: type) -> Floats:
        return self.visit(values, grid, dtype, None, 2).means.sum(axis=2).T

    def visit(self, values: Floats, grid: Grid, dtype: type, gradients: Floats | None, moments: int) -> Visit:
        """Fill in any `gradients`, and find persons' posterior means of this many powers of the traits."""
        shares = [slice(row, row + 1) for row in range(len(values))] if self.moves_traits else [slice(None)]
        nodes = [self.bound_model.quadrature(values[rows][0], grid).nodes for rows in shares]
        tables, pullbacks = zip(*map(self._tables, (values[rows] for rows in shares), nodes), strict=True)
        powers = np.vstack([np.dstack(nodes) ** (power + 1) for power in range(moments)]) if moments else _NO_POWERS
        stacked, slopes = np.concatenate(tables), self.slopes(values, dtype)
        visit = self._persons.visit(stacked, grid.weights, powers, slopes, dtype, gradients is not None)
        if gradients is not None:
            distribution, span = self.bound_model.distribution, self.bound_model.trait_span
            for rows, pullback in zip(shares, pullbacks, strict=True):
                in_trait = pullback(visit.counts[rows], gradients[rows])
                if self.moves_traits:
                    at_nodes = NodeGradient(in_trait, _not_needed)
                    gradients[rows, span] = distribution.gradient(values[rows][0, span], grid, at_nodes)
        return visit

    def _tables(self, values: Floats, nodes: Floats) -> tuple[Floats, Pullback]:
        """Return a stacked table for each row."""
        count, found = len(values), []
        for part in self.bound_model.parts:
            item_set, rows = self._repeated(part, count), values[:, part.span].reshape(-1, part.holder.width)
            found.append((part, item_set, rows, *self.curves(item_set, rows, nodes)))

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


class WithLinearTerms(Together):
    """The tables have a row for each class of responses, and each person's linear terms add up to a single one."""

    def __init__(self, group: GroupLikelihood, responses: Responses) -> None:
        super().__init__(group, False, responses)
        features, slopes, intercepts = [], [], []
        for part in self.bound_model.parts:
            item_set, given = part.holder, responses[:, part.items]
            assert isinstance(item_set, HasLinearTerms)
            answered = item_set.statistics(np.maximum(given, 0))[1] * (given != MISSING)[..., None]
            features.append(answered.reshape(len(given), -1))
            positions = part.of(np.arange(float(self.bound_model.size))).astype(int)
            slopes.append(positions[:, item_set.slopes].ravel())
            intercepts.append(positions[:, item_set.intercepts].ravel())
        self._features = cache(np.hstack(features).astype(np.int8).astype)
        self._totals = np.hstack(features).sum(axis=0, dtype=float)
        self._slopes, self._intercepts = np.hstack(slopes), np.hstack(intercepts)

    def rows_in(self, item_set: ItemSet, responses: Ints) -> tuple[Ints, int]:
        assert isinstance(item_set, HasLinearTerms)
        return item_set.statistics(responses)[0], item_set.classes

    def curves(self, item_set: ItemSet, values: Floats, nodes: Floats) -> Curves:
        assert isinstance(item_set, HasLinearTerms)
        return item_set.class_curves(values, nodes)

    def slopes(self, values: Floats, dtype: type) -> Floats:
        return self._features(dtype) @ values.T[self._slopes].astype(dtype)

    def expect(self, values: Floats, grid: Grid, dtype: type, gradients: Floats) -> Floats:
        visit = self.visit(values, grid, dtype, gradients, 1)
        gradients.T[self._slopes] += self._features(dtype).T @ visit.means[0].astype(dtype)
        gradients.T[self._intercepts] += self._totals[:, None]
        return visit.log_likelihoods + self._totals @ values.T[self._intercepts]


def _batch(group: GroupLikelihood, held: Floats, responses: Responses) -> OneByOne:
    bound_model = group.bound_model
    moves_traits = bool(np.isnan(held[bound_model.trait_span]).any())
    if type(group) is GroupLikelihood and type(bound_model.distribution) is NormalTraits:
        if not moves_traits and all(isinstance(part.holder, HasLinearTerms) for part in bound_model.parts):
            return WithLinearTerms(group, responses)
        if group.parts is bound_model.parts:
            return Together(group, moves_traits, responses)
    return OneByOne(group, moves_traits)


def _repeated(part: Part, count: int) -> ItemSet:
    return part.subset(np.tile(np.arange(len(part.items)), count)) if count > 1 else part.holder


def _not_needed() -> Floats:
    raise NotImplementedError("normal traits keep their weights")
