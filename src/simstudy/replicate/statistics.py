"""The statistics of one fit that a study's metrics need."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import MISSING, Floats
from simstudy.diagnose.catalogue import DIAGNOSTICS, Diagnosis
from simstudy.diagnose.evidence import Undefined
from simstudy.estimate.result import Estimates, Scores
from simstudy.fields import read_scalar
from simstudy.metrics.recovery import trait_family
from simstudy.metrics.rise import RiseGrid
from simstudy.metrics.statistics import STATISTICS
from simstudy.model.scoring import Coding
from simstudy.replicate.align import Truth
from simstudy.replicate.curves import by_category_type, curve_errors
from simstudy.replicate.record import Columns
from simstudy.replicate.tables import join_rows

Entry = tuple[str, Floats, bool]
"""The end of the stored name, the values, and whether they have a row for each item."""


@dataclass(frozen=True)
class Statistician:
    truth: Truth
    coding: Coding
    traits: tuple[str, ...]
    scores: Scores
    estimates: Estimates | None
    values: Floats
    """The estimates after any reflection."""
    diagnosis: Diagnosis

    def table(self, needs: list[str]) -> Columns:
        tables = []
        for need in (need for need in needs if need.split()[0] in STATISTICS):
            for part, values, by_item in self._entries(need):
                items = np.indices(values.shape)[0].ravel() + 1 if by_item else np.zeros(values.size, int)
                tables.append(
                    {"name": np.full(values.size, need + part, object), "item": items, "value": values.ravel()}
                )
        return join_rows(tables)

    def _entries(self, need: str) -> Iterator[Entry]:
        name, *settings = need.split()
        if name == "rise":
            yield from self._rise(need)
        elif name == "omission_rate":
            sample = self.truth.sample
            blank = sample.responses == MISSING
            yield "", np.mean(sample.responses[~blank] == 0 if sample.items[0].kind == "omissions" else blank), False
        elif name == "true_reliability":
            for trait, own in zip(self.traits, self.scores.estimate.T, strict=True):
                if trait in self.truth.traits and np.ptp(own):
                    yield f"|{trait_family(trait)}", np.corrcoef(own, self.truth.traits[trait])[0, 1] ** 2, False
        else:
            try:
                values = self.diagnosis.find(
                    name, **{key: read_scalar(text) for key, text in (s.split("=") for s in settings)}
                )
            except Undefined:
                return
            if DIAGNOSTICS[name].over == "traits":
                yield from (
                    (f"|{trait_family(trait)}", own, False) for trait, own in zip(self.traits, values, strict=True)
                )
            else:
                yield "", values, values.ndim > 0

    def _rise(self, need: str) -> Iterator[Entry]:
        grid = RiseGrid.from_token(need.removesuffix(" category"))
        errors = self.estimates and curve_errors(self.truth, self.estimates.form, self.values, self.coding, grid)
        if errors and need.endswith("category"):
            yield from ((f"|{name}", own, True) for name, own in by_category_type(errors, self.coding.items).items())
        elif errors:
            yield "", np.array([sum(own.tolist()) / len(own) for own in errors]), True
