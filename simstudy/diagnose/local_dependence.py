"""Local dependence between two items: Pearson's X2 on their two-way table (Chen and Thissen, 1997)."""

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints
from simstudy.diagnose.context import FitContext, GroupContext, Undefined, chi_square_p

MOST_CATEGORIES = 5000
COARSER_TABLES = (8, 5, 3, 2)
"""The most categories that an item keeps in each further try at a table that is too sparse."""
RAKINGS = 50


class PairTables:
    """The two-way tables of all pairs of items, as the blocks of one matrix of categories by categories."""

    def __init__(self, counts: Ints, observed: Floats, chances: Floats) -> None:
        """`counts` has each item's number of categories."""
        self.counts, self.observed, self.chances = counts, observed, chances
        self.firsts, self.owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
        self.persons = self.by_pair(observed)
        self.answered = (self.persons > 0) & ~np.eye(len(counts), dtype=bool)
        self.margins = np.add.reduceat(observed, self.firsts, axis=1)
        """How often each category occurs among those who answered each item, shaped (categories, items)."""

    def by_pair(self, cells: Floats) -> Floats:
        return np.add.reduceat(np.add.reduceat(cells, self.firsts), self.firsts, axis=1)

    def pearson(self, expected: Floats) -> Floats:
        return self.by_pair((self.observed - expected) ** 2 / (expected + 1e-300))

    def expected(self) -> Floats:
        return self.chances * self.persons[np.ix_(self.owners, self.owners)]

    def raked(self) -> Floats:
        """Return the counts that have the model's odds ratios and each table's own margins."""
        expected = self.expected()
        for _ in range(RAKINGS):
            rows = np.add.reduceat(expected, self.firsts, axis=1)
            if np.abs(rows - self.margins).max() < 1e-3:
                break
            expected *= (self.margins / (rows + 1e-300))[:, self.owners]
            expected *= (self.margins.T / (np.add.reduceat(expected, self.firsts) + 1e-300))[self.owners]
        return expected

    def p_values(self) -> Floats:
        """Test each table given its margins. It is too sparse if its small cells add half to X2's variance of 2 df."""
        expected, occurring = self.raked(), np.add.reduceat(1 * (self.margins > 0), self.firsts)
        df = np.maximum(occurring - 1, 0) * np.maximum(occurring.T - 1, 0)
        excess = self.by_pair(np.where(expected > 0, 1 / expected, 0.0))
        return np.where(excess <= df, chi_square_p(self.pearson(expected), df), np.nan)

    def merged(self, places: Floats, most: int) -> "PairTables":
        """Merge each item's categories into at most `most`, by their `places` from 0 to 1."""
        wanted = self.owners * most + np.minimum(places * most, most - 1).astype(int)
        kept, new = np.unique(wanted, return_inverse=True)
        order = np.argsort(new, kind="stable")
        starts = np.searchsorted(new[order], np.arange(len(kept)))
        observed, chances = (
            np.add.reduceat(np.add.reduceat(cells[order], starts)[:, order], starts, axis=1)
            for cells in (self.observed, self.chances)
        )
        return PairTables(np.bincount(kept // most), observed, chances)


def local_dependence(context: FitContext) -> dict[str, Floats]:
    """Return X2 and its V. A pair that lacks some of its items' persons is raked, as its margins differ by chance."""
    pairs = _pair_tables(context)
    persons, counts, statistic = pairs.persons, pairs.counts, pairs.pearson(pairs.expected())
    if (fewer := persons < np.maximum.outer(np.diag(persons), np.diag(persons))).any():
        statistic[fewer] = pairs.pearson(pairs.raked())[fewer]
    statistic[~pairs.answered] = np.nan
    return {"ld_x2": statistic, "cramers_v": np.sqrt(statistic / (persons * (np.minimum.outer(counts, counts) - 1)))}


def local_dependence_test(context: FitContext) -> dict[str, Floats]:
    """Test the association alone, in raked tables.

    X2 has (rows - 1)(columns - 1) df only if the model matches the table's margins, which it does not with gaps or
    with more categories than intercepts. The chances are those at the peak, since slopes that a prior has shrunk
    would leave some association in every pair.
    """
    pairs = _pair_tables(context.at_peak)
    p = pairs.p_values()
    for most in COARSER_TABLES:
        if most < pairs.counts.max() and np.isnan(p[pairs.answered]).any():
            p = np.where(np.isnan(p), pairs.merged(_places(context.groups[0]), most).p_values(), p)
    p = np.where(pairs.answered, np.minimum(p, p.T), np.nan)
    if np.isnan(p).all():
        raise Undefined("every pair's table is too sparse")
    return {"ld_x2_p": p}


def _pair_tables(context: FitContext) -> PairTables:
    """Groups are pooled. Each has the weight of its members who answered both items."""
    counts = np.array([item.categories for item in context.bound_model.items])
    if counts.sum() > MOST_CATEGORIES:
        raise Undefined(f"the items have more than {MOST_CATEGORIES:,} categories in all")
    owners, categories = np.repeat(np.arange(len(counts)), counts), np.concatenate([np.arange(n) for n in counts])
    observed = np.zeros((len(owners), len(owners)))
    for responses in np.array_split(context.responses, len(context.responses) // 2000 + 1):
        marks = (responses[:, owners] == categories).astype(np.float32)
        observed += marks.T @ marks
    expected, persons = np.zeros((2, *observed.shape))
    for group in context.groups:
        table, both = np.vstack(group.tables), np.ones((len(counts), len(counts)))
        if len(context.groups) > 1:
            given = (group.responses != MISSING) * 1.0
            both = given.T @ given
        expected += (table * group.rule[1]) @ table.T * both[np.ix_(owners, owners)]
        persons += both[np.ix_(owners, owners)]
    return PairTables(counts, observed, expected / np.maximum(persons, 1))


def _places(group: GroupContext) -> Floats:
    """Line up each item's categories along the traits, and return the share of persons below the middle of each."""
    (nodes, weights), places = group.rule, []
    for table in group.tables:
        shares = table @ weights
        trends = (table * weights) @ nodes.T / (shares[:, None] + 1e-300)
        main_direction = np.linalg.eigh((trends.T * shares) @ trends)[1][:, -1]
        order = np.argsort(trends @ main_direction)
        places.append((np.cumsum(shares[order]) - shares[order] / 2)[np.argsort(order)])
    return np.concatenate(places)
