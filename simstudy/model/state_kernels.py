"""Curves that mix a softmax with something else, shaped (items, categories, points), and their gradients.

The number of points is a multiple of LANES. A gradient is that of sum(counts * log(table)). It is written to
`in_values`, and added to `in_traits`, which is shaped like `theta`.
"""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import LANES, add, aligned, exp, get, load, maximum, put, spread, store, total


@inlined
def _softmax(values: Floats, count: int, theta: Floats, at: int, shares: Floats) -> None:
    """`values` has `count` slopes and as many intercepts. The trait's vector begins `at` that place of `theta`."""
    top, mass = spread(-np.inf), spread(0.0)
    for state in range(count):
        put(shares, state, values[state] * load(theta, at) + values[count + state])
        top = maximum(get(shares, state), top)
    for state in range(count):
        put(shares, state, exp(get(shares, state) - top))
        mass += get(shares, state)
    scale = 1.0 / mass
    for state in range(count):
        put(shares, state, get(shares, state) * scale)


@inlined
def _pull_softmax(
    values: Floats, count: int, theta: Floats, at: int, shares: Floats, chosen: Floats, sums: Floats, in_traits: Floats
) -> None:
    """Add the gradient of sum(chosen * log(shares)) to the vectors `sums`, in the order of `values`."""
    persons = in_trait = spread(0.0)
    for state in range(count):
        persons += get(chosen, state)
    for state in range(count):
        residual = get(chosen, state) - persons * get(shares, state)
        add(sums, state, residual * load(theta, at))
        add(sums, count + state, residual)
        in_trait += residual * values[state]
    store(in_traits, at, load(in_traits, at) + in_trait)


@kernel
def two_step_table(
    values: Floats, theta: Floats, sures: Ints, sign: float, step_trait: int, choice_trait: int, table: Floats
) -> None:
    """Those who go on, with the logit sign (a theta + d), choose by a softmax. The others take the sure category.

    A softmax with one state fewer than the categories leaves out the sure one.
    """
    items, categories, points = table.shape
    count = values.shape[1] // 2 - 1
    shares = aligned(count * LANES)
    for item in range(items):
        row, sure, skips = values[item], sures[item % len(sures)], count < categories
        for point in range(0, points, LANES):
            first = item * categories * points + point
            _softmax(row[2:], count, theta, choice_trait * points + point, shares)
            odds = exp(sign * (row[0] * load(theta, step_trait * points + point) + row[1]))
            stops = 1.0 / (1.0 + odds)
            for state in range(count):
                store(table, first + (state + (skips and state >= sure)) * points, odds * stops * get(shares, state))
            at = first + sure * points
            store(table, at, stops if skips else stops + load(table, at))


@kernel
def two_step_gradient(
    values: Floats,
    theta: Floats,
    sures: Ints,
    sign: float,
    step_trait: int,
    choice_trait: int,
    counts: Floats,
    in_values: Floats,
    in_traits: Floats,
) -> None:
    items, categories, points = counts.shape
    count = values.shape[1] // 2 - 1
    shares, chosen, sums = aligned(count * LANES), aligned(count * LANES), aligned(values.shape[1] * LANES)
    for item in range(items):
        row, sure, skips = values[item], sures[item % len(sures)], count < categories
        sums[:] = 0.0
        for point in range(0, points, LANES):
            first, step, choice = item * categories * points + point, step_trait * points, choice_trait * points
            _softmax(row[2:], count, theta, choice + point, shares)
            odds = exp(sign * (row[0] * load(theta, step + point) + row[1]))
            for state in range(count):
                put(chosen, state, load(counts, first + (state + (skips and state >= sure)) * points))
            stopped, went_on = load(counts, first + sure * points), spread(0.0)
            if not skips:
                odds_of_choice = odds * get(shares, sure)
                stopped = stopped / (1.0 + odds_of_choice)
                put(chosen, sure, stopped * odds_of_choice)
            for state in range(count):
                went_on += get(chosen, state)
            stops = 1.0 / (1.0 + odds)
            in_logit = sign * (went_on * stops - stopped * (odds * stops))
            add(sums, 0, in_logit * load(theta, step + point))
            add(sums, 1, in_logit)
            store(in_traits, step + point, load(in_traits, step + point) + row[0] * in_logit)
            _pull_softmax(row[2:], count, theta, choice + point, shares, chosen, sums[2 * LANES :], in_traits)
        for column in range(values.shape[1]):
            in_values[item, column] = total(get(sums, column))


@kernel
def guessing_table(values: Floats, theta: Floats, guesses: Floats, omitting: Floats, table: Floats) -> None:
    """A softmax decides between not knowing and each belief. Those who do not know share out as `guesses` says.

    `omitting` has the chances that they answer and that they omit, at each point. If the table has a category more
    than there are options, the first is an omission.
    """
    items, categories, points = table.shape
    options = guesses.shape[1]
    states, omits = aligned((options + 1) * LANES), categories - options
    for item in range(items):
        for point in range(0, points, LANES):
            first = item * categories * points + point
            _softmax(values[item], options + 1, theta, point, states)
            if omits:
                store(table, first, get(states, 0) * load(omitting, points + point))
            guessing = get(states, 0) * load(omitting, point)
            for option in range(options):
                store(
                    table, first + (omits + option) * points, get(states, option + 1) + guessing * guesses[item, option]
                )


@kernel
def guessing_gradient(
    values: Floats,
    theta: Floats,
    guesses: Floats,
    omitting: Floats,
    counts: Floats,
    in_values: Floats,
    in_traits: Floats,
) -> None:
    """The last values are the logits of the `guesses`, and the second trait is the logit of `omitting`."""
    items, categories, points = counts.shape
    options = guesses.shape[1]
    count, omits = options + 1, categories - options
    states, chosen, sums = aligned(count * LANES), aligned(count * LANES), aligned(values.shape[1] * LANES)
    for item in range(items):
        sums[:] = 0.0
        for point in range(0, points, LANES):
            first = item * categories * points + point
            _softmax(values[item], count, theta, point, states)
            guessing, guessed = get(states, 0) * load(omitting, point), spread(0.0)
            for option in range(options):
                belief, guess = get(states, option + 1), guessing * guesses[item, option]
                answered, scale = load(counts, first + (omits + option) * points), 1.0 / (belief + guess)
                put(chosen, option + 1, answered * (belief * scale))
                add(sums, 2 * count + option, answered * (guess * scale))
                guessed += answered * (guess * scale)
            put(chosen, 0, guessed + load(counts, first) if omits else guessed)
            if omits:
                in_logit = load(counts, first) * load(omitting, point) - guessed * load(omitting, points + point)
                store(in_traits, points + point, load(in_traits, points + point) + in_logit)
            _pull_softmax(values[item], count, theta, point, states, chosen, sums, in_traits)
        for column in range(values.shape[1]):
            in_values[item, column] = total(get(sums, column))
        all_guessed = in_values[item, 2 * count :].sum()
        for option in range(options):
            in_values[item, 2 * count + option] -= all_guessed * guesses[item, option]
