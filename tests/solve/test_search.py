"""The search, on curves whose answer is known."""

import math
from functools import cache

import numpy as np
import pytest
from known_curves import POWER_ANSWER, USUAL, power, rate, rmse, solve
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, ndtr
from scipy.stats import binom

from simstudy.metrics.intervals import Scale
from simstudy.runs.store.solutions import Finish
from simstudy.solve.local_curve import fit_curve
from simstudy.solve.requirement import Estimate, Requirement
from simstudy.solve.search import Effort
from simstudy.spec.search_range import SearchRange

POWER = rate(cache(power), 0.8)
RMSE_ANSWER = math.ceil((4 / 0.15) ** 2)


def intervals(rows, seeds, **options):
    answers = [solve(rows, seed, **options).answer for seed in range(seeds)]
    return np.array([[answer.value, answer.low, answer.high] for answer in answers]).T


@pytest.mark.parametrize(
    ("rows", "truth"), [(POWER, POWER_ANSWER), (rmse(lambda n: 4 / n**0.5, 0.15), RMSE_ANSWER)], ids=["power", "rmse"]
)
def test_the_interval_covers_the_answer_and_is_within_5_percent(rows, truth):
    value, low, high = intervals(rows, 200)
    assert 0.92 <= np.mean((low <= truth) & (truth <= high)) <= 0.98
    assert (low >= 0.95 * value).all() and (high <= 1.05 * value).all()
    assert value.mean() == pytest.approx(truth, rel=0.01)


def test_the_worst_of_equal_items_is_allowed_for():
    """Without the correction the interval lies above the answer in about a third of the seeds."""
    value, low, high = intervals(rmse(lambda n: np.full(15, 4) / n**0.5, 0.15), 50)
    assert np.mean((low <= RMSE_ANSWER) & (high >= RMSE_ANSWER)) >= 0.92
    assert RMSE_ANSWER < value.mean() < 1.05 * RMSE_ANSWER


def test_values_that_share_their_data_do_not_count_twice():
    _, low, high = intervals(POWER, 100, same_data=True)
    assert np.mean((low <= POWER_ANSWER) & (high >= POWER_ANSWER)) >= 0.92


@pytest.mark.parametrize(
    ("rows", "truth", "values"),
    [
        (rate(lambda n: expit(40 * math.log(n / 800.5)), 0.5), 801, SearchRange(100, 5000, 1)),
        (rate(lambda n: 1 - 0.01 * min(300.5 / n, 3) ** 4, 0.99), 301, SearchRange(100, 5000, 1)),
        (rate(lambda items: ndtr(0.9 * items**0.5 - 1.96), 0.8), 10, SearchRange(3, 60, 1)),
        (rate(lambda items: ndtr(0.5 * items**0.5 - 1.96), 0.8), 35, SearchRange(5, 100, 5)),
        (rate(lambda effect: ndtr(9 * effect - 1.96), 0.8), 0.312, SearchRange(0, 1, 0.001)),
        (POWER, POWER_ANSWER, SearchRange(10, 1_000_000, 1)),
    ],
    ids=["steep", "rare failures", "few items", "steps of 5", "from 0", "wide range"],
)
def test_other_curves_and_ranges(rows, truth, values):
    value, low, high = intervals(rows, 40, values=values)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.875
    assert np.median(value) == pytest.approx(truth, rel=0.02)


def test_most_replications_go_near_the_answer():
    allocation = solve(POWER, 1).allocation
    near = sum(count for value, count in allocation.items() if abs(math.log(value / POWER_ANSWER)) < 0.2)
    assert near > 0.65 * sum(allocation.values())


@pytest.mark.parametrize("jump", [150, 333, 777, 1234, 2100])
def test_a_jump_is_bracketed(jump):
    answer = solve(rate(lambda n: 1.0 * (n >= jump), 0.8), 1).answer
    assert 0.97 * jump <= answer.low <= jump <= answer.high <= 1.03 * jump


def test_luck_at_the_end_of_the_range_is_no_answer():
    finishes = {solve(POWER, seed, SearchRange(50, 500, 1)).answer.finish for seed in range(100)}
    assert finishes == {Finish.UNREACHABLE}


def test_a_target_out_of_reach_or_met_at_once_costs_little():
    beyond, at_once = (solve(POWER, 1, SearchRange(*ends, 1)) for ends in ((50, 400), (1500, 5000)))
    assert (beyond.answer.finish, beyond.answer.shown_at) == (Finish.UNREACHABLE, 400)
    assert (at_once.answer.finish, at_once.answer.value) == (Finish.AT_LOWER_END, 1500)
    assert beyond.allocation[400] >= USUAL.fewest <= at_once.allocation[1500]
    assert sum(beyond.allocation.values()) + sum(at_once.allocation.values()) < 700


def test_the_least_value_is_found_when_higher_ones_miss_again():
    answer = solve(rate(lambda n: power(n) if n < 3000 else 0.1, 0.8), 1).answer
    assert answer.low <= POWER_ANSWER <= answer.high and answer.missed_again_at == 5000


def test_too_few_replications_give_a_wide_interval_that_says_so():
    search = solve(POWER, 1, effort=Effort(0.05, 30, 30))
    assert max(search.allocation.values()) == 30 and not search.answer.is_precise


def test_the_probit_fit_is_the_maximum_of_the_likelihood():
    positions, counts, rates = (
        np.array([-0.4, -0.05, 0.05, 0.4]),
        np.array([2, 8, 8, 2]) * 1000,
        [0.6, 0.77, 0.83, 0.93],
    )
    errors = np.sqrt(np.multiply(rates, np.subtract(1, rates)) / counts)
    estimates = dict(zip(positions, map(Estimate, rates, errors, counts), strict=True))
    curve = fit_curve(Requirement("power", Scale.RATE, 0.8, 1), estimates, positions, same_data=False)

    def deviance(coefficients):
        return -binom.logpmf(np.round(rates * counts), counts, ndtr(np.polyval(coefficients, positions))).sum()

    best = minimize(deviance, [0, 1, 1], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-10}).x
    assert_allclose(curve.values, ndtr(np.polyval(best, positions)), atol=1e-4)
