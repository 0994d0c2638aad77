"""The tables of pairs of ordered variables under a bivariate normal distribution.

`edges` has each variable's thresholds between two far ends, and `below` the normal distribution function there. An
angle is the arcsine of a correlation. `rule` has rows of nodes in [0, 1], of their weights, and of weights that pick
the node at 1.
"""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import LANES, exp, load, spread, total


@inlined
def _tabulate(
    edges: Floats, below: Floats, one: int, other: int, angle: float, rule: Floats, corners: Floats, cells: Floats
) -> None:
    """Fill `cells` with the probabilities and then with their slopes in the angle, by Sheppard's integral."""
    count, nodes = edges.shape[1] - 1, rule.shape[1]
    for row in range(count + 1):
        for column in range(count + 1):
            corners[0, row, column], corners[1, row, column] = below[one, row] * below[other, column], 0.0
    for node in range(0, nodes, LANES):
        at, sine = load(rule, node) * spread(angle), spread(1.0)
        for power in range(21, 1, -2):  # Taylor's series, since Numba's sine does not vectorise.
            sine = spread(1.0) - sine * at * at * spread(1 / (power * (power - 1)))
        sine = sine * at
        secant_squared = spread(1.0) / (spread(1.0) - sine * sine)
        for row in range(1, count):
            for column in range(1, count):
                h, k = edges[one, row], edges[other, column]
                density = exp((spread(h * k) * sine - spread((h * h + k * k) / 2)) * secant_squared)
                corners[0, row, column] += total(density * load(rule, nodes + node)) * angle / (2 * np.pi)
                corners[1, row, column] += total(density * load(rule, 2 * nodes + node)) / (2 * np.pi)
    for row in range(count):
        for column in range(count):
            for kind in range(2):
                upper = corners[kind, row + 1, column + 1] - corners[kind, row, column + 1]
                cells[kind, row, column] = upper - (corners[kind, row + 1, column] - corners[kind, row, column])
            cells[0, row, column] = max(cells[0, row, column], 1e-12)


@kernel
def fit_angles(
    edges: Floats, below: Floats, first: Ints, second: Ints, rule: Floats, angles: Floats, tables: Floats, steps: int
) -> Floats:
    """Move the `angles` by up to so many `steps` of Fisher scoring on the `tables` of counts.

    Return the probabilities and their slopes before the last step, shaped (pairs, 2, levels, levels).
    """
    count = tables.shape[1]
    corners, cells = np.empty((2, count + 1, count + 1)), np.empty((len(first), 2, count, count))
    for pair in range(len(first)):
        for _ in range(max(steps, 1)):
            _tabulate(edges, below, first[pair], second[pair], angles[pair], rule, corners, cells[pair])
            persons = score = information = 0.0
            for row in range(count):
                for column in range(count):
                    ratio = cells[pair, 1, row, column] / cells[pair, 0, row, column]
                    persons += tables[pair, row, column]
                    score += tables[pair, row, column] * ratio
                    information += cells[pair, 1, row, column] * ratio
            step = min(max(score / (persons * information), -0.4), 0.4) if steps else 0.0
            angles[pair] = min(max(angles[pair] + step, -1.5), 1.5)
            if not abs(step) > 1e-7:
                break
    return cells


@kernel
def look_up(tables: Floats, first: Ints, second: Ints, levels: Ints, found: Floats) -> None:
    """Find each person's entry in each pair's table. `levels` is (variables, persons), and `found` (pairs, persons)."""
    width = np.uint32(tables.shape[1])
    for pair in range(len(first)):
        table, rows, columns, entries = tables[pair].ravel(), levels[first[pair]], levels[second[pair]], found[pair]
        for person in range(len(entries)):
            entries[person] = table[np.uint32(rows[person]) * width + np.uint32(columns[person])]


@kernel
def add_pair_curvature(loadings: Floats, slopes: Floats, slots: Ints, informed: Floats, half: Floats) -> None:
    """For each `informed` pair, add the product of its correlation's slopes in one variable's and the other's slots.

    A correlation is the inner product of two rows of `loadings`. Their `slopes` are (variables, columns, traits).
    """
    variables, columns, traits = slopes.shape
    mine, theirs = np.empty(columns), np.empty(columns)
    for one in range(variables):
        for other in range(one):
            if informed[one, other]:
                for column in range(columns):
                    in_mine = in_theirs = 0.0
                    for trait in range(traits):
                        in_mine += slopes[one, column, trait] * loadings[other, trait]
                        in_theirs += slopes[other, column, trait] * loadings[one, trait]
                    mine[column], theirs[column] = in_mine, in_theirs
                for column in range(columns):
                    if mine[column]:
                        for its_column in range(columns):
                            half[slots[one, column], slots[other, its_column]] += mine[column] * theirs[its_column]


@kernel
def add_by_slots(
    by_variable: Floats, slots: Ints, of_items: Floats, item_slopes: Floats, owners: Ints, gradients: Floats
) -> None:
    """Add each variable's rows to those of its `slots`, and likewise each row `of_items`, times its slopes."""
    for column in range(slots.shape[1]):
        for variable in range(len(slots)):
            target, source = gradients[slots[variable, column]], by_variable[variable, column]
            for case in range(len(target)):
                target[case] += source[case]
        for moment in range(len(of_items)):
            target, source, slope = (
                gradients[slots[owners[moment], column]],
                of_items[moment],
                item_slopes[moment, column],
            )
            for case in range(len(target)):
                target[case] += slope * source[case]
