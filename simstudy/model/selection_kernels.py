"""Probabilities of patterns of selected options, with the item's latent effect gamma integrated out.

With F_o = exp(a_o theta + d_o), a pattern with h keyed and f other options selected has probability
prod(F_o) M_(h-f), where M_s = E[g^s / Z(g)], g = exp(a_star gamma) and Z(g) = sum_s e_s g^s. The sums e_s over all
permitted patterns come from elementary symmetric polynomials, so the cost is polynomial in the options.

`layout` has a row for each item: the number of keyed options, the fewest and the most that may be selected, then
the options with the keyed ones first. `patterns` is shaped (items, categories, 1 + groups): h - f counted from its
lowest value, then the pattern's row in the product table of each group of GROUP options. Without
those rows it gives M alone.
Work arrays hold vectors over LANES points, in the regions that `_regions` returns.
"""

from typing import Any

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import LANES, add, aligned, exp, get, load, put, spread, store, total

KEYED, FEWEST, MOST, ORDER = range(4)
GROUP = 4
GROUP_ROWS = 2**GROUP
MOST_GAMMAS = 161


@inlined
def _regions(options: int) -> tuple[int, int, int, int, int, int]:
    """Return where the polynomials, e, M, the product tables and 1 / Z start, and the end. F starts at 0."""
    side = options + 2
    sums = options + side * side
    products = sums + 2 * side
    inverses = products + (options + GROUP - 1) // GROUP * GROUP_ROWS
    return options, sums, sums + side, products, inverses, inverses + MOST_GAMMAS


def sums_row(options: int) -> int:
    """Return where e lies among the rows of the product tables. With it, a pattern gives P(h - f) = e M."""
    return -2 * (options + 2)


@kernel
def _gamma_rule(a_star: float, options: int, rule: Floats) -> int:
    """Fill rows of (gamma, weight, g^0, g^1, ...) on a grid that resolves gamma's posterior. Return how many."""
    spacing = 1.15 / np.sqrt(1 + a_star * a_star * options / 3.5)
    half = min(int(5.6 / spacing), MOST_GAMMAS // 2) if a_star else 0
    # Along an even grid, both exponentials follow from the last node's by multiplication.
    spacing, mass = 5.6 / (half + 0.5), 0.0
    weight, rise, fall = 1.0, np.exp(spacing * spacing * (half - 0.5)), np.exp(-spacing * spacing)
    growth, ratio = np.exp(-a_star * spacing * half), np.exp(a_star * spacing)
    for node in range(2 * half + 1):
        rule[node, 0], rule[node, 1], power = (node - half) * spacing, weight, 1.0
        mass += weight
        for score in range(options + 1):
            rule[node, np.uint64(2 + score)] = power
            power *= growth
        weight, rise, growth = weight * rise, rise * fall, growth * ratio
    for node in range(2 * half + 1):
        rule[node, 1] /= mass
    return 2 * half + 1


@inlined
def _prepare(
    values: Floats, layout: Ints, item: int, theta: Floats, point: int, rule: Floats, gammas: int, work: Floats
) -> None:
    options, keyed = layout.shape[1] - ORDER, layout[item, KEYED]
    polynomials, sums, means, _, inverses, _ = _regions(options)
    side, others = options + 2, options - keyed
    for option in range(options):
        put(
            work,
            option,
            exp(spread(values[item, option]) * load(theta, point) + spread(values[item, options + option])),
        )
    # Row n holds the polynomial of the first n keyed options; row keyed + 1 + n that of the first n others.
    for row in range(side):
        at, degree = polynomials + row * side, row if row <= keyed else row - keyed - 1
        put(work, at, spread(1.0))
        put(work, at + degree + 1, spread(0.0))
        if degree:
            factor = get(work, layout[item, ORDER + (row - 1 if row <= keyed else row - 2)])
            for power in range(1, degree + 1):
                put(work, at + power, get(work, at - side + power) + factor * get(work, at - side + power - 1))
    for score in range(2 * side):
        put(work, sums + score, spread(0.0))
    for hits in range(keyed + 1):
        of_hits = get(work, polynomials + keyed * side + hits)
        for false in range(max(layout[item, FEWEST] - hits, 0), min(layout[item, MOST] - hits, others) + 1):
            add(work, sums + hits - false + others, of_hits * get(work, polynomials + (side - 1) * side + false))
    for node in range(gammas):
        normaliser = spread(0.0)
        for score in range(options + 1):
            normaliser += spread(rule[node, np.uint64(2 + score)]) * get(work, sums + score)
        put(work, inverses + node, spread(1.0) / normaliser)
    for score in range(options + 1):
        mean = spread(0.0)
        for node in range(gammas):
            mean += spread(rule[node, 1] * rule[node, np.uint64(2 + score)]) * get(work, inverses + node)
        put(work, means + score, mean)


@inlined
def _multiply_out(options: int, work: Floats) -> None:
    products = _regions(options)[3]
    for option in range(options):
        at, size = products + option // GROUP * GROUP_ROWS, 1 << option % GROUP
        put(work, at, spread(1.0))
        for row in range(size):
            put(work, at + size + row, get(work, at + row) * get(work, option))


@kernel
def pattern_table(values: Floats, layout: Ints, patterns: Ints, theta: Floats, table: Floats) -> None:
    options, points = layout.shape[1] - ORDER, len(theta)
    _, _, means, products, _, end = _regions(options)
    work, rule = aligned(end * LANES), np.empty((MOST_GAMMAS, options + 3))
    for item in range(len(values)):
        gammas = _gamma_rule(values[item, 2 * options] if values.shape[1] > 2 * options else 0.0, options, rule)
        for point in range(0, points, LANES):
            _prepare(values, layout, item, theta, point, rule, gammas, work)
            if patterns.shape[2] > 1:
                _multiply_out(options, work)
            for category in range(patterns.shape[1]):
                probability = get(work, means + patterns[item, category, 0])
                for group in range(1, patterns.shape[2]):
                    probability *= get(work, products + patterns[item, category, group])
                store(table, (item * patterns.shape[1] + category) * points + point, probability)


@kernel
def pattern_gradient(
    values: Floats, layout: Ints, patterns: Ints, theta: Floats, counts: Floats, gradient: Floats
) -> None:
    """Find the gradient of sum(counts * log(table)), by running `pattern_table` backwards."""
    options, points = layout.shape[1] - ORDER, len(theta)
    polynomials, sums, means, products, inverses, end = _regions(options)
    side = options + 2
    work, back, rule = aligned(end * LANES), aligned(end * LANES), np.empty((MOST_GAMMAS, options + 3))
    totals, has_products = aligned((2 * options + 1) * LANES), patterns.shape[2] > 1
    for item in range(len(values)):
        keyed = layout[item, KEYED]
        others = options - keyed
        gammas = _gamma_rule(values[item, 2 * options] if values.shape[1] > 2 * options else 0.0, options, rule)
        for row in range(2 * options + 1):
            put(totals, row, spread(0.0))
        for point in range(0, points, LANES):
            _prepare(values, layout, item, theta, point, rule, gammas, work)
            for row in range(inverses if has_products else products):
                put(back, row, spread(0.0))
            for category in range(patterns.shape[1]):
                count = load(counts, (item * patterns.shape[1] + category) * points + point)
                add(back, means + patterns[item, category, 0], count)
                for group in range(1, patterns.shape[2]):
                    add(back, products + patterns[item, category, group], count)
            for option in range(options - 1 if has_products else -1, -1, -1):
                at, size = products + option // GROUP * GROUP_ROWS, 1 << option % GROUP
                selected = spread(0.0)
                for row in range(size):
                    selected += get(back, at + size + row)
                    add(back, at + row, get(back, at + size + row))
                put(back, option, selected)
            for score in range(options + 1):
                put(back, means + score, get(back, means + score) / get(work, means + score))
                # M and the gradient in e are not needed here, so their places hold the terms times their scores.
                put(work, means + score, get(work, sums + score) * score)
                put(back, sums + score, get(back, means + score) * score)
            for node in range(gammas):
                mass = observed = expected = spread(0.0)
                for score in range(options + 1):
                    power = spread(rule[node, np.uint64(2 + score)])
                    mass += power * get(back, means + score)
                    observed += power * get(back, sums + score)
                    expected += power * get(work, means + score)
                weight = spread(rule[node, 1]) * get(work, inverses + node)
                mass *= get(work, inverses + node)
                add(totals, 2 * options, spread(rule[node, 0]) * weight * (observed - mass * expected))
                put(back, inverses + node, weight * mass)
            for score in range(options + 1):
                by_sum = spread(0.0)
                for node in range(gammas):
                    by_sum -= spread(rule[node, np.uint64(2 + score)]) * get(back, inverses + node)
                put(back, sums + score, by_sum)
            of_hits, of_false = polynomials + keyed * side, polynomials + (side - 1) * side
            for hits in range(keyed + 1):
                for false in range(max(layout[item, FEWEST] - hits, 0), min(layout[item, MOST] - hits, others) + 1):
                    by_sum = get(back, sums + hits - false + others)
                    add(back, of_hits + hits, by_sum * get(work, of_false + false))
                    add(back, of_false + false, by_sum * get(work, of_hits + hits))
            for row in range(side - 1, 0, -1):
                at, degree = polynomials + row * side, row if row <= keyed else row - keyed - 1
                if degree:
                    option = layout[item, ORDER + (row - 1 if row <= keyed else row - 2)]
                    by_logit = get(back, option)
                    for power in range(1, degree + 1):
                        by_term = get(back, at + power) * get(work, option)
                        by_logit += by_term * get(work, at - side + power - 1)
                        add(back, at - side + power, get(back, at + power))
                        add(back, at - side + power - 1, by_term)
                    add(totals, option, by_logit * load(theta, point))
                    add(totals, options + option, by_logit)
        for column in range(values.shape[1]):
            gradient[item, column] = total(get(totals, column))


@inlined
def _some_selected(values: Floats, item: int, theta: Floats, point: int, odds: Floats) -> Any:
    """Fill in each F, and return prod(1 + F) - 1, the weight of all patterns but the empty one."""
    options, weight = values.shape[1] // 2, spread(0.0)
    for option in range(options):
        put(odds, option, exp(load(theta, point) * values[item, option] + values[item, options + option]))
        weight += get(odds, option) * (weight + 1.0)
    return weight


@kernel
def independent_table(values: Floats, layout: Ints, theta: Floats, table: Floats) -> None:
    """Find M = 1 / Z without dependence, if any number of options may be selected. Z is then a product."""
    odds = aligned(values.shape[1] * LANES)
    for item in range(len(values)):
        for point in range(0, len(theta), LANES):
            weight = _some_selected(values, item, theta, point, odds) + (1 - layout[item, FEWEST])
            store(table, item * len(theta) + point, 1.0 / weight)


@kernel
def independent_gradient(values: Floats, layout: Ints, theta: Floats, counts: Floats, gradient: Floats) -> None:
    """Find the gradient of sum(counts * log(table)) for `independent_table`."""
    options = values.shape[1] // 2
    odds, totals = aligned(options * LANES), aligned(2 * options * LANES)
    for item in range(len(values)):
        for row in range(2 * options):
            put(totals, row, spread(0.0))
        for point in range(0, len(theta), LANES):
            weight = _some_selected(values, item, theta, point, odds)
            count = load(counts, item * len(theta) + point) * ((weight + 1.0) / (weight + (1 - layout[item, FEWEST])))
            for option in range(options):
                selecting = count * get(odds, option) / (get(odds, option) + 1.0)
                add(totals, option, selecting * load(theta, point))
                add(totals, options + option, selecting)
        for column in range(2 * options):
            gradient[item, column] = -total(get(totals, column))
