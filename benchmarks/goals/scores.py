"""A large item bank, the Rasch family and testlets. The earlier commit has none of them."""

import json
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.goals import Program, Row
from benchmarks.tools import SIMSTUDY, duration, run_process

ADAPTIVE_RULES = {
    "30 items by information": {"max_items": 30},
    "SE 0.25 or 40 items, exposure 0.2": {"se": 0.25, "max_items": 40, "max_exposure": 0.2},
}
SIZES = {
    "`rasch`": {"model": "rasch"},
    "`pcm`": {"model": "pcm"},
    "bifactor 2PL in testlets of 5": {"model": "2pl", "structure": "bifactor", "testlets": 5},
}
FIT = """
settings = {settings}
responses = simstudy.generate(N=2000, J={items}, **settings).responses.to_numpy()
fit = lambda: simstudy.fit(responses, **settings).result.estimates
fit().se
"""


def rows(program: Program, arguments: Namespace) -> list[Row]:
    return [*_large_bank(), *_longer_tests(program)] if program.is_current else []


def _large_bank() -> Iterator[Row]:
    """Each is a whole run of the command, which also draws every response to the bank."""
    for title, rules in ADAPTIVE_RULES.items():
        for persons in (10, 100_000):  # The small run compiles the kernels.
            conditions = {"model": "3pl", "N": persons, "J": 2000}
            spec = {"replications": 1, "conditions": conditions, "fit": {"known": "truth", "adaptive": rules}}
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "study.yaml").write_text(json.dumps(spec))
                usage = run_process(*SIMSTUDY, "run", "study.yaml", "--workers", 1, cwd=Path(folder))
        work = f"adaptive test, 100,000 persons on a 3PL bank of 2,000: {title}"
        yield Row(work, f"{duration(usage.cpu)} and {usage.megabytes:.0f} MB", "10 s and 1 GB")


def _longer_tests(program: Program) -> Iterator[Row]:
    for title, settings in SIZES.items():
        (short, its_errors), (long, long_errors) = (_fit_and_errors(program, settings, items) for items in (30, 300))
        yield Row(f"10 times J: {title}, 2,000 x 30", f"{long / short:.0f}x", "30x")
        ratios = f"{its_errors / short:.1f}x and {long_errors / long:.1f}x the fit"
        yield Row(f"standard errors: {title}, 2,000 x 30 and x 300", ratios, "3x the fit")


def _fit_and_errors(program: Program, settings: dict[str, Any], items: int) -> tuple[float, float]:
    setup = FIT.format(settings=settings, items=items)
    return program.cost(setup, "fit()").seconds, program.cost(setup, "estimates.se", "estimates = fit()").seconds
