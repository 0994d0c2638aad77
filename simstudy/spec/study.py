"""A whole study, checked before any work starts."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from simstudy.fields import Field, Scalar
from simstudy.metrics.metric import Metric
from simstudy.metrics.need import Need
from simstudy.settings import (
    MAPPING,
    REQUIRED,
    Choice,
    Deferred,
    Flag,
    Number,
    ReadBy,
    Schema,
    Section,
    Text,
    Whole,
    included,
    one_or_more,
    read_settings,
    required_keys,
    setting,
    settings_of,
)
from simstudy.spec.execution import MOST_REPLICATIONS, Execution, PrecisionKeys
from simstudy.spec.metrics import MetricReader
from simstudy.spec.planner import Cell, Planner
from simstudy.spec.presentation import WINDOWS_DEVICES, PresentationKeys, check_presentation
from simstudy.spec.shipped import find_file
from simstudy.spec.solve import Question, SolveKeys, plan_question, with_targets
from simstudy.spec.yaml_file import read_yaml

FOLDER_NAME = r"\w[^/\\:*?\"<>|\x00-\x1f]{0,99}"
POLICIES = {
    "truth": ("redraw", "fixed-items", "fixed"),
    "linking": ("population", "none"),
    "failures": ("drop", "drop-all", "keep"),
    "boundary": ("keep", "drop", "fail"),
}
"""The choices of each, the default first."""


def _policy(key: str, description: str) -> Any:
    return setting(POLICIES[key][0], Choice(POLICIES[key]), description)


def _defined(name: str) -> Schema:
    """Refer to a part that spec/schema.py defines."""
    return {"$ref": f"#/definitions/{name}"}


def _read_name(field: Field) -> str:
    if not re.fullmatch(FOLDER_NAME, field.text()) or re.fullmatch(WINDOWS_DEVICES, field.text()):
        field.refuse("usable as a folder's name")
    return field.text()


def _read_description(field: Field) -> str:
    return field.text() if str(field).strip() else ""


@dataclass(frozen=True, kw_only=True)
class StudyKeys:
    """The keys at the top of a spec."""

    name: str = setting(
        "",
        ReadBy(_read_name, Text().schema()),
        "Names the default results folder, `results/<name>`.",
        default_text="the file's name",
    )
    description: str = setting("", ReadBy(_read_description), "The study's aim, for the report.")
    seed: int = setting(1, Whole(0, 2**63 - 1), "With the conditions and a replication's number, it decides the data.")
    replications: int = setting(100, Whole(1, MOST_REPLICATIONS), "Data sets in each cell.")
    conditions: Field = setting(
        REQUIRED,
        Deferred(_defined("conditions")),
        "How the data are generated. A list is a crossed factor; anything else is constant.",
    )
    vary: Field | None = setting(
        None, Deferred(_defined("conditions")), "Keys that are varied one at a time, each with its levels."
    )
    exclude: Field | None = setting(
        None, Deferred(one_or_more(MAPPING)), "Cells to leave out, each as a mapping from factors to levels."
    )
    fit: Field | None = setting(
        None,
        Deferred(one_or_more(_defined("fit"))),
        "What is fitted to each data set. By default the generating model.",
    )
    metrics: Field | None = setting(
        None,
        Deferred(one_or_more(_defined("metric"))),
        "[What is reported](metrics.md), each with its Monte Carlo error.",
    )
    truth: str = _policy(
        "truth",
        "`redraw` draws anew in each replication, `fixed-items` draws the items once, and `fixed` the persons too.",
    )
    linking: str = _policy("linking", "Whether the truth is [put on the fit's scale](metrics.md#what-is-compared).")
    failures: str = _policy("failures", "[Which fits count](metrics.md#runaways-and-failures) in summaries.")
    boundary: str = _policy(
        "boundary", "What happens to [estimates that run to a bound](metrics.md#runaways-and-failures)."
    )
    keep_scores: bool = setting(False, Flag(), "Store every person's score.")
    time_limit: float | None = setting(None, Number(0.01), "The [seconds that one fit may take](running.md#faults).")
    precision: PrecisionKeys | None = setting(
        None,
        Section(PrecisionKeys),
        "Run until the [Monte Carlo errors are small enough](running.md#replications-by-precision).",
    )
    solve: SolveKeys | None = setting(
        None, Section(SolveKeys), "Find the [least N, J or other setting](sample-size.md) that meets a target."
    )
    presentation: PresentationKeys = included(PresentationKeys)


KEYS = settings_of(StudyKeys)


@dataclass(frozen=True, repr=False)
class Study:
    """A spec that has been read and checked. `run` and `plan` take one in place of a file."""

    name: str
    description: str
    replications: int
    cells: tuple[Cell, ...]
    metrics: tuple[Metric, ...]
    needs: tuple[Need, ...]
    policies: dict[str, str]
    execution: Execution
    spec: dict[str, Any]
    question: Question | None = None
    """What the spec asks to be solved. `cells` are then those of the search's first stage."""

    @classmethod
    def read(cls, source: str | PathLike[str] | Mapping[str, Any] | Study) -> Study:
        """Read and check a YAML file, a dictionary of the same form, or a shipped study by its name."""
        if isinstance(source, Study):
            return source
        if isinstance(source, Mapping):
            return _parse(Field.of(source), "study")
        path = find_file(Path(source))
        return _parse(read_yaml(path), re.sub(r"[^\w. -]", "_", path.stem))

    def __repr__(self) -> str:
        fits = dict.fromkeys(planned.label for cell in self.cells for planned in cell.fits)
        if self.question:
            cases = len(self.question.cases)
            return f"{self.name}: solves for {self.question.unknown} in {cases:,} cells; fits {', '.join(fits)}"
        return f"{self.name}: {len(self.cells):,} cells, {self.replications:,} replications; fits {', '.join(fits)}"

    def at_levels(self, levels: Sequence[Mapping[str, Scalar]]) -> Study:
        """Return the study with the values that an earlier search tried, if it solves for one."""
        cells = self.question.cells_with(levels) if self.question else ()
        return replace(self, cells=cells) if cells else self

    def with_replications(self, replications: int | None) -> Study:
        if replications is None:
            return self
        return replace(self, replications=KEYS["replications"].read(Field.of(replications, "replications")))


def _parse(root: Field, default_name: str) -> Study:
    given = root.mapping(KEYS, required_keys(KEYS))
    stated = StudyKeys(**read_settings(StudyKeys, given))
    make_planner = partial(Planner, seed=stated.seed, truth=stated.truth)
    if stated.solve:
        question, cells = plan_question(stated.solve, given, make_planner)
    else:
        question, cells = None, make_planner(given).cells()
    reader = MetricReader(cells)
    if question and stated.solve:
        question = with_targets(question, stated.solve.target, reader)
        # The usual metrics would slow down a search that has no use for them.
        others = reader.read(stated.metrics or Field("convergence_rate"))
        metrics = tuple(dict.fromkeys([*(target.metric for target in question.targets), *others]))
    else:
        metrics = reader.read(stated.metrics)
    check_presentation(given, cells, metrics)
    precision = stated.precision.for_metrics(metrics) if stated.precision else None
    return Study(
        stated.name or default_name,
        stated.description,
        stated.replications,
        cells,
        metrics,
        reader.needs(metrics, stated.keep_scores),
        {key: getattr(stated, key) for key in POLICIES},
        Execution(stated.conditions.folder.absolute(), stated.time_limit, precision),
        root.plain(),
        question,
    )
