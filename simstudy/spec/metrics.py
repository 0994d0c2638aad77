"""The entries of `metrics`, and what each needs a record to hold."""

from collections.abc import Collection
from functools import partial
from itertools import pairwise
from typing import Any

from simstudy.diagnose.catalogue import DIAGNOSTICS, TESTS
from simstudy.fields import Field
from simstudy.metrics.bands import Bands
from simstudy.metrics.recovery import RECOVERY, is_test, needs_every_score, needs_se, trait_family
from simstudy.metrics.request import AVERAGES, DIRECTIONS, Request
from simstudy.metrics.statistics import (
    MEAN,
    MISFIT,
    OWN_TEST,
    REJECTION_RATES,
    RETURNED,
    STATISTICS,
    STORED_CRITERIA,
    is_statistic,
    limit_test_name,
    needs_misfit,
    statistic_of,
    stored_name,
)
from simstudy.metrics.whole_fit import MEANS, RATES, SELECTIONS
from simstudy.model.scoring import RULES
from simstudy.plugins.code import Call, digests, names_code
from simstudy.streams import fingerprint

DEFAULT_METRICS = ["bias", "rmse", "mae", "correlation", "rise", "convergence_rate"]
PLAIN_METRICS = ["mean", "rejection_rate", "convergence_rate"]
METRICS = (*RECOVERY, "rejection_rate", *STATISTICS, *RATES, *SELECTIONS, *STORED_CRITERIA, *MEANS, MEAN)
METRIC_OFFERS = ("truth", "errors", "runaway", "responses", "data")
OWN_METRIC = "own "
STATISTIC_READERS: dict[str, Any] = {"scoring": lambda f: f.choice(RULES), "samples": lambda f: f.integer(20, 10_000)}


def _keys(metric: str, entry: Field) -> list[str]:
    if metric == "rise":
        return ["by", "points", "reach", "density"]
    if metric == MEAN:
        return ["above", "by"]
    if metric in REJECTION_RATES and entry.has("test") and entry.get("test").choice([*TESTS, OWN_TEST]) == OWN_TEST:
        return ["test", "alpha", "by"]
    if metric == "rejection_rate" or (metric in REJECTION_RATES and entry.has("test")):
        return ["test", "alpha", *_statistic_keys(f"{entry.get('test').choice(TESTS)}_p")]
    if metric in STORED_CRITERIA:
        return ["among", *_statistic_keys(STORED_CRITERIA[metric])]
    if metric in STATISTICS:
        return ["above", *_statistic_keys(metric)]
    if metric in SELECTIONS:
        return ["among"]
    if metric not in RECOVERY:
        return []
    tests = ["alpha", "null", "above"] if RECOVERY[metric].terms == ("rejected",) else []
    intervals = ["level"] if metric in ("coverage", "interval_width") else []
    return ["parameter", "average", "by", "bands", "include_fixed", "direction", *tests, *intervals]


def _statistic_keys(name: str) -> list[str]:
    own = DIAGNOSTICS.get(name)
    return [*own.settings, *["by"] * (own.over in ("items", "pairs"))] if own else []


class MetricReader:
    def __init__(
        self, parameters: Collection[str], traits: Collection[str], fits: Collection[str], tests: bool
    ) -> None:
        """`tests` tells whether some fit is a user's function, which may return p-values."""
        self.parameters, self.traits, self.fits, self.tests = parameters, traits, fits, tests
        self.functions: dict[str, Call] = {}
        """Users' metrics, by their stored names."""
        self._labels: dict[tuple[str, str], str] = {}

    def read(self, field: Field) -> tuple[Request, ...]:
        requests = []
        for entry in field.entries():
            if entry.has("function"):
                entry = entry.holding({"metric" if k.lower() == "function" else k: v for k, v in entry.named().items()})
            entry = entry if isinstance(entry.value, dict) else entry.holding({"metric": entry})
            for name in entry.get("metric").entries():
                requests.append(self._own(name, entry) if names_code(name) else self._built_in(name, entry))
        return tuple(dict.fromkeys(requests))

    def _own(self, name: Field, entry: Field) -> Request:
        others = {key: field for key, field in entry.named().items() if key.lower() != "metric"}
        offered = [own for own in METRIC_OFFERS if own in ("truth", "data") or self.traits]
        call = Call.read(entry.holding(others | {"metric": name}), offered, ["by", "label"], key="metric")
        label = entry.get("label").text() if entry.has("label") else call.code.name.rpartition(":")[2]
        stored = OWN_METRIC + fingerprint([call.content(), digests([call.code])])
        settings = " ".join(f"{key}={value}".replace(" ", "") for key, value in call.settings)
        if label.lower() in METRICS or self._labels.setdefault((label, settings), stored) != stored:
            name.fail(f"is {name}, but another metric is called {label}. Give it a label.")
        self.functions[stored] = call
        by = entry.get("by").choice(["item"]) if entry.has("by") else None
        return Request(label, by=by, function=stored, settings=settings)

    def _built_in(self, name: Field, entry: Field) -> Request:
        metric, parameters, traits, fits = name.choice(METRICS), self.parameters, self.traits, self.fits
        of_p_values = metric == "rejection_rate" or (metric in REJECTION_RATES and not parameters and not traits)
        if self.tests and of_p_values and not entry.has("test"):
            entry = entry.holding(entry.named() | {"test": entry.holding(OWN_TEST)})
        given = entry.mapping(["metric", *_keys(metric, entry)])
        dividers = ["item", "category"] if metric == "rise" else ["item"]
        if metric in RECOVERY and "test" not in given:
            dividers += ["index", *traits]
        readers: dict[str, Any] = STATISTIC_READERS | {
            "test": lambda f: f.choice([*TESTS, OWN_TEST]),
            "parameter": lambda f: tuple(
                name.choice([*parameters, *traits, *map(trait_family, traits)]) for name in f.entries()
            ),
            "average": lambda f: f.choice(AVERAGES),
            "by": partial(Field.choice, choices=dividers),
            "bands": _parse_bands,
            "include_fixed": Field.flag,
            "direction": lambda f: f.choice(DIRECTIONS),
            "level": lambda f: f.number(0.5, 0.9999),
            "alpha": lambda f: f.number(0.0001, 0.5),
            "null": Field.number,
            "above": Field.number,
            "points": lambda f: f.integer(2, 401),
            "reach": lambda f: f.number(0.1, 10),
            "density": lambda f: f.choice(["normal", "uniform"]),
            "among": lambda f: tuple(name.choice(fits) for name in f.entries()),
        }
        settings = {key: readers[key](setting) for key, setting in given.items() if key != "metric"}
        request = Request(metric, settings.pop("parameter", ()), **settings)
        _check_combination(request, given, traits)
        if statistic_of(request) in RETURNED and not self.tests:
            name.fail(f"is {name}, which summarises what your own function returns. Add one under fit.")
        return request


def _parse_bands(field: Field) -> tuple[float, ...] | int:
    if isinstance(field.value, str):
        return field.integer(2, 100)
    cuts = tuple(entry.number() for entry in field.entries())
    if len(cuts) > 100 or any(low >= high for low, high in pairwise(cuts)):
        field.refuse("a number of groups, or up to 100 cut points in rising order")
    return cuts


def _check_combination(request: Request, given: dict[str, Field], traits: Collection[str]) -> None:
    if "bands" in given and request.by not in traits:
        given["bands"].fail("needs the trait that it divides. Add by: theta.")
    if "above" in given and "alpha" in given:
        given["above"].fail("is a threshold, and alpha is for a test. Give one of them.")
    for name in request.parameters if request.by else ():
        if (name in (*traits, *map(trait_family, traits))) != request.banded:
            given["by"].fail(f"is {request.by}, which does not divide {name}. Use item for items, a trait for traits.")


def needs(request: Request, traits: Collection[str]) -> set[str]:
    """Return what a worker must compute for this request, beyond what every record holds."""
    if statistic_of(request) in RETURNED:
        return set()
    if needs_misfit(request):
        return {stored_name(request), MISFIT}
    if is_statistic(request) or request.metric in STORED_CRITERIA:
        return {stored_name(request)}
    if request.metric not in RECOVERY:
        return set()
    named = set(request.parameters)
    banded = request.banded
    traits = {*traits, *map(trait_family, traits)}
    of_traits = bool(named & set(traits)) or banded or (not named and RECOVERY[request.metric].of_traits)
    of_items = not banded and (not named or bool(named - set(traits)))
    needed = {"se"} if of_items and needs_se(request) else set()
    if of_items and is_test(request) and request.above is None:
        needed.add(limit_test_name(request))
    if of_traits and (banded or not request.by) and needs_every_score(request):
        needed.add("scores")
    if request.by and banded:
        needed.add(Bands(request.by, request.bands).token())
    return needed
