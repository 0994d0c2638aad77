"""Standard errors, M2, S-X2, and least squares in a long test."""

import math
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import simstudy
from benchmarks.goals import Cost, Program, Row
from benchmarks.goals.overhead import SPARSE
from benchmarks.tools import duration, peer_answers

SPARSE_2PL: dict[str, Any] = {"model": "2pl", "N": 20_000, "J": 1000}
WITH_ERRORS: dict[str, dict[str, Any]] = {
    "2PL 3,000 x 60": {"model": "2pl", "N": 3000, "J": 60},
    "2PL 6,000 x 300 in 10 booklets": {"model": "2pl", "N": 6000, "J": 300, "booklets": 10},
    "two-trait GRM 1,000 x 120": {"model": "grm", "N": 1000, "J": 120, "traits": 2},
    "GRM 1,000 x 200": {"model": "grm", "N": 1000, "J": 200},
    "2PL, 20,000 persons with 30 of 1,000 items, in 98 booklets": SPARSE_2PL | SPARSE["in 98 booklets"],
    "2PL, 20,000 persons with 30 of 1,000 items, at random": SPARSE_2PL | SPARSE["at random"],
    "NRM 1,000 x 20": {"model": "nrm", "N": 1000, "J": 20},
    "GRM 1,000 x 20": {"model": "grm", "N": 1000, "J": 20},
}
SETUP = """
def fitter(**conditions):
    data = simstudy.generate(**conditions)
    responses = data.responses
    return lambda: simstudy.fit(responses, conditions["model"], key=data.key)
fit, fitted = fitter(**{conditions}), fitter(**{small})()
{timed}
"""


def rows(program: Program, arguments: Namespace) -> list[Row]:
    return [*_standard_errors(program), *_m2(program), _s_x2(program, arguments), _least_squares(program)]


def _cost(program: Program, conditions: dict[str, Any], timed: str, before_each: str = "", warm_up: int = 20) -> Cost:
    """The code runs once on a small fit with `warm_up` items first."""
    first = timed.replace("fit()", "fitted")
    small = {key: conditions[key] for key in ("model", "traits") if key in conditions} | {"N": 500, "J": warm_up}
    return program.cost(SETUP.format(conditions=conditions, timed=first, small=small), timed, before_each)


def _standard_errors(program: Program) -> Iterator[Row]:
    for title, conditions in WITH_ERRORS.items():
        fit = _cost(program, conditions, "fit()").seconds
        errors = _cost(program, conditions, "fitted.result.estimates.se", "fitted = fit()").seconds
        result = duration(errors) if math.isnan(errors) else f"{errors / fit:.1f}x the fit ({duration(errors)})"
        yield Row(f"standard errors: {title}", result, "3x the fit")


def _m2(program: Program) -> Iterator[Row]:
    for items, rate, goal in ((100, 0, "0.3 s and 400 MB"), (300, 0, "works"), (100, 0.1, ""), (200, 0.1, "")):
        conditions = {"model": "2pl", "N": 3000, "J": items, "omission_rate": rate}
        cost = _cost(program, conditions, "fitted.statistic('m2_p')", "fitted = fit()", 45)
        memory = f" and {cost.megabytes:.0f} MB" if cost.megabytes > 0 else ""
        yield Row(
            f"M2, 2PL 3,000 x {items}" + (f", {rate:.0%} missing" if rate else ""),
            duration(cost.seconds) + memory,
            goal,
        )


def _s_x2(program: Program, arguments: Namespace) -> Row:
    conditions = WITH_ERRORS["2PL 3,000 x 60"]
    seconds = _cost(program, conditions, "fitted.statistic('s_x2_p')", "fitted = fit()").seconds
    ratio = f", {_mirt_seconds(arguments.conda) / seconds:.0f}x R mirt" if arguments.conda else ""
    return Row("S-X2, 2PL 3,000 x 60", duration(seconds) + ratio, "20x R mirt")


@cache
def _mirt_seconds(conda: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        simstudy.generate(**WITH_ERRORS["2PL 3,000 x 60"]).responses.to_csv(Path(folder, "data.csv"), index=False)
        return float(next(peer_answers(Namespace(conda=conda, peers=None), "item_fit.R", "", folder))["seconds"])


def _least_squares(program: Program) -> Row:
    """The earlier commit has no standard errors or test of fit after least squares, so only its fit is timed."""
    timed = "fitted = fit()" + ("; fitted.result.estimates.se; fitted.statistic('m2star')" * program.is_current)
    short, long = (_cost(program, {"model": "tirt", "N": 1000, "J": items}, timed).seconds for items in (20, 200))
    work = "10 times J: `tirt` by `uls`, 1,000 x 20, with standard errors and the test of fit"
    return Row(work, f"{long / short:.0f}x ({duration(long)})", "30x")
