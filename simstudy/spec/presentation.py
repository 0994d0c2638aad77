"""The keys of a spec that say how its results are shown."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from simstudy.fields import Field
from simstudy.metrics.request import Request
from simstudy.spec.planner import Cell
from simstudy.spec.query import IDENTITY, QUERY_KEYS, Query, Vocabulary, parse_query

PRESENTATION_KEYS: tuple[str, ...] = ("tables", "figures", "anova", "agreement")
WINDOWS_DEVICES = r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?"
_CHOICE_KEYS = (*IDENTITY, "where")
_ESTIMATE_KEYS = ("fit", "parameter", "where")
FIGURE_KEYS = {
    "metric": (*QUERY_KEYS, "x", "lines", "facets"),
    "nested-loop": (*QUERY_KEYS, "lines", "facets"),
    "by-theta": (*QUERY_KEYS, "lines", "facets"),
    "selection": (*_CHOICE_KEYS, "facets"),
    "recovery": _ESTIMATE_KEYS,
    "zip": _ESTIMATE_KEYS,
}


@dataclass(frozen=True)
class TableSpec:
    name: str
    query: Query
    rows: tuple[str, ...] | None = None
    """None for every factor. Otherwise results are averaged over the factors in neither rows nor columns."""
    columns: tuple[str, ...] | None = None
    digits: int = 3
    errors: bool = True
    caption: str = ""


@dataclass(frozen=True)
class FigureSpec:
    name: str
    kind: str
    query: Query
    x: str | None = None
    lines: tuple[str, ...] | None = None
    facets: tuple[str, ...] | None = None
    caption: str = ""


@dataclass(frozen=True)
class AnovaSpec:
    query: Query
    order: int = 2
    """The most factors in an interaction."""


@dataclass(frozen=True)
class Presentation:
    tables: list[TableSpec] = field(default_factory=list)
    figures: list[FigureSpec] = field(default_factory=list)
    anova: list[AnovaSpec] = field(default_factory=list)


def vocabulary_of(given: dict[str, Field], cells: tuple[Cell, ...], metrics: tuple[Request, ...]) -> Vocabulary:
    fits = [planned for cell in cells for planned in cell.fits]
    vocabulary = Vocabulary(
        [cell.levels for cell in cells],
        (planned.label for planned in fits),
        (name for planned in fits for name in (*planned.parameters, *planned.derived)),
        (trait for planned in fits for trait in planned.fit.model.traits),
        metrics,
    )
    if "agreement" in given:
        if not ("keep_scores" in given and given["keep_scores"].flag()):
            given["agreement"].fail("needs every person's score. Add keep_scores: true.")
        vocabulary.add_agreement(parse_agreement(given["agreement"], vocabulary))
    return vocabulary


def check_presentation(given: dict[str, Field], cells: tuple[Cell, ...], metrics: tuple[Request, ...]) -> None:
    for spec in parse_presentation(given, vocabulary_of(given, cells, metrics)).figures:
        if spec.kind == "zip" and not any(request.metric == "coverage" for request in metrics):
            given["figures"].fail("has a zip plot, which needs standard errors. Add coverage to the metrics.")


def parse_agreement(written: Field, vocabulary: Vocabulary) -> tuple[str, ...]:
    """Return the fits with whose scores those of the others are correlated."""
    fits = vocabulary.labels["fit"]
    if len(fits) < 2:
        written.fail("compares fits, but the study has only one. Add another under fit.")
    every = str(written).lower() in ("all", "true") and str(written) not in fits
    return tuple(map(str, fits if every else vocabulary.choose("fit", written)))


def parse_presentation(given: Mapping[str, Field], vocabulary: Vocabulary) -> Presentation:
    named = {key: _named(given[key]) if key in given else {} for key in ("tables", "figures")}
    return Presentation(
        [parse_table(name, entry, vocabulary) for name, entry in named["tables"].items()],
        [parse_figure(name, entry, vocabulary) for name, entry in named["figures"].items()],
        [parse_anova(entry, vocabulary) for entry in given["anova"].entries()] if "anova" in given else [],
    )


def _named(written: Field) -> dict[str, Field]:
    entries, seen = written.named(), set()
    for name, entry in entries.items():
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}", name) or name.lower() in seen:
            entry.fail("names a file, so it must be unique and hold only letters, digits, - and _. Rename it.")
        if re.fullmatch(WINDOWS_DEVICES, name):
            entry.fail("names a file, and Windows keeps that name for a device. Rename it.")
        seen.add(name.lower())
    return entries


def parse_table(name: str, entry: Field, vocabulary: Vocabulary) -> TableSpec:
    given = entry.mapping([*QUERY_KEYS, "rows", "columns", "digits", "errors", "caption"])
    layout = _layout(given, ("rows", "columns"), vocabulary)
    return TableSpec(
        name,
        parse_query(given, vocabulary),
        layout.get("rows"),
        layout.get("columns"),
        given["digits"].integer(0, 10) if "digits" in given else TableSpec.digits,
        given["errors"].flag() if "errors" in given else TableSpec.errors,
        given["caption"].text() if "caption" in given else "",
    )


def parse_figure(name: str, entry: Field, vocabulary: Vocabulary) -> FigureSpec:
    kind = entry.get("kind").choice(FIGURE_KEYS) if entry.has("kind") else "metric"
    given = entry.mapping([*FIGURE_KEYS[kind], "kind", "caption"], ["metric"] * (kind in ("metric", "nested-loop")))
    if kind == "by-theta" and not vocabulary.labels["band"]:
        entry.fail("needs a metric within bands. Add {metric: rmse, by: theta} to the metrics.")
    if kind == "selection" and not any(str(metric).startswith("selected_") for metric in vocabulary.labels["metric"]):
        entry.fail("needs a selection rate. Add selected_aic or selected_bic to the metrics.")
    if kind == "nested-loop" and not vocabulary.factors:
        entry.fail("needs a factor to loop over. Choose another kind.")
    layout = _layout(given, ("x", "lines", "facets"), vocabulary)
    return FigureSpec(
        name,
        kind,
        parse_query(given, vocabulary),
        given["x"].choice(vocabulary.keys) if "x" in given else None,
        layout.get("lines"),
        layout.get("facets"),
        given["caption"].text() if "caption" in given else "",
    )


def parse_anova(entry: Field, vocabulary: Vocabulary) -> AnovaSpec:
    if not vocabulary.factors:
        entry.fail("needs a factor, but the study has one cell. Remove it.")
    entry = entry if isinstance(entry.value, dict) else entry.holding({"metric": entry})
    given = entry.mapping([*_CHOICE_KEYS, "order"], ["metric"])
    return AnovaSpec(parse_query(given, vocabulary), given["order"].integer(1, 10) if "order" in given else 2)


def _layout(given: Mapping[str, Field], keys: tuple[str, ...], vocabulary: Vocabulary) -> dict[str, tuple[str, ...]]:
    layout: dict[str, tuple[str, ...]] = {}
    for key in filter(given.__contains__, keys):
        names = () if given[key].value == [] else vocabulary.names(given[key])
        for other, taken in layout.items():
            if repeated := set(names) & set(taken):
                given[key].fail(f"has {repeated.pop()}, and so does {other}. Keep it in one place.")
        layout[key] = names
    return layout
