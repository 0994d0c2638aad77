"""How often the tests of fit reject, over replications of one design."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from simstudy.api.generating import read_condition
from simstudy.arrays import MISSING, Floats
from simstudy.data import Dataset
from simstudy.diagnose.catalogue import Diagnosis
from simstudy.diagnose.context import Undefined
from simstudy.diagnose.nested import NestedFits, check_nested
from simstudy.errors import InputError
from simstudy.estimate.estimator import Method
from simstudy.estimate.result import Result
from simstudy.fields import Field
from simstudy.spec.fits import parse_fit

ALPHA = 0.05
STONE_SAMPLES = 20
"""The fewest that are allowed. Stone's test is no more exact with them than with the default."""


class Comparison(NamedTuple):
    """Gives the p-values of a nested fit, which comes first, as a `Diagnosis` gives those of one fit."""

    results: list[Result]
    data: Dataset
    method: Method

    def find(self, name: str, **_: Any) -> Floats:
        test, tables = name.removesuffix("_p"), [result.estimates.parameters for result in self.results]
        try:
            restriction = check_nested(test, tables, [self.method] * 2, self.data.outline.forms)
        except InputError as refusal:
            raise Undefined(str(refusal)) from None
        return np.array(NestedFits(restriction, *self.results, self.data, self.method).test(test).p)


class Design(NamedTuple):
    conditions: dict[str, Any]
    fit: dict[str, Any]
    missing: float = 0.0
    """The share of responses removed at random. `omission_rate` would not do it in a model of omissions."""
    nested: dict[str, Any] | None = None
    """A fit that is tested against the other."""

    def diagnosis(self, replication: int) -> Diagnosis | Comparison:
        condition = read_condition(self.conditions, seed=1)
        sample = condition.draw(replication)
        fit = parse_fit(Field.of(self.fit, "fit")).for_items(sample.data.items)
        coding = fit.coding(sample.data.items)
        removed = condition.stream(replication, "removed").random(sample.data.responses.shape) < self.missing
        responses = np.where(removed, MISSING, coding.responses(sample.data.responses))
        data = replace(sample.data, stored=responses, items=coding.items)
        if self.nested is not None:
            fits = [parse_fit(Field.of(self.nested, "fit")).for_items(sample.data.items), fit]
            return Comparison([each.estimate(data) for each in fits], data, fit.method)
        return Diagnosis(fit.estimate(data), data, fit.method, sample.data.items, coding)


@dataclass
class Tally:
    """One test's record over the first replications of a design. Each gives some p-values t, of which r reject."""

    replications: int = 0
    given: int = 0
    """The replications that were not blank."""
    r: int = 0
    t: int = 0
    rr: int = 0
    rt: int = 0
    tt: int = 0
    reason: str = ""
    """Why the last blank replication was blank."""
    seconds: float = 0.0

    def add(self, diagnosis: Diagnosis | Comparison, test: str) -> None:
        p = np.empty(0)
        try:
            p = diagnosis.find(f"{test}_p", samples=STONE_SAMPLES)
        except Undefined as blank:
            self.reason = str(blank)
        p = p[np.triu_indices(len(p), 1)] if p.ndim == 2 else p
        r, t = int((p < ALPHA).sum()), int(np.isfinite(p).sum())
        self.replications, self.given = self.replications + 1, self.given + (t > 0)
        self.r, self.t, self.rr, self.rt, self.tt = (
            self.r + r,
            self.t + t,
            self.rr + r * r,
            self.rt + r * t,
            self.tt + t * t,
        )

    @property
    def rate(self) -> float:
        return self.r / self.t

    @property
    def mcse(self) -> float:
        """With the replication as the unit, and never less than independent tests at the nominal level would give."""
        squares = (self.rr - 2 * self.rate * self.rt + self.rate**2 * self.tt) * self.given / max(self.given - 1, 1)
        return max(squares / self.t**2, ALPHA * (1 - ALPHA) / self.t) ** 0.5


def extend(tallies: dict[str, Tally], design: Design) -> None:
    """Add the next replication to each test's tally. They share its time, as they share its fit."""
    started = time.process_time()
    diagnosis = design.diagnosis(1 + min(tally.replications for tally in tallies.values()))
    for test, tally in tallies.items():
        tally.add(diagnosis, test)
    for tally in tallies.values():
        tally.seconds = round(tally.seconds + time.process_time() - started, 3)


def tallies_of(design: Design, tests: Iterable[str], replications: int) -> dict[str, Tally]:
    tallies = {test: Tally() for test in tests}
    for _ in range(replications):
        extend(tallies, design)
    return tallies
