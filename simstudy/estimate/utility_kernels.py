"""Likelihoods of items that are functions of utilities, at each person's own trait values.

`layout` has a row for each item, with the columns named below. `terms` holds a vector of lanes for each utility's
slope, then for each one's intercept, then for the exponential of each outcome's offset, or for an asymptote as it is.
`outcomes` has a row for each outcome: its category, then for each utility the level of its score, or the order of
choosing. `scores` has a row for each item with the score at each level, rising.
Work arrays hold vectors of lanes.
"""

import numpy as np

from simstudy.arrays import Floats, Ints, Responses
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import LANES, add, aligned, exp, get, put, spread, total

LINK, FIRST, UTILITIES, FIRST_OUTCOME, OUTCOMES, LEVELS, HAS_OFFSETS = range(7)
SOFTMAX, SEQUENTIAL, CUMULATIVE = range(3)
RUN = 8
"""Items multiplied before rescaling against underflow."""


@inlined
def _softmax(
    layout: Ints,
    outcomes: Ints,
    scores: Floats,
    terms: Floats,
    offsets: int,
    item: int,
    seen: int,
    work: Floats,
    back: Floats,
) -> None:
    """Like the other links: turn the utilities, from work[1], into their gradients, and the probability in work[0]."""
    size, levels, first, count = (
        layout[item, UTILITIES],
        layout[item, LEVELS],
        layout[item, FIRST_OUTCOME],
        layout[item, OUTCOMES],
    )
    powers = size + 1
    weights = powers + size * levels
    for k in range(size):
        utility = get(work, 1 + k)
        base, power, previous = exp(utility), spread(1.0), 0.0
        for level in range(levels):
            score = scores[item, level]
            if score == previous + 1:
                power *= base
            elif score != previous:
                power = exp(spread(score) * utility)
            previous = score
            put(work, powers + k * levels + level, power)
    everything = chosen = spread(0.0)
    for r in range(count):
        weight = get(terms, offsets + first + r)
        for k in range(size):
            weight *= get(work, powers + k * levels + outcomes[np.uint64(first + r), 1 + k])
        put(work, weights + r, weight)
        everything += weight
        chosen += weight * spread(1.0 if outcomes[np.uint64(first + r), 0] == seen else 0.0)
    inverse = spread(1.0) / (everything * chosen)
    put(work, 0, chosen * chosen * inverse)
    per_chosen, per_everything = everything * inverse, chosen * inverse
    for r in range(count):
        share = per_chosen * spread(1.0 if outcomes[np.uint64(first + r), 0] == seen else 0.0) - per_everything
        put(work, weights + r, get(work, weights + r) * share)
        if layout[item, HAS_OFFSETS]:
            put(back, offsets + first + r, get(work, weights + r))
    for k in range(size):
        gradient = spread(0.0)
        for r in range(count):
            gradient += get(work, weights + r) * spread(scores[item, np.uint64(outcomes[np.uint64(first + r), 1 + k])])
        put(work, 1 + k, gradient)


@inlined
def _sequential(layout: Ints, outcomes: Ints, item: int, seen: int, work: Floats) -> None:
    size, first = layout[item, UTILITIES], layout[item, FIRST_OUTCOME]
    appeals, inverses = size + 1, 2 * size + 1
    for k in range(size):
        put(work, appeals + k, exp(get(work, 1 + k)))
        put(work, 1 + k, spread(0.0))
    chosen = spread(0.0)
    for r in range(first, first + layout[item, OUTCOMES]):
        if outcomes[r, 0] == seen:
            remaining, probability = get(work, appeals + outcomes[r, size]), spread(1.0)
            for stage in range(size - 2, -1, -1):
                appeal = get(work, appeals + outcomes[r, 1 + stage])
                remaining += appeal
                put(work, inverses + stage, spread(1.0) / remaining)
                probability *= appeal * get(work, inverses + stage)
            exposure = spread(0.0)
            for stage in range(size):
                k = outcomes[r, 1 + stage]
                if stage < size - 1:
                    exposure += get(work, inverses + stage)
                add(work, 1 + k, probability * (spread(1.0 * (stage < size - 1)) - get(work, appeals + k) * exposure))
            chosen += probability
    put(work, 0, chosen)
    inverse = spread(1.0) / chosen
    for k in range(size):
        put(work, 1 + k, get(work, 1 + k) * inverse)


@inlined
def _cumulative(layout: Ints, terms: Floats, offsets: int, item: int, seen: int, work: Floats, back: Floats) -> None:
    at, last = offsets + layout[item, FIRST_OUTCOME], layout[item, OUTCOMES] - 1
    utility, one = spread(0.0), spread(1.0)
    for k in range(layout[item, UTILITIES]):
        utility += get(work, 1 + k)
    odds = exp(utility)
    missed = one / (one + odds * get(terms, at + seen - 1)) if seen else spread(0.0)
    reached = odds * get(terms, at + seen - 1) * missed if seen else one
    stopped = one / (one + odds * get(terms, at + seen)) if seen < last else one
    ratio = get(terms, at + seen) / get(terms, at + seen - 1) if 0 < seen < last else spread(0.0)
    put(work, 0, reached * stopped * (one - ratio))
    for r in range(last):
        put(back, at + r, spread(0.0))
    if seen:
        put(back, at + seen - 1, missed + ratio / (one - ratio))
    if seen < last:
        put(back, at + seen, stopped - one - ratio / (one - ratio))
    for k in range(layout[item, UTILITIES]):
        put(work, 1 + k, missed + stopped - one)


@inlined
def _asymptotes(layout: Ints, terms: Floats, offsets: int, item: int, seen: int, work: Floats, back: Floats) -> None:
    at, has_ceiling = offsets + layout[item, FIRST_OUTCOME], layout[item, OUTCOMES] > 2
    utility, one = spread(0.0), spread(1.0)
    for k in range(layout[item, UTILITIES]):
        utility += get(work, 1 + k)
    odds = exp(utility) * get(terms, at)
    unknown = one / (one + odds)
    known = odds * unknown
    floor, ceiling = get(terms, at + 1), get(terms, at + 2) if has_ceiling else one
    probability = floor * unknown + ceiling * known if seen else (one - floor) * unknown + (one - ceiling) * known
    per_right = spread(1.0 if seen else -1.0) / probability
    by_utility = per_right * (ceiling - floor) * known * unknown
    put(work, 0, probability)
    put(back, at, by_utility)
    put(back, at + 1, per_right * unknown)
    if has_ceiling:
        put(back, at + 2, per_right * known)
    for k in range(layout[item, UTILITIES]):
        put(work, 1 + k, by_utility)


@kernel
def _person(
    responses: Responses,
    person: int,
    layout: Ints,
    traits: Ints,
    outcomes: Ints,
    scores: Floats,
    terms: Floats,
    theta: Floats,
    work: Floats,
    back: Floats,
) -> float:
    """Put the likelihood in work[0], over a common factor whose logarithm is returned.

    `back` gets the gradient in each intercept and offset.
    """
    utilities, likelihood, log_factor = len(traits), spread(1.0), 0.0
    for item in range(len(layout)):
        seen, first, size = responses[person, item], layout[item, FIRST], layout[item, UTILITIES]
        if seen < 0:
            for k in range(first, first + size):
                put(back, utilities + k, spread(0.0))
            for r in range(layout[item, OUTCOMES]):
                put(back, 2 * utilities + layout[item, FIRST_OUTCOME] + r, spread(0.0))
        else:
            for k in range(size):
                at = first + k
                put(work, 1 + k, get(terms, at) * get(theta, traits[np.uint64(at)]) + get(terms, utilities + at))
            if layout[item, LINK] == SOFTMAX:
                _softmax(layout, outcomes, scores, terms, 2 * utilities, item, seen, work, back)
            elif layout[item, LINK] == SEQUENTIAL:
                _sequential(layout, outcomes, item, seen, work)
            elif layout[item, LINK] == CUMULATIVE:
                _cumulative(layout, terms, 2 * utilities, item, seen, work, back)
            else:
                _asymptotes(layout, terms, 2 * utilities, item, seen, work, back)
            likelihood *= get(work, 0)
            for k in range(size):
                put(back, utilities + first + k, get(work, 1 + k))
        if item % RUN == RUN - 1 and total(likelihood) < 1e-60:
            log_factor += np.log(total(likelihood))
            likelihood = likelihood / spread(total(likelihood))
    put(work, 0, likelihood)
    return log_factor


@kernel
def _work_for(layout: Ints) -> Floats:
    return aligned(LANES * (layout[:, UTILITIES] * (layout[:, LEVELS] + 3) + layout[:, OUTCOMES] + 1).max())


@kernel
def integrate_persons(
    responses: Responses,
    layout: Ints,
    traits: Ints,
    outcomes: Ints,
    scores: Floats,
    terms: Floats,
    active: int,
    precision: Floats,
    centres: Floats,
    factors: Floats,
    points: Floats,
    first_block: int,
    results: Floats,
) -> None:
    """Sum over each person's points, centre + factor z, weighting by the prior over the density of z.

    `points` is shaped (blocks, vectors, traits, lanes). A row of `results` gets the log of the sum, then the
    posterior means of the first `active` terms' gradients, of the traits, and of their products, row by row.
    """
    dimensions, utilities, vectors = centres.shape[1], len(traits), points.shape[1]
    work, theta, back = _work_for(layout), aligned(dimensions * LANES), aligned(terms.size)
    sums = aligned(results.shape[1] * LANES)
    back[:] = 0.0
    for person in range(len(responses)):
        for row in range(results.shape[1]):
            put(sums, row, spread(0.0))
        reference = 0.0
        for vector in range(vectors):
            z = (((person + first_block) % len(points)) * vectors + vector) * dimensions
            exponent = spread(0.0)
            for row in range(dimensions):
                value, pull = spread(centres[person, row]), spread(0.0)
                for column in range(dimensions):
                    value += spread(factors[person, row, column]) * get(points, z + column)
                for column in range(row):
                    pull += spread(precision[row, column]) * get(theta, column)
                put(theta, row, value)
                squares = get(points, z + row) * get(points, z + row) - spread(precision[row, row]) * value * value
                exponent += spread(0.5) * squares - pull * value
            log_factor = _person(responses, person, layout, traits, outcomes, scores, terms, theta, work, back)
            if vector == 0:
                reference = log_factor + total(exponent) / LANES
            weight = get(work, 0) * exp(exponent + spread(log_factor - reference))
            add(sums, 0, weight)
            for k in range(utilities):
                add(sums, 1 + k, weight * get(back, utilities + k) * get(theta, traits[k]))
            for k in range(utilities, active):
                add(sums, 1 + k, weight * get(back, k))
            at = 1 + active + dimensions
            for row in range(dimensions):
                weighted = weight * get(theta, row)
                add(sums, 1 + active + row, weighted)
                for column in range(row, dimensions):
                    add(sums, at, weighted * get(theta, column))
                    at += 1
        mass = total(get(sums, 0))
        results[person, 0] = np.log(mass) + reference
        for row in range(1, results.shape[1]):
            results[person, row] = total(get(sums, row)) / mass


@kernel
def differentiate_persons(
    responses: Responses,
    layout: Ints,
    traits: Ints,
    outcomes: Ints,
    scores: Floats,
    terms: Floats,
    thetas: Floats,
    log_likelihoods: Floats,
    by_theta: Floats,
    by_term: Floats,
) -> None:
    """Each lane has its own terms and traits. `thetas` and `by_theta` are shaped (persons, traits, lanes).

    `by_theta` and `by_term` start at zero, and the second is summed over persons.
    """
    dimensions, utilities = thetas.shape[1], len(traits)
    work, theta, back = _work_for(layout), aligned(dimensions * LANES), aligned(terms.size)
    back[:] = 0.0
    for person in range(len(responses)):
        for row in range(dimensions):
            put(theta, row, get(thetas, person * dimensions + row))
        log_factor = _person(responses, person, layout, traits, outcomes, scores, terms, theta, work, back)
        for lane in range(LANES):
            log_likelihoods[person, lane] = np.log(work[lane]) + log_factor
        for k in range(utilities):
            add(by_term, k, get(back, utilities + k) * get(theta, traits[k]))
            add(by_theta, person * dimensions + traits[k], get(back, utilities + k) * get(terms, k))
        for k in range(utilities, len(by_term)):
            add(by_term, k, get(back, k))
