"""The marginal likelihood from tables of probabilities by category and node.

Neighbouring items are bundled: a bundle's table has a row for each combination of their categories, so a person
costs one multiplication for each bundle. `layout` has a row for each item, with the columns named below.
The number of nodes is a multiple of LANES.
"""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import kernel
from simstudy.compiled.lanes import LANES, any_above, exp, load, spread, store, total

COLUMN, FIRST_ROW, CATEGORIES, RADIX, BUNDLE, BUNDLE_ROW, STRIDE = range(7)
RUN = 12
"""Bundles multiplied before rescaling against underflow."""
NEGLIGIBLE = 1e-12


@kernel
def bundle_tables(table: Floats, layout: Ints, bundled: Floats) -> None:
    nodes = table.shape[1]
    for item in range(layout.shape[0]):
        base, stride = layout[item, BUNDLE_ROW] * nodes, layout[item, STRIDE]
        for category in range(layout[item, RADIX] - 1, -1, -1):
            source = (layout[item, FIRST_ROW] + category) * nodes
            for node in range(0, nodes, LANES):
                factor = load(table, source + node) if category < layout[item, CATEGORIES] else spread(1.0)
                target = base + category * stride * nodes + node
                if stride == 1:
                    store(bundled, target, factor)
                else:
                    for row in range(stride):
                        store(bundled, target + row * nodes, load(bundled, base + row * nodes + node) * factor)


@kernel
def unbundle_counts(bundled: Floats, layout: Ints, counts: Floats) -> None:
    """Fold the bundles' expected counts back to items, leaving `bundled` zero for the next pass."""
    nodes = counts.shape[1]
    for item in range(layout.shape[0] - 1, -1, -1):
        base, stride = layout[item, BUNDLE_ROW] * nodes, layout[item, STRIDE]
        for category in range(layout[item, RADIX]):
            for node in range(0, nodes, LANES):
                count = spread(0.0)
                for row in range(stride):
                    kept = base + row * nodes + node
                    source = kept + category * stride * nodes
                    part = load(bundled, source)
                    count += part
                    if stride == 1 or category:
                        store(bundled, source, spread(0.0))
                    if stride > 1 and category:
                        store(bundled, kept, load(bundled, kept) + part)
                if category < layout[item, CATEGORIES]:
                    store(counts, (layout[item, FIRST_ROW] + category) * nodes + node, count)


@kernel
def visit_persons(
    rows: Ints,
    lengths: Ints,
    bundled: Floats,
    weights: Floats,
    shifts: Floats,
    standard_nodes: Floats,
    posteriors: Floats,
    counts: Floats,
    powers: Floats,
    persons: Floats,
) -> float:
    """Return the log-likelihood, and use each person's posterior over the nodes.

    A person has the first `lengths` of their `rows` of the bundled table.
    Their posterior is added to `counts` unless that is empty. Unless `persons` is empty, it gets each person's
    log-likelihood followed by the posterior mean of each row of `powers`. `posteriors` has one row to work in, or a
    row for each person, which is left proportional to their posterior. Unless `shifts` is empty, it and the
    `standard_nodes` are a `patterns.Tilt`.
    """
    nodes = len(weights)
    log_likelihood, product = 0.0, 1.0
    for person in range(rows.shape[0]):
        scale, at = 1.0, person * nodes if len(posteriors) > 1 else 0
        bundles = lengths[person]
        if shifts.size:
            for node in range(0, nodes, LANES):
                exponent = spread(0.0)
                for trait in range(shifts.shape[1]):
                    shift = shifts[person, trait]
                    exponent += spread(shift) * (load(standard_nodes, trait * nodes + node) - spread(shift / 2))
                store(posteriors, at + node, load(weights, node) * exp(exponent))
        for first in range(0, max(bundles, 1), RUN):
            mass = spread(0.0)
            for node in range(0, nodes, LANES):
                value = load(posteriors, at + node) * spread(scale) if first or shifts.size else load(weights, node)
                for bundle in range(first, min(first + RUN, bundles)):
                    value *= load(bundled, rows[person, np.uint64(bundle)] * nodes + node)
                store(posteriors, at + node, value)
                mass += value
            likelihood = total(mass)
            scale = 1.0 / likelihood
            if likelihood < 1e-150 or product < 1e-150:
                log_likelihood += np.log(product)
                product = 1.0
            product *= likelihood
            if persons.size:
                persons[person, 0] += np.log(likelihood)
        if counts.size:
            for node in range(0, nodes, LANES):
                value = load(posteriors, at + node) * spread(scale)
                if any_above(value, spread(NEGLIGIBLE)):
                    for bundle in range(bundles):
                        target = rows[person, np.uint64(bundle)] * nodes + node
                        store(counts, target, load(counts, target) + value)
        if persons.size:
            for power in range(powers.shape[0]):
                mass = spread(0.0)
                for node in range(0, nodes, LANES):
                    mass += load(posteriors, at + node) * load(powers, power * nodes + node)
                persons[person, power + 1] = total(mass) * scale
    return log_likelihood + np.log(product)
