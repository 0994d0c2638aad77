"""The designs of the calibration table."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks.fit_rates import Design
from simstudy.model import MODELS


class Run(NamedTuple):
    """Tests that share a design's fits, in one row of a table."""

    table: str
    row: tuple[str, ...]
    design: Design
    tests: tuple[str, ...]
    effort: float = 1.0
    """Its share of the CPU time for each run. Tests of items pool over them, and so need less."""

    @property
    def name(self) -> str:
        return ", ".join([self.table, *self.row, " ".join(self.tests)])


GAPS = {"complete": ({}, 0.0), "15% missing": ({}, 0.15), "booklets": ({"booklets": 4}, 0.0)}
SMALLER = {"mrm": {"options": 3}, "mrm-ld": {"options": 3}} | {
    name: {"traits": 3} for name in ("mgppm", "rank-2pl", "tirt")
}
"""At the defaults M2 would be past its limit, or too slow to repeat."""
LONG, SHORT = {"N": 1000, "J": 20}, {"N": 500, "J": 8}
ANALYTIC = ("m2star", "s_x2", "ld_x2")


def levels() -> Iterator[Run]:
    truths = {name: {"model": name} | SMALLER.get(name, {}) for name in MODELS}
    for label, truth in (truths | {"nrm with a key": {"model": "nrm", "key": 4}}).items():
        model = MODELS[truth["model"]]
        truth = truth if model().defaults() else {"model": "2pl"}
        for method in model.methods if model.methods[0] == "bayes" else model.methods[:1]:
            for data, (conditions, missing) in GAPS.items():
                fit, row = {"model": model.name, "method": method}, (label, method, data)
                long, short = (Design(truth | size | conditions, fit, missing) for size in (LONG, SHORT))
                yield Run("level", row, long, ANALYTIC)
                yield Run("level", row, short, ("m2",), 0.7)
                yield Run("level", row, short, ("stone",), 0.5)
                if method == model.methods[0]:
                    sampled = {"method": "bayes"} if "bayes" in model.methods else {}
                    yield Run("level", row, short._replace(fit=fit | sampled), ("ppp",), 0.3)


def _prior(name: str, dist: str, **arguments: float) -> dict[str, Any]:
    return {"priors": {name: {"dist": dist, **arguments}}}


SPARSE = {"a": 2.5, "b": {"dist": "normal", "sd": 1.5, "spacing": 1.2}}
APART = {"reference": {}, "focal": {"share": 0.4, "theta": {"dist": "normal", "mean": -1, "sd": 1.3}}}
LINKED = {
    "reference": {"items": ["1-7"]},
    "focal": APART["focal"] | {"items": ["3-10"], "shift": {"items": [7], "b": 1}},
}
HARDER = {
    "`2pl`, 100 x 20": ("2pl", {"N": 100}, {}),
    "`2pl`, 200 x 20": ("2pl", {"N": 200}, {}),
    "`2pl`, 1,000 x 5": ("2pl", {"J": 5}, {}),
    "`2pl`, 50% missing": ("2pl", {"omission_rate": 0.5}, {}),
    "`2pl`, 30% stop early": ("2pl", {"not_reached": 0.3}, {}),
    "the same, with `slope: -0.25`": ("2pl", {"not_reached": {"persons": 0.3, "slope": -0.25}}, {}),
    "the same, with `slope: -2`": ("2pl", {"not_reached": {"persons": 0.3, "slope": -2}}, {}),
    "`2pl`, 15% missing, `omission_slope: -0.3`": ("2pl", {"omission_rate": 0.15, "omission_slope": -0.3}, {}),
    "the same, with `omission_slope: -1`": ("2pl", {"omission_rate": 0.15, "omission_slope": -1}, {}),
    "`2pl`, 300 x 12, SD of `d` 3": ("2pl", {"N": 300, "J": 12, "d": {"dist": "normal", "sd": 3}}, {}),
    "`2pl`, two traits": ("2pl", {"traits": 2}, {"traits": 2}),
    "`2pl` by `bayes`": ("2pl", {}, {"method": "bayes"}),
    "`2pl`, 500 x 20, a narrow prior on `a`": ("2pl", {"N": 500}, _prior("a", "lognormal", sdlog=0.15)),
    "`3pl`, a wrong prior on `g`": ("3pl", {}, _prior("logit_g", "normal", mean=-0.5, sd=0.2)),
    "`3pl`, 250 x 20, with runaways": ("3pl", {"N": 250}, {}),
    "`3pl` on `2pl` data, so `g` is on its bound": ("2pl", {}, {"model": "3pl"}),
    "`grm`, 150 x 10": ("grm", {"N": 150, "J": 10}, {}),
    "`grm`, 300 x 12, steep with rare categories": ("grm", {"N": 300, "J": 12} | SPARSE, {}),
    "`mrm` by `mml`, 1,000 x 10, 5 options": ("mrm", {"J": 10}, {"method": "mml"}),
    "`2pl`, 1,000 x 10, two groups 1 SD apart": ("2pl", {"J": 10, "groups": APART}, {}),
    "the same groups, with forms, DIF, anchors and 10% missing": (
        "2pl",
        {"J": 10, "groups": LINKED, "omission_rate": 0.1},
        {"anchors": ["3-5"]},
    ),
    "the same groups, `grm`, 1,000 x 10, 3 options": ("grm", {"J": 10, "options": 3, "groups": APART}, {}),
    "`3pl`, 1,000 x 10, `g` fixed at its true value": ("3pl", {"J": 10, "g": 0.2}, {"fix": {"g": 0.2}}),
}
SLOPES = {"a": {"dist": "lognormal", "sdlog": 0.6}}
MISFITS = {
    "`1pl` on `2pl` data, `sdlog` of `a` 0.6": ("2pl", SLOPES, {"model": "1pl"}),
    "the same, 15% missing": ("2pl", SLOPES | {"omission_rate": 0.15}, {"model": "1pl"}),
    "the same, booklets": ("2pl", SLOPES | {"booklets": 4}, {"model": "1pl"}),
    "`2pl` on `3pl` data, `a: 2`": ("3pl", {"a": 2}, {"model": "2pl"}),
    "`2pl` on two traits that correlate 0.35": ("2pl", {"traits": 2}, {"traits": 1}),
    "`2pl` on testlets, `local_dependence: 1`": ("2pl", {"local_dependence": 1}, {}),
    "`mrm` on `mrm-ld` data, 1,000 x 8, 3 options, `a_star: 1`": (
        "mrm-ld",
        {"J": 8, "options": 3, "a_star": 1},
        {"model": "mrm", "method": "mml"},
    ),
}


def others() -> Iterator[Run]:
    for table, cases in (("harder", HARDER), ("power", MISFITS)):
        for label, (model, conditions, fit) in cases.items():
            design = Design({"model": model} | LONG | conditions, {"model": model} | fit)
            effort = 1.0 if table == "harder" else 0.3
            yield Run(table, (label,), design, ("m2", *ANALYTIC), effort)
            yield Run(table, (label,), design, ("stone",), effort / 2)
            if table == "power":
                yield Run(table, (label,), design._replace(fit=design.fit | {"method": "bayes"}), ("ppp",), effort)


LIMITS = {
    "`g` = 0: `3pl` on `2pl` data, 2,000 x 20": ({"model": "2pl", "N": 2000, "J": 20}, {"model": "3pl"}, "g"),
    "`a_star` = 0: `mrm-ld` by `mml` on `mrm` data, 500 x 10, 4 options": (
        {"model": "mrm", "N": 500, "J": 10, "options": 4},
        {"model": "mrm-ld", "method": "mml"},
        "a_star",
    ),
}
"""Tests of a parameter on a natural limit: the conditions, the fit and the parameter."""
