"""The marginal likelihood from tables of probabilities by category and node.

Neighbouring items are bundled: a bundle's table has a row for each combination of their categories, so a person
costs one multiplication for each bundle. `layout` has a row for each item, with the columns named below.

The nodes are taken a tile at a time, so that the bundles' tables stay in the processor's cache whatever the grid.
A tile is two vectors, `low` and `high`. The number of nodes is a multiple of LANES, so the last tile may have only
one. Its `high` then repeats its `low`, with no weight.
"""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import LANES, add, aligned, exp, get, load, put, spread, store, total

COLUMN, FIRST_ROW, CATEGORIES, RADIX, BUNDLE, BUNDLE_ROW, STRIDE = range(7)
TILE = 2 * LANES
RUN = 12
"""Bundles multiplied before a product is checked for underflow."""
SMALL = 1e-50
"""A smaller product is divided by this, and its level counts how often."""
NO_LEVEL = 2**30
FEWEST_FLOATS, MOST_FLOATS = 150_000, 2_500_000
"""Of the persons who are taken together. More of them share the work on tables, and fewer stay in the cache."""


@kernel
def visit_persons(
    rows: Ints,
    lengths: Ints,
    layout: Ints,
    table: Floats,
    weights: Floats,
    shifts: Floats,
    standard_nodes: Floats,
    near: Bools,
    negligible: float,
    counts: Floats,
    powers: Floats,
    persons: Floats,
    posteriors: Floats,
    matters: Bools,
) -> float:
    """Return the log-likelihood, and use each person's posterior over the nodes. Empty arrays are passed over.

    A person's `rows` of the bundles' tables count up to their entry of `lengths`. `shifts` and `standard_nodes` are a
    `patterns.Tilt`. `near`, shaped (tiles, persons), has the only tiles in which to look for each person.

    A tile `matters` to a person if its share of their posterior is more than `negligible`. Those tiles are added to
    `counts`, and to the means of the rows of `powers`, which follow the log-likelihood in `persons`.
    """
    nodes, size = len(weights), layout[-1, BUNDLE_ROW] + layout[-1, STRIDE] * layout[-1, RADIX]
    tiles = (nodes + LANES) // TILE
    wanted = max(min(max(size, FEWEST_FLOATS // nodes), MOST_FLOATS // nodes), 1)
    most = len(rows) // (len(rows) // wanted + 1) + 1
    bundled, joint = aligned(size * TILE), aligned(tiles * most * TILE).reshape(tiles, most * TILE)
    masses, levels = np.empty((tiles, most)), np.empty((tiles, most), np.int32)
    likelihoods, lowest, visitors = np.empty(most), np.empty(most, np.int32), np.empty(most + 1, np.uint32)
    log_likelihood = 0.0
    for first in range(0, len(rows), most):
        count = min(most, len(rows) - first)
        some = slice(first, first + count)
        for tile in range(tiles):
            low, high, found = tile * TILE, min(tile * TILE + LANES, nodes - LANES), 0
            for person in range(count):
                masses[tile, person], levels[tile, person], visitors[found] = 0.0, NO_LEVEL, person
                found += near[tile, first + person] if near.size else True
            if found:
                _bundle(table, low, high, layout, bundled)
                prior = weights, shifts[some], standard_nodes, low, high
                _multiply(
                    rows[some], lengths[some], visitors[:found], bundled, prior, joint[tile], masses[tile], levels[tile]
                )
        log_likelihood += _add_tiles(masses, levels, likelihoods[:count], lowest)
        for person in range(len(persons[some])):
            persons[first + person, 0] = np.log(likelihoods[person]) + lowest[person] * np.log(SMALL)
        for tile in range(tiles):
            low, high, found = tile * TILE, min(tile * TILE + LANES, nodes - LANES), 0
            scales = masses[tile]
            for person in range(count):
                visitors[found] = person
                found += masses[tile, person] > negligible * likelihoods[person]
            for person in range(count):
                scales[person] = _weight(levels[tile, person] - lowest[person]) / likelihoods[person]
            if counts.size and found:
                bundled[:] = 0.0
                _add_counts(rows[some], lengths[some], visitors[:found], joint[tile], scales, bundled)
                _unbundle(bundled, layout, low, high, counts)
            if persons.size:
                _add_means(visitors[:found], joint[tile], scales, powers, low, high, persons[some])
            if posteriors.size or matters.size:
                for person in visitors[:found]:
                    if matters.size:
                        matters[tile, first + person] = True
                    if posteriors.size:
                        row, scale = (first + person) * nodes, spread(scales[person])
                        store(posteriors, row + high, get(joint[tile], 2 * person + 1) * scale)
                        store(posteriors, row + low, get(joint[tile], 2 * person) * scale)
    return log_likelihood


@inlined
def _bundle(table: Floats, low: int, high: int, layout: Ints, bundled: Floats) -> None:
    """Fill in the bundles' tables for the tile whose vectors begin at the nodes `low` and `high`."""
    for item in range(len(layout)):
        base, stride = layout[item, BUNDLE_ROW], layout[item, STRIDE]
        for category in range(layout[item, RADIX] - 1, -1, -1):
            in_low = in_high = spread(1.0)
            if category < layout[item, CATEGORIES]:
                source = (layout[item, FIRST_ROW] + category) * table.shape[1]
                in_low, in_high = load(table, source + low), load(table, source + high)
            for row in range(base, base + stride):
                target = 2 * (row + category * stride)
                put(bundled, target, get(bundled, 2 * row) * in_low if stride > 1 else in_low)
                put(bundled, target + 1, get(bundled, 2 * row + 1) * in_high if stride > 1 else in_high)


@inlined
def _unbundle(bundled: Floats, layout: Ints, low: int, high: int, counts: Floats) -> None:
    """Fold the bundles' expected counts in a tile back to items, and add them to `counts`."""
    for item in range(len(layout) - 1, -1, -1):
        base, stride = layout[item, BUNDLE_ROW], layout[item, STRIDE]
        for category in range(layout[item, RADIX]):
            in_low = in_high = spread(0.0)
            for row in range(base, base + stride):
                source = 2 * (row + category * stride)
                of_low, of_high = get(bundled, source), get(bundled, source + 1)
                in_low, in_high = in_low + of_low, in_high + of_high
                if category:
                    add(bundled, 2 * row, of_low)
                    add(bundled, 2 * row + 1, of_high)
            if category < layout[item, CATEGORIES]:
                target = (layout[item, FIRST_ROW] + category) * counts.shape[1]
                store(counts, target + low, load(counts, target + low) + in_low)
                store(counts, target + high, load(counts, target + high) + in_high)


@inlined
def _multiply(
    rows: Ints,
    lengths: Ints,
    visitors: Ints,
    bundled: Floats,
    prior: tuple[Floats, Floats, Floats, int, int],
    joint: Floats,
    masses: Floats,
    levels: Ints,
) -> None:
    """Find each visitor's prior times likelihood in one tile, its sum there and its level."""
    weights, shifts, standard_nodes, low, high = prior
    prior_low, prior_high = load(weights, low), load(weights, high) if high > low else spread(0.0)
    for visit in range(len(visitors)):
        person, in_low, in_high = visitors[visit], prior_low, prior_high
        for trait in range(len(standard_nodes)):
            shift, start = shifts[person, trait], trait * len(weights)
            in_low *= exp(spread(shift) * (load(standard_nodes, start + low) - spread(shift / 2)))
            in_high *= exp(spread(shift) * (load(standard_nodes, start + high) - spread(shift / 2)))
        level, done, length = 0, np.uint64(0), np.uint64(lengths[person])
        while True:
            end = min(done + np.uint64(RUN), length)
            while done < end:
                row = np.int64(rows[person, done])
                in_low, in_high = in_low * get(bundled, 2 * row), in_high * get(bundled, 2 * row + 1)
                done += np.uint64(1)
            mass = total(in_low + in_high)
            while mass < SMALL and level < NO_LEVEL:
                in_low, in_high = in_low * spread(1 / SMALL), in_high * spread(1 / SMALL)
                mass, level = mass * (1 / SMALL), level + 1 if mass > 0 else NO_LEVEL
            if done == length:
                break
        put(joint, 2 * person, in_low)
        put(joint, 2 * person + 1, in_high)
        masses[person], levels[person] = mass, level


@inlined
def _weight(levels_down: int) -> float:
    """Two levels down, a tile has less than SMALL of a person's likelihood."""
    return 1.0 if levels_down == 0 else SMALL if levels_down == 1 else 0.0


@inlined
def _add_tiles(masses: Floats, levels: Ints, likelihoods: Floats, lowest: Ints) -> float:
    """Bring each person's `masses` to their `lowest` level and add them up. Return the log-likelihood."""
    for person in range(len(likelihoods)):
        likelihoods[person], lowest[person] = 0.0, NO_LEVEL
    for tile in range(len(masses)):
        for person in range(len(likelihoods)):
            lowest[person] = min(lowest[person], levels[tile, person])
    for tile in range(len(masses)):
        for person in range(len(likelihoods)):
            masses[tile, person] *= _weight(levels[tile, person] - lowest[person])
            likelihoods[person] += masses[tile, person]
    log_likelihood, product, level = 0.0, 1.0, 0
    for person in range(len(likelihoods)):
        if product < 1e-240:
            log_likelihood, product = log_likelihood + np.log(product), 1.0
        product, level = product * likelihoods[person], level + lowest[person]
    return log_likelihood + np.log(product) + level * np.log(SMALL)


@inlined
def _add_counts(rows: Ints, lengths: Ints, visitors: Ints, joint: Floats, scales: Floats, bundled: Floats) -> None:
    for visit in range(len(visitors)):
        person = visitors[visit]
        scale = spread(scales[person])
        in_low, in_high = get(joint, 2 * person) * scale, get(joint, 2 * person + 1) * scale
        for bundle in range(np.uint64(lengths[person])):
            row = np.int64(rows[person, bundle])
            add(bundled, 2 * row, in_low)
            add(bundled, 2 * row + 1, in_high)


@inlined
def _add_means(
    visitors: Ints, joint: Floats, scales: Floats, powers: Floats, low: int, high: int, persons: Floats
) -> None:
    for power in range(len(powers)):
        at_low, at_high = load(powers, power * powers.shape[1] + low), load(powers, power * powers.shape[1] + high)
        for visit in range(len(visitors)):
            person = visitors[visit]
            mean = total(get(joint, 2 * person) * at_low + get(joint, 2 * person + 1) * at_high)
            persons[person, power + 1] += mean * scales[person]
