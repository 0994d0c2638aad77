"""The designs of the calibration table for tests of person fit."""

from collections.abc import Iterator

from benchmarks.fit_designs import GAPS, LONG, Run
from benchmarks.fit_rates import Design

PERSON_TESTS = ("lz", "lz_star")
MODELS = ("rasch", "2pl", "3pl", "grm", "gpcm", "nrm", "sirt-mm")
HARDER = {
    "`2pl`, 10 items": {"J": 10},
    "`2pl`, 60 items": {"J": 60},
    "`2pl`, 200 persons": {"N": 200},
    "`2pl`, `a: 2.5`": {"a": 2.5, "b": {"dist": "normal", "sd": 1.5}},
}
EFFORT = 0.05
"""Each replication has a test for every person."""


def persons() -> Iterator[Run]:
    truths = {f"`{model}`": {"model": model} for model in MODELS} | {
        label: {"model": "2pl"} | conditions for label, conditions in HARDER.items()
    }
    for label, truth in truths.items():
        for data, (conditions, missing) in GAPS.items():
            design = Design(LONG | truth | conditions, {"model": truth["model"]}, missing)
            yield Run("persons", (label, data), design, PERSON_TESTS, EFFORT)
    leaning = {"model": "2pl", "omission_rate": 0.3, "omission_slope": -1}
    row = ("`2pl`", "30% missing, `omission_slope: -1`")
    yield Run("persons", row, Design(LONG | leaning, {"model": "2pl"}), PERSON_TESTS, EFFORT)
