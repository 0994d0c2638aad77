"""How the cost of three or more traits grows with the items, the persons and the traits."""

import math
from argparse import Namespace

from benchmarks.goals import Cost, Program, Row
from benchmarks.tools import duration

SETUP = """
def fitting(model, method, **sizes):
    data = simstudy.generate(model=model, **sizes)
    return lambda: simstudy.fit(data.responses, model, key=data.key, method=method, se=False)
fitting({model!r}, {method!r}, traits=3, N=400, J=9)().result.estimates.se
fit = fitting({model!r}, {method!r}, traits={traits}, N={persons}, J={items})
"""
ITEMS = {"2pl": 20, "mgppm": 15}


def cost(
    program: Program, model: str, method: str, persons: int, items: int, traits: int = 5, se: bool = False
) -> Cost:
    setup = SETUP.format(model=model, method=method, traits=traits, persons=persons, items=items)
    if se:
        return program.cost(setup, "estimates.se", "estimates = fit().result.estimates")
    return program.cost(setup, "assert fit().converged")


def times(large: Cost, small: Cost) -> str:
    ratio = large.seconds / small.seconds
    return "unfinished" if math.isnan(ratio) else f"{ratio:.1f}x ({duration(large.seconds)})"


def rows(program: Program, arguments: Namespace) -> list[Row]:
    found = []
    for model, method in (("2pl", "mml"), ("mgppm", "mml"), ("mgppm", "bayes")):
        items, name = ITEMS[model], f"five-trait `{model}` by `{method}`"
        small, long = (cost(program, model, method, 1000, count) for count in (items, 10 * items))
        large = cost(program, model, method, 10_000, items)
        found.append(Row(f"10 times J: {name}, from 1,000 x {items}", times(long, small), "30x"))
        found.append(Row(f"10 times N: {name}, from 1,000 x {items}", times(large, small), "12x"))
        if (model, method) == ("mgppm", "mml"):
            for count, fit in ((items, small), (10 * items, long)):
                errors = cost(program, model, method, 1000, count, se=True)
                found.append(Row(f"standard errors beside the fit: {name}, 1,000 x {count}", times(errors, fit), "3x"))
    # The earlier commit's sampler starts from the peak, which it does not reach in time.
    for method in ("mml", "bayes") if program.is_current else ("mml",):
        seconds, megabytes = cost(program, "2pl", method, 1000, 150, traits=30)
        result = "unfinished" if math.isnan(seconds) else f"{duration(seconds)}, {megabytes:.0f} MB"
        found.append(Row(f"30 traits, 2PL 1,000 x 150, by `{method}`", result, "finishes in 2 GB"))
    return found
