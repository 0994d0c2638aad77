"""The summed scores on which the observed-score tests of DIF match the persons of different groups."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints, sum_by
from simstudy.data import Dataset

REVERSED_BELOW = -0.2
"""An item with a lower loading on the first principal component counts in reverse."""
FEWEST_STRATA = 20
"""Equated scores are rounded to whole points, or to parts of one where that leaves fewer strata."""
TRAIT = np.linspace(-8.0, 8.0, 33)
LOGIT_STRETCH = 1.25
"""An item's location on the trait is about this many times the logit of its share of the highest score."""


class Strata(NamedTuple):
    """Those who answered one item, by their matching score. Strata and groups with nobody in them are left out."""

    counts: Floats
    """Shaped (strata, groups, scores on the item from 0)."""
    scores: Floats
    """The mean matching score of each stratum and group, or NaN."""
    groups: Ints


class Matching:
    """Sums are over items that every group was given. A sum with gaps is equated to that over all of those items."""

    def __init__(self, data: Dataset) -> None:
        assert data.groups is not None
        self.data, self.groups = data, data.groups
        self.answered = data.responses != MISSING
        credits = [item.credit() - item.credit().min() for item in data.items]
        self.highest = np.array([credit.max() for credit in credits])
        columns = [credit[column] for credit, column in zip(credits, data.responses.T, strict=True)]
        self.item_scores = np.column_stack(columns) * self.answered
        self.common = np.array(data.forms).all(axis=0)

        covariance = _covariances(self.item_scores, self.answered)
        sds = np.sqrt(np.diag(covariance)) + 1e-30
        spectrum, axes = np.linalg.eigh(covariance / np.outer(sds, sds))
        loadings = axes[:, -1] * np.copysign(np.sqrt(spectrum[-1]), axes[:, -1].sum())
        self.keyed = np.where(loadings < REVERSED_BELOW, self.highest - self.item_scores, self.item_scores)
        self.keyed *= self.answered
        self._sums: dict[bytes, Floats] = {}

    def others(self, item: int, anchors: Bools) -> Bools:
        """Return the anchors that can match persons for a test of `item`."""
        return anchors & self.common & (np.arange(len(anchors)) != item)

    def strata(self, item: int, anchors: Bools, with_item: bool, whole_points: bool = False) -> Strata | None:
        """Match on the anchors, `with_item` or without it. Return None if fewer than two groups can be matched."""
        others = self.others(item, anchors)
        matched = others | (with_item & (np.arange(len(others)) == item))
        persons = self.answered[:, item] & self.answered[:, others].any(axis=1)
        groups, group = np.unique(self.groups[persons], return_inverse=True)
        if len(groups) < 2:
            return None
        sums = self.sums(matched)[persons]
        parts = 1 if whole_points else math.ceil(FEWEST_STRATA / self.highest[matched].sum())
        points, stratum = np.unique(np.rint(sums * parts).astype(int), return_inverse=True)
        shape, cells = (len(points), len(groups), int(self.highest[item]) + 1), stratum * len(groups) + group
        chosen = cells * shape[2] + self.item_scores[persons, item].astype(int)
        counts = np.bincount(chosen, minlength=math.prod(shape)).reshape(shape).astype(float)
        totals = sum_by(cells, sums, shape[0] * shape[1]).reshape(shape[:2])
        return Strata(counts, totals / np.where(counts.any(axis=2), counts.sum(axis=2), np.nan), groups)

    def sums(self, items: Bools) -> Floats:
        if items.tobytes() not in self._sums:
            sums, given = self.keyed @ items, self.answered[:, items]
            gaps = given.any(axis=1) & ~given.all(axis=1)
            if gaps.any():
                sums[gaps] = _equated(sums[gaps], given[gaps], self._curves[items])
            self._sums[items.tobytes()] = sums
        return self._sums[items.tobytes()]

    def reliability(self, items: Bools, group: int) -> float:
        """Return coefficient alpha of a group's sums: c / (c + (v - c) / n) for n items.

        Here v is the items' mean variance and c their mean covariance. With gaps, 1 / n is its mean over the persons.
        """
        covariance, count = self._covariances[group][np.ix_(items, items)], int(items.sum())
        answered = self.answered[self.data.members[group]][:, items].sum(axis=1)
        variance = np.trace(covariance) / count
        common = (covariance.sum() - np.trace(covariance)) / (count * (count - 1))
        return float(common / (common + (variance - common) * np.mean(1 / answered[answered > 0])))

    @cached_property
    def _covariances(self) -> list[Floats]:
        return [_covariances(self.keyed[rows], self.answered[rows]) for rows in self.data.members]

    @cached_property
    def _curves(self) -> Floats:
        """Rough expected scores by item and trait, which run from 0 to the highest score: those of a Rasch model."""
        shares = (self.keyed.sum(axis=0) + 0.5) / (self.answered.sum(axis=0) * self.highest + 1)
        logits = TRAIT + LOGIT_STRETCH * np.log(shares / (1 - shares))[:, None]
        return self.highest[:, None] * np.pad(1 / (1 + np.exp(-logits)), ((0, 0), (1, 1)), constant_values=(0, 1))


def _covariances(scores: Floats, answered: Bools) -> Floats:
    """Each is over the persons who answered both items, and is 0 if there are none."""
    given = answered.astype(float)
    persons, sums = np.maximum(given.T @ given, 1), scores.T @ given
    return scores.T @ scores / persons - sums * sums.T / persons**2


def _equated(sums: Floats, given: Bools, curves: Floats) -> Floats:
    """Find the trait at which each person's items are expected to give their sum, and return all items' sum there."""
    expected, whole, persons = given @ curves, curves.sum(axis=0), np.arange(len(sums))
    above = np.clip((expected < sums[:, None]).sum(axis=1), 1, len(whole) - 1)
    low, high = expected[persons, above - 1], expected[persons, above]
    return whole[above - 1] + (sums - low) / (high - low) * np.diff(whole)[above - 1]
