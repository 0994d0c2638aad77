"""Tables that mix two components by a weight at each point.

The components are given once for each run of points, which `edges` delimits.
"""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import kernel


@kernel
def mix(components: Floats, weights: Floats, edges: Ints, table: Floats) -> None:
    """`components` is shaped (2, items, categories, runs), and `weights` (2, items, points)."""
    for item in range(table.shape[0]):
        for category in range(table.shape[1]):
            for run in range(len(edges) - 1):
                first, second = components[0, item, category, run], components[1, item, category, run]
                for point in range(np.uint64(edges[run]), np.uint64(edges[run + 1])):
                    table[item, category, point] = first * weights[0, item, point] + second * weights[1, item, point]


@kernel
def unmix(
    components: Floats, weights: Floats, edges: Ints, ratios: Floats, in_components: Floats, by_logit: Floats
) -> None:
    """Share counts, given as `ratios` to the table, between the components.

    Also find the gradient in the logit of the second component's weight, from zeros in `by_logit`.
    """
    for item in range(ratios.shape[0]):
        for category in range(ratios.shape[1]):
            for run in range(len(edges) - 1):
                first, second = components[0, item, category, run], components[1, item, category, run]
                in_first = in_second = 0.0
                for point in range(np.uint64(edges[run]), np.uint64(edges[run + 1])):
                    ratio = ratios[item, category, point]
                    in_first += ratio * weights[0, item, point]
                    in_second += ratio * weights[1, item, point]
                    by_logit[item, point] += ratio * (second - first)
                in_components[0, item, category, run] = in_first * first
                in_components[1, item, category, run] = in_second * second
        for point in range(ratios.shape[2]):
            by_logit[item, point] *= weights[0, item, point] * weights[1, item, point]
