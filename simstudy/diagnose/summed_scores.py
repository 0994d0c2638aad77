"""S-X2: item fit within groups of equal summed score (Orlando and Thissen, 2000; Kang and Chen, 2008)."""

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints, sum_by
from simstudy.diagnose import summed_score_kernels as kernels
from simstudy.diagnose.context import FitContext, Found, Undefined, chi_square_p
from simstudy.diagnose.gradients import item_gradients, movable_parameters
from simstudy.score.sum_scores import category_scores, kinds_of

RARE = 20
"""A category with fewer responses is merged with its neighbour in most groups."""
SMALLEST_GRADIENT = 1e-3
"""The data are silent along a direction with less, since its standard error is above 1,000."""


def s_x2(context: FitContext) -> Found:
    """S-X2 = sum of (observed - expected)^2 / expected over an item's scores and the groups of equal summed score.

    A person's expectation is conditional on their sum over the items that they answered. With several groups of
    persons, each has a table of its own, and an item's statistic is their sum.
    """
    items, by_item = context.bound_model.items, np.ascontiguousarray(context.responses.T)
    if not all(item.format.has_summed_score(item) for item in items):
        raise Undefined("these items have no summed score")
    context = context.at_peak
    levels = [category_scores(item) for item in items]
    # Shaped (items, persons). MISSING takes the last entry.
    scores = np.array([np.r_[level, MISSING].astype(np.int32)[row] for level, row in zip(levels, by_item, strict=True)])
    mergings = [np.arange(level.max() + 1)[:, None] == level for level in levels]
    tables = [
        ScoreTables(list(map(np.matmul, mergings, group.tables)), group.rule[1], scores, group.members)
        for group in context.groups
    ]

    counted = _can_count_parameters(context, mergings)
    spent = movable_parameters(context)
    if not counted.all():
        spent = [spent[n] if counted[n] else gradient for n, gradient in enumerate(item_gradients(context))]
    statistic, df = np.transpose([_item_test(tables, number, spent[number]) for number in range(len(items))])
    if not (df >= 1).any():
        raise Undefined("the items' parameters leave it no degrees of freedom, so it needs more items or persons")
    statistic, df = np.where(df >= 1, [statistic, df], np.nan)
    return {"s_x2": statistic, "s_x2_df": df, "s_x2_p": chi_square_p(statistic, df)}


def _can_count_parameters(context: FitContext, mergings: list[Bools]) -> Bools:
    """Which items lose a whole df for each parameter, since their table has nearly all that the estimates came from.

    It has not if categories are merged, by the scoring or because they are rare, or if the sum says too little.
    """
    items, responses = context.bound_model.items, context.responses
    merged = any(len(merging) < item.categories for merging, item in zip(mergings, items, strict=True))
    if merged or not context.by_likelihood or context.bound_model.trait_count > 1 or (responses == MISSING).any():
        return np.zeros(len(items), bool)
    counted = np.ones(len(items), bool)
    for group in context.groups:
        for number, (item, column) in enumerate(zip(items, group.responses.T, strict=True)):
            counted[number] &= item.categories == 2 or np.bincount(column, minlength=item.categories).min() >= RARE
    return counted


class ScoreTables:
    """Each item's table of scores by summed scores, in one group of persons.

    Persons who answered the same items with the same sum are of one kind, and have the same expectations.
    """

    def __init__(self, tables: list[Floats], weights: Floats, scores: Ints, members: Ints | slice) -> None:
        """`tables` has the chance of each score of each item at each node.

        `scores` is shaped (items, persons), and only the columns of the `members` count.
        """
        self._all_scores, self._members, scores = scores, members, np.ascontiguousarray(scores[:, members].T)
        given, counts = scores != MISSING, np.array([len(table) for table in tables])
        patterns, kinds, pattern, totals, self._kind = kinds_of(given, scores.sum(axis=1, where=given, dtype=int))
        mean, sd = _sum_moments(tables, weights, np.vstack([patterns, np.ones(len(tables), bool)]).astype(float))
        equated = mean[-1] + sd[-1] * np.nan_to_num((totals - mean[pattern]) / sd[pattern])
        self._group: Ints = np.rint(np.clip(equated, 0, (counts - 1).sum())).astype(int)
        """Each kind's sum, equated linearly to the whole test."""

        self._firsts = firsts = np.append(0, np.cumsum(counts))
        answered, highest = patterns.sum(axis=1)[pattern], np.einsum("pj,j->p", patterns, counts - 1)[pattern]
        self._runs = runs = np.append(0, np.cumsum(answered + highest))
        self._chances = chances = np.zeros(runs[-1])
        length = (int(highest.max()) + 1) | 1
        kernels.add_joint_chances(np.vstack(tables), weights, firsts, patterns, kinds, totals, length, runs, chances)

        leaves_scores_open = (answered > 1) & (totals > 0) & (totals < highest)
        expected, observed = np.zeros((2, self._group.max() + 1, firsts[-1]))
        tested = np.bincount(self._kind) * leaves_scores_open
        kernels.condition_on_sums(firsts, patterns, pattern, tested, self._group, runs, chances, expected)
        self._places = kernels.count_scores(scores, self._kind, self._group, firsts, runs, chances, observed)
        self._cells, self.free_cells = np.empty(expected.shape, int), np.empty(len(tables), int)
        kernels.pool_cells(expected, firsts, self._cells, self.free_cells)
        expected, observed = (sum_by(self._cells.ravel(), each.ravel()) for each in (expected, observed))
        self._scale = 1 / np.sqrt(expected + 1e-300)
        self.residuals = np.split((observed - expected) * self._scale, self._cells[0, firsts[1:-1]])
        """(observed - expected) / sqrt(expected) in each item's cells."""

    def explained_by(self, item: int, axes: Floats) -> Floats:
        """Return the products of an item's residuals with each column of `axes`, shaped (cells, axes).

        The `axes` have a row for each person of any group who answered the item.
        """
        scores, cells = self._all_scores[item], self._cells[:, slice(*self._firsts[item : item + 2])]
        answered = np.flatnonzero(scores[self._members] != MISSING)
        tested = answered[self._places[answered, item] >= 0]
        persons, kind = np.arange(len(scores))[self._members][tested], self._kind[tested]
        axes = axes[np.searchsorted(np.flatnonzero(scores != MISSING), persons)]
        starts, first = self._runs[kind] + self._places[tested, item], cells[0, 0]
        explained = np.zeros((len(self.residuals[item]), axes.shape[1]))
        kernels.explain(axes, scores[persons], self._group[kind], starts, self._chances, cells - first, explained)
        return explained * self._scale[first : first + len(explained), None]


def _sum_moments(tables: list[Floats], weights: Floats, patterns: Floats) -> tuple[Floats, Floats]:
    """Return the mean and SD of the sum over each pattern's items."""
    means, squares = (np.array([np.arange(len(table)) ** power @ table for table in tables]) for power in (1, 2))
    given_traits = patterns @ means
    mean = given_traits @ weights
    return mean, np.sqrt((given_traits**2 + patterns @ (squares - means**2)) @ weights - mean**2)


def _item_test(tables: list[ScoreTables], item: int, spent: Floats) -> tuple[float, float]:
    """Return the statistic and its df. `spent` counts the item's parameters, or is its `item_gradients`."""
    residuals = np.concatenate([table.residuals[item] for table in tables])
    free = sum(table.free_cells[item] for table in tables)
    if not spent.ndim:
        return residuals @ residuals, free - float(spent)

    # Regress the persons' residuals on their gradients, as Neyman's C(alpha) test does. What the gradients explain is
    # the part of the table that was fitted: it leaves the df, and any pull of a prior or a bound leaves the residuals.
    axes, sizes, _ = np.linalg.svd(spent, full_matrices=False)
    axes = axes[:, sizes > SMALLEST_GRADIENT]
    explained = np.vstack([table.explained_by(item, axes) for table in tables])
    residuals -= explained @ axes.sum(axis=0)
    # Each axis also explains 1 / n of the rest by chance.
    return residuals @ residuals, (free - (explained**2).sum()) / (1 - axes.shape[1] / (len(axes) + 1))
