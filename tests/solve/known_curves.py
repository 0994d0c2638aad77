"""Problems with a known answer, which the search meets without any study or records."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.stats import chi2, ncx2

from simstudy.metrics.intervals import Scale
from simstudy.runs.store.solutions import Finish
from simstudy.solve.requirement import Estimate, Requirement
from simstudy.solve.search import Effort, Search
from simstudy.spec.search_range import SearchRange

SIZES = SearchRange(100, 5000, 1)
USUAL = Effort(0.05, 100, 20_000)


def solve(rows, seed, values=SIZES, effort=USUAL, same_data=False):
    """`rows(value, rng, count)` gives each requirement's outcome in `count` replications."""
    search, seen = Search(values, effort, same_data), {}
    while search.answer.finish is Finish.OPEN:
        for value, count in search.allocation.items():
            if (value, count) not in seen:
                rng = np.random.default_rng([seed, 0 if same_data else round(1000 * value)])
                seen[value, count] = {each: summary(each, drawn) for each, drawn in rows(value, rng, count).items()}
        search.take({value: seen[value, count] for value, count in sorted(search.allocation.items())})
    return search


def summary(requirement, drawn):
    """A size is a root mean square, and anything else a mean."""
    mean, error = drawn.mean(), drawn.std(ddof=1) / math.sqrt(len(drawn))
    if requirement.scale is Scale.SIZE:
        mean, error = math.sqrt(mean), error / (2 * math.sqrt(mean))
    return Estimate(mean, error, len(drawn))


def rate(curve, limit, side=1):
    requirement = Requirement("rate", Scale.RATE, limit, side)
    return lambda value, rng, count: {requirement: 1.0 * (rng.random(count) < curve(value))}


def rmse(curves, limit):
    """`curves` gives each item's true RMSE."""

    def rows(value, rng, count):
        true = np.atleast_1d(curves(value))
        squares = (true * rng.standard_normal((count, len(true)))) ** 2
        return {Requirement(item, Scale.SIZE, limit, -1): column for item, column in enumerate(squares.T)}

    return rows


def power(persons):
    """Of a chi-square test on 4 degrees of freedom."""
    return ncx2.sf(chi2.isf(0.05, 4), 4, 0.02 * persons)


POWER_ANSWER = math.ceil(brentq(lambda persons: power(persons) - 0.8, 100, 5000))
