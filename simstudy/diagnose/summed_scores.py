"""S-X2: item fit within groups of equal summed score (Orlando and Thissen, 2000; Kang and Chen, 2008)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints, answer_patterns, sum_by
from simstudy.diagnose.context import FitContext, Found, Undefined, chi_square_p
from simstudy.diagnose.gradients import item_gradients, movable_parameters

SMALLEST_EXPECTED = 1.0
RARE = 20
"""A category with fewer responses is merged with its neighbour in most groups."""
SMALLEST_CHANCE = 1e-11
"""Below this, the chance of a summed score is lost in rounding."""
SMALLEST_GRADIENT = 1e-3
"""The data are silent along a direction with less, since its standard error is above 1,000."""


def s_x2(context: FitContext) -> Found:
    """S-X2 = sum of (observed - expected)^2 / expected over an item's scores and the groups of equal summed score.

    A person's expectation is conditional on their sum over the items that they answered. With several groups of
    persons, each has a table of its own, and an item's statistic is their sum.
    """
    items, given = context.bound_model.items, context.responses != MISSING
    if not all(item.format.has_summed_score(item) for item in items):
        raise Undefined("these items have no summed score")
    context = context.at_peak
    levels = [np.unique(item.credit(), return_inverse=True)[1] for item in items]
    scores = given * np.column_stack([level[column] for level, column in zip(levels, context.responses.T, strict=True)])
    mergings = [np.arange(level.max() + 1)[:, None] == level for level in levels]
    sums = [
        SummedScores(list(map(np.matmul, mergings, group.tables)), group.rule[1], given, scores, group.members)
        for group in context.groups
    ]

    counted = _can_count_parameters(context, mergings)
    spent = movable_parameters(context)
    if not counted.all():
        spent = [spent[n] if counted[n] else gradient for n, gradient in enumerate(item_gradients(context))]
    statistic, df = np.transpose(
        [_item_test(sums, number, scores[:, number], given[:, number], spent[number]) for number in range(len(items))]
    )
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


class SummedScores:
    """Persons who answered the same items with the same sum are of one kind, and have the same expectations."""

    def __init__(
        self, tables: list[Floats], weights: Floats, given: Bools, scores: Ints, members: Ints | slice
    ) -> None:
        """`tables` has the chance of each score of each item at each node.

        `given` and `scores` are shaped (persons, items), and only the rows of the `members` count.
        """
        self.members = np.arange(len(given))[members]
        given, totals = given[members], scores[members].sum(axis=1)
        distinct, pattern = answer_patterns(given)
        _, examples, self.kind = np.unique(pattern + len(distinct) * totals, return_index=True, return_inverse=True)
        patterns, pattern, totals = distinct * 1.0, pattern[examples], totals[examples]
        counts = np.array([len(table) for table in tables])
        self.joint = np.split(
            _joint_chances(tables, weights, patterns, pattern, totals), np.cumsum(counts)[:-1], axis=1
        )
        """For each item, the chance of a kind's sum together with each score, shaped (kinds, scores)."""
        several, highest = (patterns.sum(axis=1) > 1)[pattern], (patterns @ (counts - 1))[pattern]
        self.informative = several & (totals > 0) & (totals < highest)
        """Whether a kind's sum leaves its scores open."""
        mean, sd = _sum_moments(tables, weights, np.vstack([patterns, np.ones(len(tables))]))
        equated = mean[-1] + sd[-1] * np.nan_to_num((totals - mean[pattern]) / sd[pattern])
        self.group: Ints = np.rint(np.clip(equated, 0, (counts - 1).sum())).astype(int)
        """Each kind's sum, equated linearly to the whole test."""


def _joint_chances(tables: list[Floats], weights: Floats, patterns: Floats, pattern: Ints, totals: Ints) -> Floats:
    """Return P(sum over a kind's items = its total, and an item's score = k), shaped (kinds, scores of all items).

    Given the traits, the Fourier transform of a sum is the product of its items' transforms. So the division of that
    product by one item's leaves the others' sum, and all items and patterns share the work.
    """
    counts = np.array([len(table) for table in tables])
    table, owners, firsts = np.vstack(tables), np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
    scores = np.arange(len(table)) - firsts[owners]
    length = (int((patterns @ (counts - 1)).max()) + 1) | 1  # If it is odd, the frequencies above 0 come in pairs.
    joint = np.zeros((len(totals), len(table)))
    for step in range(length // 2 + 1):
        frequency = 2j * np.pi * step / length
        terms = table * np.exp(-frequency * scores)[:, None]
        of_items = np.add.reduceat(terms, firsts) + 1e-150
        of_sums = np.exp((patterns @ np.log(of_items).view(float)).view(complex)) * weights
        transform = of_sums @ (terms * (1 / of_items)[owners]).T
        joint += (transform[pattern] * (np.exp(frequency * totals) * (2 if step else 1) / length)[:, None]).real
    return np.maximum(joint, 0.0)


def _sum_moments(tables: list[Floats], weights: Floats, patterns: Floats) -> tuple[Floats, Floats]:
    """Return the mean and SD of the sum over each pattern's items."""
    means, squares = (np.array([np.arange(len(table)) ** power @ table for table in tables]) for power in (1, 2))
    given_traits = patterns @ means
    mean = given_traits @ weights
    return mean, np.sqrt((given_traits**2 + patterns @ (squares - means**2)) @ weights - mean**2)


class ItemTable:
    """One item's table of scores by summed scores, in one group of persons."""

    def __init__(self, sums: SummedScores, item: int, scores: Ints, given: Bools) -> None:
        """`scores` and `given` have an entry for every person of the data."""
        joint = sums.joint[item]
        tested = given[sums.members] & (sums.informative & (joint.sum(axis=1) > SMALLEST_CHANCE))[sums.kind]
        self.persons, self._kinds = sums.members[tested], sums.kind[tested]
        self._chances, self._scores = joint / (joint.sum(axis=1, keepdims=True) + 1e-300), scores[self.persons]
        due = self._chances * np.bincount(self._kinds, minlength=len(joint))[:, None]
        cells, self.free_cells = _cells(np.column_stack([sum_by(sums.group, column) for column in due.T]))
        self._cells = cells[sums.group]
        expected = sum_by(self._cells.ravel(), due.ravel())
        self._scale = 1 / np.sqrt(expected + 1e-300)
        observed = np.bincount(self._cells[self._kinds, self._scores], minlength=len(expected))
        self.residuals = (observed - expected) * self._scale

    def explained_by(self, axes: Floats) -> Floats:
        """Return the products of the persons' residuals with each column of `axes`, shaped (axes, cells)."""
        of_persons = np.eye(self._chances.shape[1])[self._scores] - self._chances[self._kinds]
        places, explained = self._cells[self._kinds].ravel(), np.zeros((axes.shape[1], len(self._scale)))
        for row, axis in zip(explained, axes[self.persons].T, strict=True):
            row[:] = sum_by(places, (of_persons * axis[:, None]).ravel(), len(row)) * self._scale
        return explained


def _item_test(sums: list[SummedScores], item: int, scores: Ints, given: Bools, spent: Floats) -> tuple[float, float]:
    """Return the statistic and its df. `spent` is the number of the item's parameters, or each person's gradient."""
    tables = [table for of_group in sums if len((table := ItemTable(of_group, item, scores, given)).persons)]
    if not tables:
        return np.nan, np.nan
    residuals, free = np.concatenate([table.residuals for table in tables]), sum(table.free_cells for table in tables)
    if not spent.ndim:
        return residuals @ residuals, free - float(spent)

    # Regress the persons' residuals on their gradients, as Neyman's C(alpha) test does. What the gradients explain is
    # the part of the table that was fitted: it leaves the df, and any pull of a prior or a bound leaves the residuals.
    axes, sizes, _ = np.linalg.svd(spent * given[:, None], full_matrices=False)
    axes = axes[:, sizes > SMALLEST_GRADIENT]
    explained = np.hstack([table.explained_by(axes) for table in tables])
    residuals -= axes.sum(axis=0) @ explained
    # Each axis also explains 1 / n of the rest by chance.
    return residuals @ residuals, (free - (explained**2).sum()) / (1 - axes.shape[1] / (given.sum() + 1))


def _cells(expected: Floats) -> tuple[Ints, int]:
    """Return the cell of each group and score, and how many cells are free given the sizes of the groups.

    Neighbouring groups are pooled until two cells of each are large enough, then the sparse cells within a group.
    """
    cells, count = np.empty(expected.shape, int), 0
    starts = _pools(expected, lambda pooled: np.sort(pooled)[-2] >= SMALLEST_EXPECTED)
    for pool, due in zip(np.split(cells, starts[1:]), np.add.reduceat(expected, starts), strict=True):
        firsts = _pools(due, lambda pooled: pooled >= SMALLEST_EXPECTED)
        pool[:] = count + np.searchsorted(firsts, np.arange(len(due)), side="right") - 1
        count += len(firsts)
    return cells, count - len(starts)


def _pools(expected: Floats, is_enough: Callable[[Floats], Any]) -> list[int]:
    """Return where each pool starts. What is left at the end joins the last."""
    starts, start, pooled = [], 0, 0 * expected[0]
    for position, entry in enumerate(expected):
        pooled = pooled + entry
        if is_enough(pooled):
            starts.append(start)
            start, pooled = position + 1, 0 * pooled
    return starts or [0]
