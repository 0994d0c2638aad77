"""Probabilities of patterns of selected options, with the item's latent effect gamma integrated out.

With F_o = exp(a_o theta + d_o), a pattern with h keyed and f other options selected has probability
prod(F_o) M_(h-f), where M_s = E[g^s / Z(g)], g = exp(a_star gamma) and Z(g) = sum_s e_s g^s. The sums e_s over all
permitted patterns come from elementary symmetric polynomials, so the cost is polynomial in the options.

`layout` has a row for each item: the number of keyed options, the fewest and the most that may be selected, then
the options with the keyed ones first. `patterns` is shaped (items, categories, 1 + groups): h - f counted from its
lowest value, then the pattern's row in the product table of each group of GROUP options. Without
those rows it gives M alone.

The last axis of `values`, `theta`, the table, its counts and the gradient has LANES entries, which are computed side
by side. They are either a sampler's chains, or points that share their values. All but the gradient have one precision.
Work arrays hold vectors, in the regions that `_regions` returns.
"""

from typing import Any

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import (
    LANES,
    add,
    aligned,
    exp,
    flush_subnormals,
    fold,
    get,
    get_row,
    lane_count,
    put,
    spread,
    spread_like,
    total,
)

KEYED, FEWEST, MOST, ORDER = range(4)
GAMMA, WEIGHT, POWERS = range(3)
GROUP = 4
GROUP_ROWS = 2**GROUP
MOST_GAMMAS = 161
GAMMA_REACH = 5.6
WIDEST_IN_SINGLE = 1e25
"""An item whose span is below this neither overflows nor loses a term that counts in single precision."""


@inlined
def _regions(options: int) -> tuple[int, int, int, int, int, int]:
    """Return where the polynomials, e, M, the product tables and 1 / Z start, and the end. F starts at 0."""
    side = options + 2
    sums = options + side * side
    products = sums + 2 * side
    inverses = products + (options + GROUP - 1) // GROUP * GROUP_ROWS
    return options, sums, sums + side, products, inverses, inverses + 2 * MOST_GAMMAS


def sums_row(options: int) -> int:
    """Return where e lies among the rows of the product tables. With it, a pattern gives P(h - f) = e M."""
    return -2 * (options + 2)


@kernel
def _vectors(count: int, like: Floats) -> Floats:
    return aligned(count * lane_count(like) * like.itemsize // 8).view(like.dtype)


@inlined
def _span(largest: Any, largest_inverse: Any) -> float:
    """Measure the range of numbers that an item needs, from bounds on Z and on 1 / Z."""
    return total(fold(largest + largest_inverse + largest * largest_inverse * 1e-5))


@kernel
def _gamma_rule(values: Floats, item: int, options: int, exact: Floats, rule: Floats) -> int:
    """Fill rows of (gamma, weight, g^0, g^1, ...) on a grid that resolves gamma's posterior. Return how many.

    A row's powers are divided by the largest, which cancels in M. A lane that needs fewer rows has weights of 0.
    `exact` is as large as `rule`, in double precision.
    """
    a_stars, halves, spacings, inside = len(exact) - 1, len(exact) - 2, len(exact) - 3, len(exact) - 4
    width, most = POWERS + options + 1, 0
    for lane in range(LANES):
        a_star = np.float64(values[item, 2 * options, lane]) if values.shape[1] > 2 * options else 0.0
        spacing = 1.15 / np.sqrt(1 + a_star * a_star * options / 3.5)
        half = min(int(GAMMA_REACH / spacing), MOST_GAMMAS // 2) if a_star > 0 else 0
        exact[a_stars, lane], exact[halves, lane], exact[spacings, lane] = a_star, half, GAMMA_REACH / (half + 0.5)
        most = max(most, half)
    mass = spread(0.0)
    for step in range(most + 1):
        for lane in range(LANES):
            exact[inside, lane] = step <= exact[halves, lane]
        gamma, below, above = get(exact, inside) * get(exact, spacings) * step, most - step, most + step
        weight, power = get(exact, inside) * exp(-0.5 * gamma * gamma), spread(1.0)
        mass += weight * (2 if step else 1)
        for node, sign in ((below, -1.0), (above, 1.0)):
            put(exact, node * width + GAMMA, sign * gamma)
            put(exact, node * width + WEIGHT, weight)
        fall = exp(-1.0 * get(exact, a_stars) * gamma)
        for score in range(options + 1):
            put(exact, below * width + POWERS + score, power)
            put(exact, above * width + POWERS + options - score, power)
            power *= fall
    scale = 1.0 / mass
    for node in range(2 * most + 1):
        put(exact, node * width + WEIGHT, get(exact, node * width + WEIGHT) * scale)
    for at in range((2 * most + 1) * width * LANES):
        rule.flat[at] = exact.flat[at]
    return 2 * most + 1


@kernel
def _room_for_rule(options: int, like: Floats) -> tuple[Floats, Floats]:
    rows = MOST_GAMMAS * (POWERS + options + 1) + 4
    return aligned(rows * LANES).reshape(rows, LANES), np.empty((rows, LANES), like.dtype)


@inlined
def _find_odds(values: Floats, item: int, options: int, trait: Any, work: Floats) -> None:
    for option in range(options):
        slope = item * values.shape[1] + option
        put(work, option, exp(get_row(values, slope) * trait + get_row(values, slope + options)))


@inlined
def _prepare(layout: Ints, item: int, rule: Floats, gammas: int, work: Floats) -> float:
    """Go from F to M, and return the span."""
    options, keyed = layout.shape[1] - ORDER, layout[item, KEYED]
    polynomials, sums, means, _, inverses, _ = _regions(options)
    side, others, width, zero = options + 2, options - keyed, POWERS + options + 1, spread_like(work, 0.0)
    # Row n holds the polynomial of the first n keyed options; row keyed + 1 + n that of the first n others.
    for row in range(side):
        at, degree = polynomials + row * side, row if row <= keyed else row - keyed - 1
        put(work, at, spread_like(work, 1.0))
        put(work, at + degree + 1, zero)
        if degree:
            factor = get(work, layout[item, ORDER + (row - 1 if row <= keyed else row - 2)])
            for power in range(1, degree + 1):
                put(work, at + power, get(work, at - side + power) + factor * get(work, at - side + power - 1))
    for score in range(options + 1):
        put(work, sums + score, zero)
    for hits in range(keyed + 1):
        of_hits = get(work, polynomials + keyed * side + hits)
        for false in range(max(layout[item, FEWEST] - hits, 0), min(layout[item, MOST] - hits, others) + 1):
            add(work, sums + hits - false + others, of_hits * get(work, polynomials + (side - 1) * side + false))
    normalisers = reciprocals = zero
    for node in range(gammas):
        normaliser = zero
        for score in range(options + 1):
            normaliser += get_row(rule, node * width + POWERS + score) * get(work, sums + score)
        inverse = 1.0 / normaliser
        put(work, inverses + 2 * node, inverse)
        put(work, inverses + 2 * node + 1, inverse * get_row(rule, node * width + WEIGHT))
        normalisers, reciprocals = normalisers + normaliser, reciprocals + inverse
    for score in range(options + 1):
        mean = zero
        for node in range(gammas):
            mean += get_row(rule, node * width + POWERS + score) * get(work, inverses + 2 * node + 1)
        put(work, means + score, mean)
    return _span(normalisers, reciprocals)


@inlined
def _multiply_out(options: int, work: Floats) -> None:
    products = _regions(options)[3]
    for option in range(options):
        at, size = products + option // GROUP * GROUP_ROWS, 1 << option % GROUP
        put(work, at, spread_like(work, 1.0))
        for row in range(size):
            put(work, at + size + row, get(work, at + row) * get(work, option))


@kernel
def pattern_table(values: Floats, layout: Ints, patterns: Ints, theta: Floats, table: Floats, spans: Floats) -> None:
    """Each item's span is added to `spans`."""
    options, tiles = layout.shape[1] - ORDER, theta.size // lane_count(theta)
    _, _, means, products, _, end = _regions(options)
    work, (exact, rule) = _vectors(end, theta), _room_for_rule(options, theta)
    flushed = flush_subnormals(True)
    for item in range(len(values)):
        gammas = _gamma_rule(values, item, options, exact, rule)
        for tile in range(tiles):
            _find_odds(values, item, options, get(theta, tile), work)
            spans[item] += _prepare(layout, item, rule, gammas, work)
            if patterns.shape[2] > 1:
                _multiply_out(options, work)
            for category in range(patterns.shape[1]):
                probability = get(work, means + patterns[item, category, 0])
                for group in range(1, patterns.shape[2]):
                    probability *= get(work, products + patterns[item, category, group])
                put(table, (item * patterns.shape[1] + category) * tiles + tile, probability)
    flush_subnormals(flushed)


@kernel
def pattern_gradient(
    values: Floats, layout: Ints, patterns: Ints, theta: Floats, counts: Floats, gradient: Floats
) -> None:
    """Find the gradient of sum(counts * log(table)), by running `pattern_table` backwards."""
    options, tiles = layout.shape[1] - ORDER, theta.size // lane_count(theta)
    polynomials, sums, means, products, inverses, end = _regions(options)
    side, width, zero = options + 2, POWERS + options + 1, spread_like(theta, 0.0)
    work, back, (exact, rule) = _vectors(end, theta), _vectors(end, theta), _room_for_rule(options, theta)
    totals, has_products = _vectors(2 * options + 1, theta), patterns.shape[2] > 1
    flushed = flush_subnormals(True)
    for item in range(len(values)):
        keyed = layout[item, KEYED]
        others, gammas = options - keyed, _gamma_rule(values, item, options, exact, rule)
        for row in range(2 * options + 1):
            put(totals, row, zero)
        for tile in range(tiles):
            _find_odds(values, item, options, get(theta, tile), work)
            _prepare(layout, item, rule, gammas, work)
            for row in range(means, inverses if has_products else products):
                put(back, row, zero)
            for category in range(patterns.shape[1]):
                count = get(counts, (item * patterns.shape[1] + category) * tiles + tile)
                add(back, means + patterns[item, category, 0], count)
                for group in range(1, patterns.shape[2]):
                    add(back, products + patterns[item, category, group], count)
            for option in range(options - 1, -1, -1):
                at, size = products + option // GROUP * GROUP_ROWS, 1 << option % GROUP
                selected = zero
                for row in range(size if has_products else 0):
                    selected += get(back, at + size + row)
                    add(back, at + row, get(back, at + size + row))
                put(back, option, selected)
            for score in range(options + 1):
                put(back, means + score, get(back, means + score) / get(work, means + score))
                # M and the gradient in e are not needed here, so their places hold the terms times their scores.
                put(work, means + score, get(work, sums + score) * score)
                put(back, sums + score, get(back, means + score) * score)
            for node in range(gammas):
                mass = observed = expected = zero
                for score in range(options + 1):
                    power = get_row(rule, node * width + POWERS + score)
                    mass += power * get(back, means + score)
                    observed += power * get(back, sums + score)
                    expected += power * get(work, means + score)
                weight = get(work, inverses + 2 * node + 1)
                mass *= get(work, inverses + 2 * node)
                add(totals, 2 * options, get_row(rule, node * width + GAMMA) * weight * (observed - mass * expected))
                put(back, inverses + node, weight * mass)
            for score in range(options + 1):
                by_sum = zero
                for node in range(gammas):
                    by_sum -= get_row(rule, node * width + POWERS + score) * get(back, inverses + node)
                put(back, sums + score, by_sum)
            # One row of `back` serves all polynomials of the keyed options in turn, and one those of the others.
            of_hits, of_false = polynomials + keyed * side, polynomials + (side - 1) * side
            by_hits, by_false = polynomials, polynomials + keyed + 1
            for row in range(side):
                put(back, polynomials + row, zero)
            for hits in range(keyed + 1):
                for false in range(max(layout[item, FEWEST] - hits, 0), min(layout[item, MOST] - hits, others) + 1):
                    by_sum = get(back, sums + hits - false + others)
                    add(back, by_hits + hits, by_sum * get(work, of_false + false))
                    add(back, by_false + false, by_sum * get(work, of_hits + hits))
            for row in range(side - 1, 0, -1):
                at, degree = (by_hits, row) if row <= keyed else (by_false, row - keyed - 1)
                if degree:
                    option = layout[item, ORDER + (row - 1 if row <= keyed else row - 2)]
                    by_logit = get(back, option)
                    for power in range(1, degree + 1):
                        by_term = get(back, at + power) * get(work, option)
                        by_logit += by_term * get(work, polynomials + (row - 1) * side + power - 1)
                        add(back, at + power - 1, by_term)
                    add(totals, option, by_logit * get(theta, tile))
                    add(totals, options + option, by_logit)
        for column in range(values.shape[1]):
            put(gradient, item * values.shape[1] + column, fold(get(totals, column)))
    flush_subnormals(flushed)


@inlined
def _some_selected(values: Floats, item: int, trait: Any, odds: Floats) -> Any:
    """Fill in each F, and return prod(1 + F) - 1, the weight of all patterns but the empty one."""
    options, weight = values.shape[1] // 2, spread_like(odds, 0.0)
    _find_odds(values, item, options, trait, odds)
    for option in range(options):
        weight += get(odds, option) * (weight + 1.0)
    return weight


@kernel
def independent_table(
    values: Floats, layout: Ints, patterns: Ints, theta: Floats, table: Floats, spans: Floats
) -> None:
    """As `pattern_table`, for M = 1 / Z without dependence. If any number may be selected, Z is a product."""
    odds, tiles = _vectors(values.shape[1], theta), theta.size // lane_count(theta)
    for item in range(len(values)):
        for tile in range(tiles):
            weight = _some_selected(values, item, get(theta, tile), odds) + (1 - layout[item, FEWEST])
            put(table, item * tiles + tile, 1.0 / weight)
            spans[item] += _span(weight, get(table, item * tiles + tile))


@kernel
def independent_gradient(
    values: Floats, layout: Ints, patterns: Ints, theta: Floats, counts: Floats, gradient: Floats
) -> None:
    """As `pattern_gradient`, for `independent_table`."""
    options, tiles = values.shape[1] // 2, theta.size // lane_count(theta)
    odds, totals = _vectors(options, theta), _vectors(2 * options, theta)
    for item in range(len(values)):
        for row in range(2 * options):
            put(totals, row, spread_like(theta, 0.0))
        for tile in range(tiles):
            weight = _some_selected(values, item, get(theta, tile), odds)
            count = get(counts, item * tiles + tile) * ((weight + 1.0) / (weight + (1 - layout[item, FEWEST])))
            for option in range(options):
                selecting = count * get(odds, option) / (get(odds, option) + 1.0)
                add(totals, option, selecting * get(theta, tile))
                add(totals, options + option, selecting)
        for column in range(2 * options):
            put(gradient, item * 2 * options + column, -1.0 * fold(get(totals, column)))
