"""Posteriors on a grid: of long tests, of items with many options, and along the ridges of the SRM-MC."""

import math
from argparse import Namespace

from benchmarks.goals import Cost, Program, Row
from benchmarks.tools import HERE, duration

ITEMS = HERE.parent / "studies" / "sequential-choice" / "items"
SHORT_TESTS = {"2pl": (1000, 20), "grm": (1000, 10), "nrm": (1000, 10), "mrm-ld": (500, 10)}
"""Persons and items."""
SEQUENTIAL = {"N": 5848, "options": 5, "correlation": 0.233, "key": {"file": str(ITEMS / "table-8.csv")}} | {
    name: {"file": str(ITEMS / "srm-mc-2d.csv")} for name in ("a", "d", "lambda", "zeta")
}


def rows(program: Program, arguments: Namespace) -> list[Row]:
    found = []
    for model, (persons, items) in SHORT_TESTS.items():
        short, long = (_cost(program, model, {"N": persons, "J": count}).seconds for count in (items, 10 * items))
        result = "unfinished" if math.isnan(long) else f"{long / short:.0f}x ({duration(long)})"
        found.append(Row(f"10 times J under `bayes`: `{model}`, {persons:,} x {items}", result, "30x"))
    seconds = _cost(program, "srm-mc-2d", SEQUENTIAL, rhat=1.1).seconds
    result = "unfinished" if math.isnan(seconds) else duration(seconds)
    found.append(Row("two-trait SRM-MC by `bayes`, 5,848 x 23", result, "10 s"))
    seconds, megabytes = _cost(program, "mrm", {"N": 500, "J": 150, "options": 16})
    result = "unfinished" if math.isnan(seconds) else f"{duration(seconds)} and {megabytes:,.0f} MB"
    return [*found, Row("`mrm`, 16 options, 500 x 150", result, "finishes in under 2 GB")]


def _cost(program: Program, model: str, conditions: dict, rhat: float = 1.05) -> Cost:
    """A small fit loads the kernels. A fit that does not converge counts as unfinished."""
    setup = (
        f"def fit(data, **settings): return simstudy.fit(data.responses, {model!r}, key=data.key, **settings)\n"
        f"fit(simstudy.generate(model={model!r}, N=200, J=6), method='bayes', rhat=2, ess=0, max_draws=400)\n"
        f"data = simstudy.generate(model={model!r}, **{conditions!r})"
    )
    return program.cost(setup, f"assert fit(data, method='bayes', rhat={rhat}).converged")
