"""The marginal likelihood from tables of probabilities by category and node.

Neighbouring items are bundled: a bundle's table has a row for each combination of their categories, so a person
costs one multiplication for each bundle. `layout` has a row for each item, with the columns named below.

The nodes are taken a tile at a time, so that the bundles' tables stay in the processor's cache whatever the grid.
A tile has twice as many nodes in single precision as in double. A visit is one person in one tile.
"""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import (
    LANES,
    TILE_BYTES,
    add_tile,
    add_to_doubles,
    aligned,
    exp,
    flush_subnormals,
    get_tile,
    load_tile,
    prefetch,
    put_tile,
    spread_like,
    total,
)

COLUMN, FIRST_ROW, CATEGORIES, RADIX, BUNDLE, BUNDLE_ROW, STRIDE = range(7)
RUN = 12
"""Bundles multiplied before a product is scaled up again."""
HEADROOM = 2.0**100
"""What a product is scaled up to. In single precision a run can then lower it by a factor of 1e66."""
SMALL = 1e-100
"""A smaller likelihood is divided by this, and its level counts how often."""
NO_LEVEL = 2**30
FEWEST_VISITS, MOST_VISITS = 4_000, 150_000
"""Of the persons who are taken together. More of them share the work on tables, and fewer stay in the cache."""


class Visits(NamedTuple):
    """Prior times likelihood at a visit's nodes is its tile of `joint`, times its unit, times SMALL to its level."""

    person: Ints
    joint: Floats
    mass: Floats
    """The sum of the tile of `joint`."""
    unit: Floats
    level: Ints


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
    precision: Floats,
    counts: Floats,
    powers: Floats,
    persons: Floats,
    posteriors: Floats,
    matters: Bools,
) -> float:
    """Return the log-likelihood, and use each person's posterior over the nodes. Empty arrays are passed over.

    A person's `rows` of the bundles' tables count up to their entry of `lengths`. `shifts` and `standard_nodes` are a
    `patterns.Tilt`. `near`, `negligible` and `precision` are a `patterns.Focus`.

    A tile `matters` to a person if its share of their posterior is more than `negligible`. Those tiles are added to
    `counts`, and to the means of the rows of `powers`, which follow the log-likelihood in `persons`.
    """
    nodes, size = len(weights), layout[-1, BUNDLE_ROW] + layout[-1, STRIDE] * layout[-1, RADIX]
    width = TILE_BYTES // precision.itemsize
    tiles = -(-nodes // width)
    each = _count(near, 0, len(rows)) // len(rows) + 1 if near.size else tiles
    wanted = max(min(max(8 * size, FEWEST_VISITS // each), MOST_VISITS // each), 1)
    most = len(rows) // (len(rows) // wanted + 1) + 1
    bundled = aligned(size * TILE_BYTES // 8).view(precision.dtype)
    likelihoods, lowest = np.empty(most), np.empty(most, np.int32)
    starts, kept = np.zeros(tiles + 1, np.int64), np.empty(most + 1, np.uint32)
    log_likelihood = 0.0
    for first in range(0, len(rows), most):
        count = min(most, len(rows) - first)
        some = slice(first, first + count)
        room = 1 + (_count(near, first, count) if near.size else tiles * count)
        joint = aligned(int(room) * TILE_BYTES // 8).view(precision.dtype)
        visits = Visits(np.empty(room, np.uint32), joint, np.empty(room), np.empty(room), np.empty(room, np.int32))
        likelihoods[:], lowest[:] = 0.0, NO_LEVEL
        flushed = flush_subnormals(True)
        for tile in range(tiles):
            node, end = tile * width, starts[tile]
            for person in range(count):
                visits.person[np.uint64(end)] = person
                end += near[tile, first + person] if near.size else True
            starts[tile + 1] = end
            if end > starts[tile]:
                here = _part(visits, starts[tile], end)
                _bundle(table, node, layout, bundled)
                _multiply(rows[some], lengths[some], bundled, (weights, shifts[some], standard_nodes, node), here)
                _add_masses(here, likelihoods[:count], lowest)
        log_likelihood += _sum_of_logs(likelihoods[:count], lowest)
        for person in range(len(persons[some])):
            persons[first + person, 0] = np.log(likelihoods[person]) + lowest[person] * np.log(SMALL)
        for person in range(count):
            likelihoods[person] = 1 / likelihoods[person]
        for tile in range(tiles):
            node, here = tile * width, _part(visits, starts[tile], starts[tile + 1])
            found = _to_posteriors(here, likelihoods[:count], lowest, negligible, kept)
            if counts.size and found:
                bundled[:] = 0.0
                _add_counts(rows[some], lengths[some], here, kept[:found], bundled)
                _unbundle(bundled, layout, node, counts)
            if persons.size:
                _add_means(here, kept[:found], powers, node, persons[some])
            if posteriors.size or matters.size:
                for visit in kept[:found]:
                    person = first + here.person[visit]
                    if matters.size:
                        matters[tile, person] = True
                    if posteriors.size:
                        posterior = get_tile(here.joint, visit) * here.unit[visit]
                        add_to_doubles(posteriors, person * nodes + node, nodes - node, posterior)
        flush_subnormals(flushed)
    return log_likelihood


@inlined
def _count(near: Bools, first: int, persons: int) -> int:
    """Count some persons' visits. Loading a kernel that calls `np.count_nonzero` would import SciPy."""
    visits = 0
    for tile in range(len(near)):
        for person in range(np.uint64(first), np.uint64(first + persons)):
            visits += near[tile, person]
    return visits


@kernel
def _part(visits: Visits, start: int, end: int) -> Visits:
    """It is not `inlined`, since it returns arrays."""
    joint = visits.joint[start * TILE_BYTES // visits.joint.itemsize :]
    return Visits(
        visits.person[start:end], joint, visits.mass[start:end], visits.unit[start:end], visits.level[start:end]
    )


@inlined
def _tile_of(array: Floats, row: int, node: int, model: Floats) -> Floats:
    """Return the tile of a row that begins at `node`. It is 0 beyond the last node."""
    return load_tile(array, row * array.shape[-1] + node, array.shape[-1] - node, model)


@inlined
def _fetch_next_tile(array: Floats, row: int, node: int, model: Floats) -> None:
    """A large table has too many rows for the processor to foresee this by itself."""
    width = TILE_BYTES // model.itemsize
    for last in range(LANES - 1, width, LANES):
        prefetch(array, row * array.shape[1] + node + width + last)


@inlined
def _bundle(table: Floats, node: int, layout: Ints, bundled: Floats) -> None:
    """Fill in the bundles' tables for the tile that begins at `node`."""
    for item in range(len(layout)):
        base, stride = layout[item, BUNDLE_ROW], layout[item, STRIDE]
        for category in range(layout[item, RADIX] - 1, -1, -1):
            chance = spread_like(get_tile(bundled, 0), 1.0)
            if category < layout[item, CATEGORIES]:
                chance = _tile_of(table, layout[item, FIRST_ROW] + category, node, bundled)
                _fetch_next_tile(table, layout[item, FIRST_ROW] + category, node, bundled)
            for row in range(base, base + stride):
                put_tile(bundled, row + category * stride, get_tile(bundled, row) * chance if stride > 1 else chance)


@inlined
def _unbundle(bundled: Floats, layout: Ints, node: int, counts: Floats) -> None:
    """Fold the bundles' expected counts in a tile back to items, and add them to `counts`."""
    nodes = counts.shape[1]
    for item in range(len(layout) - 1, -1, -1):
        base, stride = layout[item, BUNDLE_ROW], layout[item, STRIDE]
        for category in range(layout[item, RADIX]):
            chose = spread_like(get_tile(bundled, 0), 0.0)
            for row in range(base, base + stride):
                of_row = get_tile(bundled, row + category * stride)
                chose += of_row
                if category:
                    add_tile(bundled, row, of_row)
            if category < layout[item, CATEGORIES]:
                add_to_doubles(counts, (layout[item, FIRST_ROW] + category) * nodes + node, nodes - node, chose)
                _fetch_next_tile(counts, layout[item, FIRST_ROW] + category, node, bundled)


@inlined
def _multiply(
    rows: Ints, lengths: Ints, bundled: Floats, prior: tuple[Floats, Floats, Floats, int], visits: Visits
) -> None:
    """Find prior times likelihood for the visits to one tile. All take a run in turn, while it is in the cache."""
    weights, shifts, standard_nodes, node = prior
    usual = _tile_of(weights, 0, node, bundled) * HEADROOM
    visits.unit[:], visits.level[:] = 1 / HEADROOM, 0
    if len(standard_nodes):
        for visit in range(len(visits.person)):
            product = usual
            for trait in range(len(standard_nodes)):
                shift = shifts[visits.person[visit], trait]
                product *= exp(shift * (_tile_of(standard_nodes, trait, node, bundled) - shift / 2))
            put_tile(visits.joint, visit, product)
    for done in range(0, max(rows.shape[1], 1), RUN):
        if done:
            _scale_up(visits)
        for visit in range(len(visits.person)):
            person = visits.person[visit]
            product = get_tile(visits.joint, visit) if done or len(standard_nodes) else usual
            for bundle in range(np.uint64(done), np.uint64(min(done + RUN, lengths[person]))):
                product *= get_tile(bundled, rows[person, bundle])
            put_tile(visits.joint, visit, product)
            visits.mass[visit] = total(product)
        _lower_levels(visits)


@inlined
def _least_mass(visits: Visits) -> float:
    """A smaller one has lost its precision, and counts as 0."""
    return 1e-36 if visits.joint.itemsize == 4 else 1e-250


@inlined
def _scale_up(visits: Visits) -> None:
    for visit in range(len(visits.person)):
        scale = min(HEADROOM / visits.mass[visit], 1 / _least_mass(visits)) if visits.mass[visit] else 1.0
        put_tile(visits.joint, visit, get_tile(visits.joint, visit) * scale)
        visits.unit[visit] /= scale


@inlined
def _lower_levels(visits: Visits) -> None:
    """Keep each mass times its unit above SMALL. The loop has no branch, so that it vectorises."""
    lowered = True
    while lowered:
        lowered = False
        for visit in range(len(visits.person)):
            mass, unit, level = visits.mass[visit], visits.unit[visit], visits.level[visit]
            is_lost = (mass < _least_mass(visits)) | (level == NO_LEVEL)
            lowers = (mass * unit < SMALL) & ~is_lost
            visits.mass[visit] = 0.0 if is_lost else mass
            visits.unit[visit] = unit * (1 / SMALL) if lowers else unit
            visits.level[visit] = NO_LEVEL if is_lost else level + lowers
            lowered |= lowers


@inlined
def _weight(levels_down: int) -> float:
    """Two levels down, a tile has less than SMALL of a person's likelihood."""
    return 1.0 if levels_down == 0 else SMALL if levels_down == 1 else 0.0


@inlined
def _visitor(visits: Visits, visit: int, persons: int) -> np.uint64:
    """If everyone visits, the number need not be looked up, and so a loop vectorises."""
    return np.uint64(visit) if len(visits.person) == persons else np.uint64(visits.person[visit])


@inlined
def _add_masses(visits: Visits, likelihoods: Floats, lowest: Ints) -> None:
    """Add to each person's likelihood, which is kept at the `lowest` level of their visits."""
    for visit in range(len(visits.person)):
        person, level = _visitor(visits, visit, len(likelihoods)), visits.level[visit]
        lower = min(level, lowest[person])
        mass = visits.mass[visit] * visits.unit[visit] * _weight(level - lower)
        likelihoods[person], lowest[person] = likelihoods[person] * _weight(lowest[person] - lower) + mass, lower


@inlined
def _sum_of_logs(likelihoods: Floats, levels: Ints) -> float:
    log_likelihood, product, level = 0.0, 1.0, 0
    for person in range(len(likelihoods)):
        if product < 1e-190:
            log_likelihood, product = log_likelihood + np.log(product), 1.0
        product, level = product * likelihoods[person], level + levels[person]
    return log_likelihood + np.log(product) + level * np.log(SMALL)


@inlined
def _to_posteriors(visits: Visits, inverses: Floats, lowest: Ints, negligible: float, kept: Ints) -> int:
    """Change the units to those of the posterior. List in `kept` the visits that matter, and return their number."""
    found = np.uint64(0)
    for visit in range(len(visits.person)):
        person = _visitor(visits, visit, len(inverses))
        visits.unit[visit] *= _weight(visits.level[visit] - lowest[person]) * inverses[person]
    for visit in range(len(visits.person)):
        kept[found] = visit
        found += np.uint64(visits.mass[visit] * visits.unit[visit] > negligible)
    return int(found)


@inlined
def _add_counts(rows: Ints, lengths: Ints, visits: Visits, kept: Ints, bundled: Floats) -> None:
    for done in range(0, rows.shape[1], RUN):
        for place in range(len(kept)):
            visit = kept[place]
            person, posterior = visits.person[visit], get_tile(visits.joint, visit) * visits.unit[visit]
            for bundle in range(np.uint64(done), np.uint64(min(done + RUN, lengths[person]))):
                add_tile(bundled, rows[person, bundle], posterior)


@inlined
def _add_means(visits: Visits, kept: Ints, powers: Floats, node: int, persons: Floats) -> None:
    for power in range(len(powers)):
        at_nodes = _tile_of(powers, power, node, visits.joint)
        for place in range(len(kept)):
            visit = kept[place]
            persons[visits.person[visit], power + 1] += (
                total(get_tile(visits.joint, visit) * at_nodes) * visits.unit[visit]
            )
