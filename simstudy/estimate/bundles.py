"""Which neighbouring items share a table. Larger bundles save work on persons, and add work on tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import Bools, Ints
from simstudy.estimate.table_kernels import BUNDLE, BUNDLE_ROW, CATEGORIES, FIRST_ROW, RADIX, STRIDE

MOST_ROWS = (1, 4, 9, 16, 27, 36, 64, 81, 128, 256)
"""Of one bundle, in each of the ways that are compared."""
CACHED_ROWS = 4000
"""Of all bundles. With more, a tile of their tables outgrows a processor's second cache."""
SAMPLED_RESPONSES = 1009


@dataclass(frozen=True, eq=False)
class Bundles:
    layout: Ints
    """A row for each item, with the columns that `table_kernels` names."""
    count: int
    size: int
    """The rows of all bundles' tables."""

    @cached_property
    def places(self) -> Ints:
        """For each row of the stacked table: its bundle's row before any response, and how far it moves that.

        A missing response is one more category, after the others.
        """
        layout, categories = self.layout, self.layout[:, CATEGORIES]
        unanswered = categories * (layout[:, RADIX] > categories)
        to_blank = np.bincount(layout[:, BUNDLE], unanswered * layout[:, STRIDE]).astype(int)
        blank = layout[:, BUNDLE_ROW] + to_blank[layout[:, BUNDLE]]
        item = np.repeat(np.arange(len(layout)), categories)
        category = np.arange(len(item)) - layout[item, FIRST_ROW]
        return np.column_stack([blank[item], (category - unanswered[item]) * layout[item, STRIDE]]).astype(np.int32)


def ways_to_bundle(columns: Ints, categories: Ints, incomplete: Bools) -> list[Bundles]:
    """The arguments describe the items in the order of the stacked table."""
    radices, ways = categories + incomplete, []
    items = np.column_stack([columns, np.cumsum(categories) - categories, categories, radices])
    for places, size in dict.fromkeys(_fill(radices.tolist(), limit) for limit in MOST_ROWS):
        ways.append(Bundles(np.hstack([items, np.array(places)]), places[-1][0] + 1, size))
    return ways


def cheapest_bundles(ways: list[Bundles], chosen: Ints, persons: int) -> Bundles:
    """`chosen` lists the responses as `Patterns` does. A person visits the bundles in which they answered."""
    visits = [float(persons * way.count) for way in ways]
    if 2 <= len(chosen) < persons * len(ways[0].layout) / 2:
        sample = np.linspace(1, len(chosen) - 1, SAMPLED_RESPONSES).astype(int)
        before, after = chosen[sample - 1], chosen[sample]
        visits = [len(chosen) * float(np.mean(way.places[before, 0] != way.places[after, 0])) for way in ways]
    costs = [
        (count + 3 * way.size) * (2 - min(CACHED_ROWS / way.size, 1)) for way, count in zip(ways, visits, strict=True)
    ]
    return ways[costs.index(min(costs))]


def _fill(radices: list[int], limit: int) -> tuple[tuple[tuple[int, int, int], ...], int]:
    """Return each item's bundle, that bundle's first row and the item's stride, then the number of rows."""
    places = []
    bundle, start, stride = 0, 0, 1
    for radix in radices:
        if stride > 1 and stride * radix > limit:
            bundle, start, stride = bundle + 1, start + stride, 1
        places.append((bundle, start, stride))
        stride *= radix
    return tuple(places), start + stride
