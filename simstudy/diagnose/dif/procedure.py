"""What all tests of DIF share: the choice of anchors, their purification, and the adjustment for many tests."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.diagnose.context import chi_square_p

ADJUSTMENTS = ("none", "bh", "holm", "bonferroni")
PURIFYING_LEVEL = 0.05
MOST_ROUNDS = 10
FEWEST_ANCHORS = 2


class ItemTest(NamedTuple):
    """A chi-square test of one item, with the size of its effect where the method has one."""

    statistic: float = np.nan
    df: float = np.nan
    effect: float = np.nan
    effect_se: float = np.nan


TestOfItem = Callable[[int, Bools], ItemTest]
"""From an item's number and the anchors. The item itself may be among those, and is then not taken as one."""


class Sweep(NamedTuple):
    """The tests of all items, with NaN for those that were not tested."""

    statistic: Floats
    df: Floats
    effect: Floats
    effect_se: Floats
    p: Floats
    anchors: Bools


def sweep(test: TestOfItem, studied: Bools, anchors: Bools, adjust: str = "none") -> Sweep:
    tests = [test(item, anchors) if is_studied else ItemTest() for item, is_studied in enumerate(studied.tolist())]
    statistic, df, effect, effect_se = np.array(tests).T
    return Sweep(statistic, df, effect, effect_se, adjusted(chi_square_p(statistic, df), adjust), anchors)


def purified(test: TestOfItem, items: int, adjust: str = "none") -> Sweep:
    """Test all items again with those that showed no DIF as the anchors, until a set of anchors comes up twice.

    This is the iterative purification of Lord (1980) and of Candell and Drasgow (1988).
    """
    everything = np.ones(items, bool)
    sweeps = [sweep(test, everything, everything, adjust)]
    for _ in range(MOST_ROUNDS):
        p = sweeps[-1].p
        anchors = ~(p < PURIFYING_LEVEL)
        anchors[np.argsort(-p)[:FEWEST_ANCHORS]] = True
        if any((anchors == earlier.anchors).all() for earlier in sweeps):
            break
        sweeps.append(sweep(test, everything, anchors, adjust))
    return sweeps[-1]


def adjusted(p: Floats, method: str) -> Floats:
    """Adjust p-values for their number, by Bonferroni, Holm (1979), or Benjamini and Hochberg (1995). NaN stays.

    >>> adjusted(np.array([0.01, np.nan, 0.04, 0.03]), "holm").tolist()
    [0.03, nan, 0.06, 0.06]
    """
    if method == "none":
        return p
    count = int(np.isfinite(p).sum())
    order, ranks = np.argsort(p)[:count], np.arange(1, count + 1)
    if method == "holm":
        rising = np.maximum.accumulate(p[order] * ranks[::-1])
    elif method == "bh":
        rising = np.minimum.accumulate((p[order] * count / ranks)[::-1])[::-1]
    else:
        rising = p[order] * count
    found = p.copy()
    found[order] = np.minimum(rising, 1.0)
    return found


def largest(effects: Floats) -> int:
    """Of several focal groups, the one that differs most from the reference stands for all."""
    return int(np.argmax(np.nan_to_num(np.abs(effects), nan=-1.0)))
