"""Tables of graded and nominal items, shaped (items, categories, points), and their gradients.

The number of points is a multiple of LANES.
"""

import numpy as np

from simstudy.arrays import Floats
from simstudy.compiled import kernel
from simstudy.compiled.lanes import LANES, add, aligned, exp, get, load, maximum, spread, store, total


@kernel
def graded_table(logits: Floats, intercepts: Floats, table: Floats) -> None:
    """P(k) = P(k or higher) P(below k + 1) (1 - exp(d_(k+1) - d_k)). Unlike a difference, this keeps its precision."""
    items, categories, points = table.shape
    for item in range(items):
        for point in range(0, points, LANES):
            store(table, item * categories * points + point, spread(1.0))
        for step in range(categories - 1):
            opening = -np.expm1(intercepts[item, step] - intercepts[item, step - 1]) if step else 1.0
            for point in range(0, points, LANES):
                at = (item * categories + step) * points + point
                odds = exp(load(logits, item * points + point) + spread(intercepts[item, step]))
                below = spread(1.0) / (spread(1.0) + odds)
                store(table, at, load(table, at) * below * spread(opening))
                store(table, at + points, odds * below)


@kernel
def graded_gradient(intercepts: Floats, table: Floats, counts: Floats, by_logit: Floats, gradient: Floats) -> None:
    """Add the gradient in the logits to `by_logit`. The last columns of `gradient` get that in the intercepts."""
    items, categories, points = table.shape
    first = gradient.shape[1] - categories + 1
    for item in range(items):
        for step in range(categories - 1):
            in_step = chose = spread(0.0)
            for point in range(0, points, LANES):
                at, below = (item * categories + step) * points + point, spread(0.0)
                for category in range(step + 1):
                    below += load(table, at - category * points)
                residual = (load(counts, at + points) + load(counts, at)) * below - load(counts, at)
                store(by_logit, item * points + point, load(by_logit, item * points + point) + residual)
                in_step += residual
                chose += load(counts, at)
            gradient[item, first + step] = total(in_step)
            if step:
                by_gap = total(chose) / np.expm1(intercepts[item, step - 1] - intercepts[item, step])
                gradient[item, first + step - 1] += by_gap
                gradient[item, first + step] -= by_gap


@kernel
def nominal_table(slopes: Floats, intercepts: Floats, traits: Floats, table: Floats) -> None:
    """The arguments are those of `links.nominal_curves`."""
    items, categories, points = table.shape
    second = traits.size // len(traits)
    for item in range(items):
        row = item * points % second
        for point in range(0, points, LANES):
            first, top, mass = item * categories * points + point, spread(-np.inf), spread(0.0)
            for category in range(categories):
                logit = slopes[0, item, category] * load(traits, row + point) + intercepts[item, category]
                if len(slopes) > 1:
                    logit += slopes[1, item, category] * load(traits, second + row + point)
                store(table, first + category * points, logit)
                top = maximum(logit, top)
            for at in range(first, first + categories * points, points):
                store(table, at, exp(load(table, at) - top))
                mass += load(table, at)
            scale = spread(1.0) / mass
            for at in range(first, first + categories * points, points):
                store(table, at, load(table, at) * scale)


@kernel
def nominal_pullback(
    slopes: Floats, theta: Floats, table: Floats, counts: Floats, gradient: Floats, in_traits: Floats
) -> None:
    """Find the `gradient` in each trait's slopes and then in the intercepts, and add that in `theta` to `in_traits`."""
    traits, (items, categories, points) = len(slopes), table.shape
    sums = aligned((traits + 1) * categories * LANES)
    for item in range(items):
        sums[:] = 0.0
        for point in range(0, points, LANES):
            first, persons = item * categories * points + point, spread(0.0)
            for category in range(categories):
                persons += load(counts, first + category * points)
            for trait in range(traits):
                at = trait * points + point
                in_trait = load(in_traits, at)
                for category in range(categories):
                    residual = load(counts, first + category * points) - persons * load(
                        table, first + category * points
                    )
                    in_trait += residual * slopes[trait, item, category]
                    add(sums, trait * categories + category, residual * load(theta, at))
                    if not trait:
                        add(sums, traits * categories + category, residual)
                store(in_traits, at, in_trait)
        for kind in range(traits + 1):
            for category in range(categories):
                gradient[kind, item, category] = total(get(sums, kind * categories + category))
