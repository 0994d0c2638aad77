"""Scores and each family of statistics of fit, and how their time grows."""

import time
from argparse import Namespace

import simstudy
from benchmarks.tools import duration, markdown

SIZES = ((1000, 20), (10_000, 20), (1000, 100))
STATISTICS = {
    "mml": ("m2star", "m2", "srmsr", "s_x2", "zh", "ld_x2", "stone"),
    "bayes": ("waic", "dic", "ppp"),
}


def measure(arguments: Namespace) -> str:
    _column(300, 8)
    columns = [_column(*size) for size in SIZES]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return markdown(["GRM, 5 categories", *(f"{persons:,} x {items}" for persons, items in SIZES)], rows)


def _column(persons: int, items: int) -> dict[str, str]:
    responses = simstudy.generate(model="grm", N=persons, J=items).responses
    column = {
        f"a fit with {kind.upper()} scores": _timed(simstudy.fit, responses, "grm", scores=kind)
        for kind in ("eap", "map", "ml")
    }
    for method, names in STATISTICS.items():
        fit = simstudy.fit(responses, "grm", method=method)
        column |= {f"`{name}`": _timed(fit.statistic, name) for name in names}
    return column


def _timed(work, *arguments, **settings) -> str:
    started = time.process_time()
    try:
        work(*arguments, **settings)
    except simstudy.InputError:
        return "past its limit"
    return duration(time.process_time() - started)
