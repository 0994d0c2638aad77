"""Likelihoods of items that are functions of utilities, at each person's own trait values.

`layout` has a row for each item, with the columns named below. `terms` has a row of eight lanes for each utility's
slope, then for each one's intercept, then for each outcome's offset; a threshold d is held as exp(-d).
`categories` has each outcome's category. `scores` has a row for each outcome: each utility's score, or the order of
choosing. `back` holds a vector for each utility and then each offset, and other work arrays hold vectors too.
All floats that become vectors have one precision, which is single where speed matters.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import (
    LANES,
    add,
    aligned,
    any_above,
    any_equal,
    exp,
    fold,
    get,
    get_column,
    get_one,
    get_row,
    lane_count,
    maximum,
    put,
    split_powers,
    spread,
    spread_like,
    total,
    where_equal,
)

LINK, FIRST, UTILITIES, FIRST_OUTCOME, OUTCOMES, HAS_OFFSETS, HAS_RANKS = range(7)
SOFTMAX, SEQUENTIAL, CUMULATIVE = range(3)
SMALLEST = 1e-30
"""A probability that single precision can still divide by."""
LARGEST_LOGIT = 60.0
"""Whose exponential is safe in single precision."""
MOST_RANKS = 4
HEADROOM = 20.0
"""How far a point's log weight may rise above the reference before the sums are rescaled."""


class Tables(NamedTuple):
    layout: Ints
    traits: Ints
    """Of each utility."""
    categories: Floats
    scores: Floats
    ranks: Ints
    """The scores as whole numbers, where they are ranks or orders."""
    shifts: Ints
    """The intercepts and offsets that depend on the values, as positions in `back`."""


@inlined
def _four(first: int, last: int) -> tuple[int, int, int, int]:
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@inlined
def _ranking(tables: Tables, item: int, size: int, seen: Any, work: Floats, back: Floats) -> Any:
    """A softmax whose scores s are ranks from 0, of three or four utilities u that `_are_close`.

    An outcome's weight is the product of exp(u_k - u_last)^s_k, so a tetrad's 24 outcomes need three exponentials.
    A utility's gradient is its mean score in the chosen outcomes less that in all outcomes.
    """
    layout, ranks, scores = tables.layout, tables.ranks, tables.scores
    first, outcome, count = layout[item, FIRST], layout[item, FIRST_OUTCOME], layout[item, OUTCOMES]
    zero, last, weights = spread_like(back, 0.0), get(back, first + size - 1), 3 * MOST_RANKS
    for k in range(size - 1):
        base = exp(get(back, first + k) - last)
        for rank, power in enumerate((zero + 1.0, base, base * base, base * base * base)):
            put(work, k * MOST_RANKS + rank, power)
    everything = u = v = w = zero
    for r in range(np.uint64(outcome), np.uint64(outcome + count)):
        weight = get(work, ranks[r, 0]) * get(work, MOST_RANKS + ranks[r, 1])
        if size == MOST_RANKS:
            weight *= get(work, 2 * MOST_RANKS + ranks[r, 2])
            w += weight * scores[r, 2]
        everything, u, v = everything + weight, u + weight * scores[r, 0], v + weight * scores[r, 1]
        put(work, weights + np.int64(r) - outcome, weight)
    per_other = -1.0 / everything
    chosen = a = b = c = zero
    for r in range(np.uint64(outcome), np.uint64(outcome + count)):
        weight = where_equal(seen, tables.categories[r], get(work, weights + np.int64(r) - outcome), 0.0)
        chosen, a, b = chosen + weight, a + weight * scores[r, 0], b + weight * scores[r, 1]
        if size == MOST_RANKS:
            c += weight * scores[r, 2]
    per_chosen = 1.0 / chosen
    u, v, w = a * per_chosen + u * per_other, b * per_chosen + v * per_other, c * per_chosen + w * per_other
    put(back, first, u)
    put(back, first + 1, v)
    put(back, first + 2, w)
    put(back, first + size - 1, zero - u - v - w)  # A triplet's w is 0.
    return chosen * (0.0 - per_other)


@inlined
def _are_close(back: Floats, first: int, size: int) -> bool:
    """Whether no weight of `_ranking` can overflow."""
    reach = spread_like(back, 0.0)
    for k in range(first, first + size - 1):
        lead = get(back, k) - get(back, first + size - 1)
        reach += maximum(lead, 0.0 - lead)
    return not any_above(reach, LARGEST_LOGIT / (size - 1))


@inlined
def _softmax(tables: Tables, terms: Floats, item: int, size: int, seen: Any, work: Floats, back: Floats) -> Any:
    """Like the other links: turn the item's utilities in `back` into their gradients, and return the probability."""
    layout, utilities, scores = tables.layout, len(tables.traits), tables.scores
    first, outcome, count = layout[item, FIRST], layout[item, FIRST_OUTCOME], layout[item, OUTCOMES]
    zero = top = spread_like(terms, 0.0)
    # Four utilities at a time stay in registers. Scores of 0 fill the last four.
    for k in range(0, size, 4):
        a, b, c, d = _four(first + k, first + size - 1)
        u, v, w, x, top = get(back, a), get(back, b), get(back, c), get(back, d), zero - math.inf
        for r in range(count):
            at = (outcome + r) * scores.shape[1] + k
            logit = get(work, r) if k else get_row(terms, 2 * utilities + outcome + r)
            logit += get_one(scores, at) * u + get_one(scores, at + 1) * v
            logit += get_one(scores, at + 2) * w + get_one(scores, at + 3) * x
            put(work, r, logit)
            top = maximum(logit, top)
    everything = chosen = zero
    for r in range(count):
        weight = exp(get(work, r) - top)
        put(work, r, weight)
        everything += weight
        chosen = where_equal(seen, get_one(tables.categories, outcome + r), chosen + weight, chosen)
    per_other = -1.0 / everything
    per_chosen = 1.0 / chosen + per_other
    for k in range(0, size, 4):
        u = v = w = x = zero
        for r in range(count):
            at = (outcome + r) * scores.shape[1] + k
            residual = get(work, r) * where_equal(seen, get_one(tables.categories, outcome + r), per_chosen, per_other)
            u, v = u + residual * get_one(scores, at), v + residual * get_one(scores, at + 1)
            w, x = w + residual * get_one(scores, at + 2), x + residual * get_one(scores, at + 3)
            if layout[item, HAS_OFFSETS]:
                put(back, utilities + outcome + r, residual)
        a, b, c, d = _four(first + k, first + size - 1)
        put(back, d, x)
        put(back, c, w)
        put(back, b, v)
        put(back, a, u)
    return chosen * (0.0 - per_other)


@inlined
def _sequential(tables: Tables, item: int, size: int, seen: Any, work: Floats, back: Floats) -> Any:
    first, outcome = tables.layout[item, FIRST], tables.layout[item, FIRST_OUTCOME]
    top, depth, zero = get(back, first), 0.0 - get(back, first), spread_like(back, 0.0)
    for k in range(first + 1, first + size):
        top, depth = maximum(get(back, k), top), maximum(0.0 - get(back, k), depth)
    for k in range(size):
        # Centred on the middle of their range, the appeals make the most of the exponential's.
        put(work, k, exp(get(back, first + k) - 0.5 * (top - depth)))
        put(back, first + k, zero)
    chosen = zero
    for r in range(np.uint64(outcome), np.uint64(outcome + tables.layout[item, OUTCOMES])):
        if any_equal(seen, tables.categories[r]):
            remaining, probability = get(work, tables.ranks[r, size - 1]), zero + 1.0
            for stage in range(size - 2, -1, -1):
                appeal = get(work, tables.ranks[r, stage])
                remaining += appeal
                put(work, size + stage, 1.0 / remaining)
                probability *= appeal * get(work, size + stage)
            probability = where_equal(seen, tables.categories[r], maximum(probability, SMALLEST), 0.0)
            exposure = zero
            for stage in range(size):
                k = tables.ranks[r, stage]
                if stage < size - 1:
                    exposure += get(work, size + stage)
                add(back, first + k, probability * (1.0 * (stage < size - 1) - get(work, k) * exposure))
            chosen += probability
    inverse = 1.0 / chosen
    for k in range(first, first + size):
        put(back, k, get(back, k) * inverse)
    return chosen


@inlined
def _odds(back: Floats, first: int, size: int) -> Any:
    utility = get(back, first)
    for k in range(first + 1, first + size):
        utility += get(back, k)
    return exp(utility)


@inlined
def _cumulative(tables: Tables, terms: Floats, item: int, size: int, seen: Any, back: Floats) -> Any:
    """P = odds / (odds + below) - odds / (odds + above), for the thresholds on each side of the category."""
    layout, utilities = tables.layout, len(tables.traits)
    first, at, last = layout[item, FIRST], utilities + layout[item, FIRST_OUTCOME], layout[item, OUTCOMES] - 1
    odds = _odds(back, first, size)
    below = above = spread_like(terms, 0.0)
    for r in range(last):
        below = where_equal(seen, r + 1, get_row(terms, utilities + at + r), below)
        above = where_equal(seen, r, get_row(terms, utilities + at + r), above)
    per_below, per_above = 1.0 / (odds + below), 1.0 / (odds + above)
    missed, passed = below * per_below, where_equal(seen, last, 0.0, odds * per_above)
    narrowness = where_equal(seen, last, 0.0, below / (above - below))
    for r in range(last):
        by_above = where_equal(seen, r, 0.0 - passed - narrowness, 0.0)
        put(back, at + r, where_equal(seen, r + 1, missed + narrowness, by_above))
    for k in range(first, first + size):
        put(back, k, missed - passed)
    return odds * per_below * where_equal(seen, last, 1.0, (above - below) * per_above)


@inlined
def _asymptotes(tables: Tables, terms: Floats, item: int, size: int, seen: Any, back: Floats) -> Any:
    layout, utilities = tables.layout, len(tables.traits)
    first, at, has_ceiling = layout[item, FIRST], utilities + layout[item, FIRST_OUTCOME], layout[item, OUTCOMES] > 2
    odds, threshold, floor = (
        _odds(back, first, size),
        get_row(terms, utilities + at),
        get_row(terms, utilities + at + 1),
    )
    ceiling = get_row(terms, utilities + at + 2) if has_ceiling else spread_like(terms, 1.0)
    known, unknown = odds / (odds + threshold), threshold / (odds + threshold)
    probability = (
        where_equal(seen, 1, floor, 1.0 - floor) * unknown + where_equal(seen, 1, ceiling, 1.0 - ceiling) * known
    )
    per_right = where_equal(seen, 1, 1.0, -1.0) / maximum(probability, SMALLEST)
    by_utility = per_right * (ceiling - floor) * known * unknown
    put(back, at, by_utility)
    put(back, at + 1, per_right * unknown)
    if has_ceiling:
        put(back, at + 2, per_right * known)
    for k in range(first, first + size):
        put(back, k, by_utility)
    return probability


@kernel
def _likelihood(tables: Tables, terms: Floats, answers: Floats, theta: Floats, work: Floats, back: Floats) -> None:
    """Put the likelihood in `work` as m 2^k, and its logarithm's gradient in `back`.

    `answers` has a row for each item, with the response for each row of lanes.
    """
    layout, utilities = tables.layout, len(tables.traits)
    likelihood, twos = spread_like(terms, 1.0), spread_like(terms, 0.0)
    for item in range(np.uint64(len(layout))):
        seen, first, size = get_column(answers, item), layout[item, FIRST], layout[item, UTILITIES]
        if any_above(seen, MISSING):
            for k in range(first, first + size):
                put(
                    back, k, get_row(terms, k) * get(theta, tables.traits[np.uint64(k)]) + get_row(terms, utilities + k)
                )
            # With a constant size, the compiler unrolls the loops over the utilities.
            if layout[item, HAS_RANKS] and size == 3 and _are_close(back, first, 3):
                probability = _ranking(tables, item, 3, seen, work, back)
            elif layout[item, HAS_RANKS] and size == 4 and _are_close(back, first, 4):
                probability = _ranking(tables, item, 4, seen, work, back)
            elif layout[item, LINK] == SOFTMAX:
                probability = _softmax(tables, terms, item, size, seen, work, back)
            elif layout[item, LINK] == SEQUENTIAL:
                probability = _sequential(tables, item, size, seen, work, back)
            elif layout[item, LINK] == CUMULATIVE:
                probability = _cumulative(tables, terms, item, size, seen, back)
            else:
                probability = _asymptotes(tables, terms, item, size, seen, back)
            likelihood, more = split_powers(
                likelihood * where_equal(seen, MISSING, 1.0, maximum(probability, SMALLEST))
            )
            twos += more
        if any_equal(seen, MISSING):
            for k in range(first, first + size):
                put(back, k, where_equal(seen, MISSING, 0.0, get(back, k)))
            at = utilities + layout[item, FIRST_OUTCOME]
            for k in range(at, at + layout[item, OUTCOMES] * layout[item, HAS_OFFSETS]):
                put(back, k, where_equal(seen, MISSING, 0.0, get(back, k)))
    put(work, 0, likelihood)
    put(work, 1, twos)


@kernel
def _vectors(count: int, like: Floats) -> Floats:
    memory = aligned(count * lane_count(like) * like.itemsize // 8)
    memory[:] = 0.0
    return memory.view(like.dtype)


@kernel
def _work_arrays(tables: Tables, terms: Floats, dimensions: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Return those that `_likelihood` takes."""
    answers = np.empty((len(tables.layout), lane_count(terms) // LANES), terms.dtype)
    work = _vectors(len(tables.scores.T) * 3 + tables.layout[:, OUTCOMES].max(), terms)
    return answers, _vectors(dimensions, terms), work, _vectors(len(terms), terms)


@kernel
def integrate_persons(
    responses: Responses,
    tables: Tables,
    terms: Floats,
    precision: Floats,
    centres: Floats,
    factors: Floats,
    points: Floats,
    first_block: int,
    results: Floats,
) -> None:
    """Do what `PointTerms.integrate` describes. The terms are the slopes and then the `shifts`."""
    dimensions, traits, vectors = centres.shape[1], tables.traits, points.shape[1]
    answers, theta, work, back = _work_arrays(tables, terms, dimensions)
    precision_theta, sums, zero = (
        _vectors(dimensions, terms),
        aligned(results.shape[1] * LANES),
        spread_like(terms, 0.0),
    )
    moments = 1 + len(traits) + len(tables.shifts)
    for person in range(len(responses)):
        for item in range(len(answers)):
            for row in range(lane_count(terms) // LANES):
                answers[item, row] = responses[person, item]
        for row in range(results.shape[1]):
            put(sums, row, spread(0.0))
        reference = 0.0
        for vector in range(vectors):
            z = (((person + first_block) % len(points)) * vectors + vector) * dimensions
            for row in range(dimensions):
                at = person * dimensions + row
                value = get_one(centres, at)
                for column in range(row, dimensions):
                    value += get_one(factors, at * dimensions + column) * get(points, z + column)
                put(theta, row, value)
            squares = zero
            for row in range(dimensions):
                of_row = zero
                for column in range(dimensions):
                    of_row += get_one(precision, row * dimensions + column) * get(theta, column)
                put(precision_theta, row, of_row)
                squares += get(points, z + row) * get(points, z + row) - of_row * get(theta, row)
            _likelihood(tables, terms, answers, theta, work, back)
            exponent = 0.5 * squares + get(work, 1) * math.log(2)
            if vector == 0 or any_above(exponent, reference + HEADROOM):
                put(work, 1, exponent)
                highest = work[lane_count(terms) : 2 * lane_count(terms)].max()
                for row in range(results.shape[1] if vector else 0):
                    put(sums, row, get(sums, row) * math.exp(reference - highest))
                reference = highest
            weight = get(work, 0) * exp(exponent - reference)
            add(sums, 0, fold(weight))
            at = moments + 2 * dimensions
            for row in range(dimensions):
                weighted, of_row = weight * get(theta, row), weight * get(precision_theta, row)
                add(sums, moments + row, fold(weighted))
                add(sums, moments + dimensions + row, fold(weighted * get(theta, row)))
                put(theta, row, weighted)
                for column in range(row + 1, dimensions):
                    add(sums, at, fold(of_row * get(precision_theta, column)))
                    at += 1
            for k in range(len(traits)):
                add(sums, 1 + k, fold(get(back, k) * get(theta, traits[k])))
            for k in range(len(tables.shifts)):
                add(sums, 1 + len(traits) + k, fold(weight * get(back, tables.shifts[k])))
        mass = total(get(sums, 0))
        results[person, 0], per_mass = np.log(mass) + reference, 1 / mass
        for row in range(1, results.shape[1]):
            results[person, row] = total(get(sums, row)) * per_mass


@kernel
def differentiate_persons(
    responses: Responses,
    tables: Tables,
    terms: Floats,
    thetas: Floats,
    likelihoods: Floats,
    by_theta: Floats,
    by_term: Floats,
) -> None:
    """Do what `PointTerms.differentiate` describes, with a person in each row of lanes.

    `likelihoods` gets m and then k of each m 2^k. `by_term` starts at zero, and is summed over persons.
    """
    dimensions, traits, rows = len(thetas), tables.traits, lane_count(terms) // LANES
    answers, theta, work, back = _work_arrays(tables, terms, dimensions)
    gradient, vectors = _vectors(dimensions, terms), thetas.shape[1] // rows
    for vector in range(vectors):
        for row in range(rows):
            person = vector * rows + row
            for item in range(len(answers)):
                answers[item, row] = responses[np.uint64(person), item] if person < len(responses) else MISSING
        for trait in range(dimensions):
            put(theta, trait, get(thetas, trait * vectors + vector))
            put(gradient, trait, spread_like(terms, 0.0))
        _likelihood(tables, terms, answers, theta, work, back)
        put(likelihoods, vector, get(work, 0))
        put(likelihoods, vectors + vector, get(work, 1))
        for k in range(len(traits)):
            add(by_term, k, fold(get(back, k) * get(theta, traits[k])))
            add(gradient, traits[k], get(back, k) * get_row(terms, k))
        for k in range(len(tables.shifts)):
            add(by_term, len(traits) + k, fold(get(back, tables.shifts[k])))
        for trait in range(dimensions):
            put(by_theta, trait * vectors + vector, get(gradient, trait))
