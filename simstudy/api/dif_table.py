"""The tests of DIF that a fit to a data file reports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.diagnose.context import Undefined, chi_square_p
from simstudy.diagnose.dif.procedure import ADJUSTMENTS
from simstudy.diagnose.dif.statistics import DIF_SETTINGS
from simstudy.fields import Field
from simstudy.settings import Choice, Kind, ListOf, Schema, Section, one_or_more, setting

NONE = "none"
MOST_ITEMS = 100
"""With more, the likelihood-ratio tests take seconds, so they wait to be asked for."""


class Shown(NamedTuple):
    title: str
    effects: tuple[str, ...]


TESTS = {
    "dif_lr": Shown("likelihood ratio", ("dif_signed", "dif_unsigned")),
    "dif_wald": Shown("the Wald test", ("dif_signed", "dif_unsigned")),
    "dif_mh": Shown("Mantel-Haenszel", ("dif_mh_delta", "dif_mh_delta_se")),
    "dif_logistic": Shown("logistic regression", ("dif_logistic_r2",)),
    "dif_sibtest": Shown("SIBTEST", ("dif_sibtest_beta", "dif_sibtest_beta_se")),
}


class TestNames(Kind):
    """Each may be written without its `dif_`."""

    words = (*TESTS, *(name.removeprefix("dif_") for name in TESTS), NONE)

    def read(self, field: Field) -> tuple[str, ...]:
        names = (name.removeprefix("dif_") for name in ListOf(Choice(self.words)).read(field))
        return tuple(dict.fromkeys(f"dif_{name}" for name in names if name != NONE))

    def schema(self) -> Schema:
        return one_or_more({"enum": list(self.words)})


@dataclass(frozen=True)
class DifChoices:
    test: tuple[str, ...] | None = setting(
        None, TestNames(), "Any of `lr`, `wald`, `mh`, `logistic` and `sibtest`, or `none`.", default_text="`lr`"
    )
    parameter: tuple[str, ...] = setting((), DIF_SETTINGS["parameter"].kind, DIF_SETTINGS["parameter"].description)
    purify: bool = setting(False, DIF_SETTINGS["purify"].kind, DIF_SETTINGS["purify"].description)
    adjust: str = setting("bh", Choice(ADJUSTMENTS), DIF_SETTINGS["adjust"].description)


DIF = Section(DifChoices, short_for="test")
NO_DIF = DifChoices(test=())


class DifTable(NamedTuple):
    columns: dict[str, dict[str, Floats]]
    """For each test, its statistics by name, with a value for each item."""
    reasons: dict[str, str]
    """Why other tests are missing."""


def dif_table(choices: DifChoices, find: Callable[..., Floats], items: int) -> DifTable:
    """`find` gives a statistic from its name and settings."""
    table = DifTable({}, {})
    if choices.test is None and items > MOST_ITEMS:
        table.reasons["dif_lr"] = f"it can be slow with more than {MOST_ITEMS} items. Ask for it with dif=lr"
        return table
    for test in ("dif_lr",) if choices.test is None else choices.test:
        try:
            table.columns[test] = _columns(test, choices, find)
        except Undefined as reason:
            table.reasons[test] = str(reason)
    return table


def _columns(test: str, choices: DifChoices, find: Callable[..., Floats]) -> dict[str, Floats]:
    if choices.parameter and test in ("dif_mh", "dif_sibtest"):
        raise Undefined("it tests whole items, and not single parameters")
    settings = {"parameter": choices.parameter, "purify": choices.purify, "adjust": choices.adjust}
    statistic, df = find(test, **settings), find(f"{test}_df", **settings)
    columns = {test: statistic, f"{test}_df": df, f"{test}_p": chi_square_p(statistic, df)}
    if choices.adjust != NONE:
        columns[f"{test}_p_{choices.adjust}"] = find(f"{test}_p", **settings)
    for effect in TESTS[test].effects:
        try:
            values = find(effect, **settings)
        except Undefined:  # The test stands without its effect size, which a fit with covariates lacks.
            continue
        if not np.isnan(values).all():
            columns[effect] = values
    return columns
