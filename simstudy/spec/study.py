"""A whole study, checked before any work starts."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from simstudy.fields import Field
from simstudy.metrics.request import Request
from simstudy.plugins.code import Call
from simstudy.spec.execution import EXECUTION_KEYS, Execution, parse_execution
from simstudy.spec.metrics import DEFAULT_METRICS, PLAIN_METRICS, MetricReader, needs
from simstudy.spec.planner import Cell, Planner
from simstudy.spec.presentation import PRESENTATION_KEYS, WINDOWS_DEVICES, check_presentation
from simstudy.spec.shipped import find_file
from simstudy.spec.yaml_file import read_yaml

MOST_REPLICATIONS = 10_000_000
FOLDER_NAME = r"\w[^/\\:*?\"<>|\x00-\x1f]{0,99}"
POLICIES = {
    "truth": ("redraw", "fixed-items", "fixed"),
    "linking": ("population", "none"),
    "failures": ("drop", "drop-all", "keep"),
    "boundary": ("keep", "drop", "fail"),
}
KEYS = (
    *("name", "description", "seed", "replications", "conditions", "vary", "exclude", "fit", "metrics", "keep_scores"),
    *POLICIES,
    *EXECUTION_KEYS,
    *PRESENTATION_KEYS,
)


@dataclass(frozen=True, repr=False)
class Study:
    name: str
    description: str
    replications: int
    cells: tuple[Cell, ...]
    metrics: tuple[Request, ...]
    needs: frozenset[str]
    policies: dict[str, str]
    execution: Execution
    spec: dict[str, Any]
    own_metrics: dict[str, Call]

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
        return f"{self.name}: {len(self.cells):,} cells, {self.replications:,} replications; fits {', '.join(fits)}"

    def with_replications(self, replications: int | None) -> Study:
        if replications is None:
            return self
        return replace(self, replications=Field.of(replications, "replications").integer(1, MOST_REPLICATIONS))


def _parse(root: Field, default_name: str) -> Study:
    given = root.mapping(KEYS, required=["conditions"])
    name = given["name"].text() if "name" in given else default_name
    if "name" in given and (not re.fullmatch(FOLDER_NAME, name) or re.fullmatch(WINDOWS_DEVICES, name)):
        given["name"].refuse("usable as a folder's name")
    policies = {key: given[key].choice(own) if key in given else own[0] for key, own in POLICIES.items()}
    seed = given["seed"].integer(0, 2**63 - 1) if "seed" in given else 1
    cells = Planner(given, seed, policies["truth"]).cells()

    fits = [planned for cell in cells for planned in cell.fits]
    traits = dict.fromkeys(trait for cell in cells for trait in cell.condition.model.traits)
    parameters = dict.fromkeys(name for planned in fits for name in (*planned.parameters, *planned.derived))
    labels, tests = dict.fromkeys(planned.label for planned in fits), any(planned.fit.function for planned in fits)
    reader = MetricReader(parameters, traits, labels, tests)
    usual = DEFAULT_METRICS if traits else ["bias", "rmse"] * bool(parameters) + PLAIN_METRICS
    metrics = reader.read(given.get("metrics", Field.of(usual)))
    if any(
        "omission_rate" in cell.condition.model.violation_parameters and cell.condition.content().get("omission_rate")
        for cell in cells
    ):
        metrics = tuple(dict.fromkeys((*metrics, Request("omission_rate"))))
    check_presentation(given, cells, metrics)
    needed = {need for request in metrics for need in needs(request, traits)}
    needed |= {"se" for call in reader.functions.values() if call.asks_for("errors")}
    if "keep_scores" in given and given["keep_scores"].flag():
        needed.add("scores")
    return Study(
        name,
        given["description"].text() if str(given.get("description", "")).strip() else "",
        given["replications"].integer(1, MOST_REPLICATIONS) if "replications" in given else 100,
        cells,
        metrics,
        frozenset(needed),
        policies,
        parse_execution(given, metrics),
        root.plain(),
        reader.functions,
    )
