"""The keys of a spec that say how its results are shown."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from simstudy.fields import Field
from simstudy.metrics.metric import Metric
from simstudy.settings import (
    MAPPING,
    Choice,
    Deferred,
    Flag,
    ReadBy,
    Setting,
    Text,
    Whole,
    any_of,
    mapping_schema,
    one_or_more,
    read_settings,
    setting,
    settings_of,
)
from simstudy.spec.planner import Cell
from simstudy.spec.query import IDENTITY, QUERY_KEYS, SETTING_CHOICES, Query, Vocabulary, parse_query

WINDOWS_DEVICES = r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?"
_CHOICE_KEYS = (*IDENTITY, *SETTING_CHOICES, "where")
_ESTIMATE_KEYS = ("fit", "parameter", "where")
_COLUMNS = Deferred(one_or_more(Text().schema()))
"""Factors and other columns of the results, which only the study's vocabulary can read."""


def _read_limits(written: Field) -> tuple[float, ...]:
    limits = tuple(entry.number() for entry in written.entries())
    if len(limits) != 2 or limits[0] >= limits[1]:
        written.refuse("a lower and a higher number, such as [0, 1]")
    return limits


def _read_references(written: Field) -> tuple[float, ...]:
    return () if str(written).lower() in ("none", "[]") else tuple(entry.number() for entry in written.entries())


_LIMITS = ReadBy(_read_limits, {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2})


class FigureKind(NamedTuple):
    shows: str
    query_keys: tuple[str, ...]
    layout_keys: tuple[str, ...] = ()


FIGURE_KINDS = {
    "metric": FigureKind(
        "a metric by a factor, with [95% Monte Carlo intervals](metrics.md#intervals)",
        tuple(QUERY_KEYS),
        ("x", "lines", "facets", "x_scale", "x_limits", "reference"),
    ),
    "nested-loop": FigureKind("a metric in every cell", tuple(QUERY_KEYS), ("lines", "facets", "reference")),
    "by-theta": FigureKind(
        "a metric that has `by: theta`, by band", tuple(QUERY_KEYS), ("lines", "facets", "reference")
    ),
    "selection": FigureKind("selection rates", _CHOICE_KEYS, ("facets",)),
    "recovery": FigureKind(
        "estimates against true values, in the first chosen cell; traits need `keep_scores`",
        _ESTIMATE_KEYS,
        ("x_limits",),
    ),
    "zip": FigureKind(
        "that cell's intervals, ranked; needs `coverage` among the metrics", _ESTIMATE_KEYS, ("x_limits",)
    ),
}


@dataclass(frozen=True)
class TableSpec:
    name: str
    query: Query
    rows: tuple[str, ...] | None = setting(
        None, _COLUMNS, "Factors, or `fit`, `parameter`, `metric` and the like.", default_text="every factor"
    )
    columns: tuple[str, ...] | None = setting(
        None, _COLUMNS, "Likewise. Results are averaged over the factors in neither rows nor columns."
    )
    digits: int = setting(3, Whole(0, 10), "Decimal places.")
    errors: bool = setting(True, Flag(), "Show Monte Carlo errors.")
    caption: str = setting("", Text(), "The table's caption.", default_text="made from the choice")


@dataclass(frozen=True)
class FigureSpec:
    name: str
    kind: str
    query: Query
    x: str | None = setting(None, _COLUMNS, "The factor or other column along the horizontal axis.")
    lines: tuple[str, ...] | None = setting(None, _COLUMNS, "The columns whose labels each get a line.")
    facets: tuple[str, ...] | None = setting(None, _COLUMNS, "The columns whose labels each get a panel.")
    caption: str = setting("", Text(), "The figure's caption.", default_text="made from the choice")
    note: bool = setting(True, Flag(), "Print the caption inside the figure, so that it can be read by itself.")
    x_label: str = setting("", Text(), "The title of the horizontal axis.", default_text="what it shows")
    y_label: str = setting("", Text(), "The title of the vertical axis.", default_text="what it shows")
    x_limits: tuple[float, float] | None = setting(None, _LIMITS, "The ends of the horizontal axis, as `[low, high]`.")
    y_limits: tuple[float, float] | None = setting(None, _LIMITS, "The ends of the vertical axis.")
    x_scale: str = setting("", Choice(("linear", "log")), "Of a numeric `x`.", default_text="the more even")
    reference: tuple[float, ...] | None = setting(
        None,
        ReadBy(_read_references, {}),
        "Values at which to draw a horizontal line, or `none`.",
        default_text="0, alpha or the nominal coverage",
    )


@dataclass(frozen=True)
class AnovaSpec:
    query: Query
    order: int = setting(2, Whole(1, 10), "The most factors in an interaction.")


TABLE_KEYS = QUERY_KEYS | settings_of(TableSpec)
KIND = Setting("metric", Choice(tuple(FIGURE_KINDS)), "What the figure shows.")
FIGURE_KEYS = {"kind": KIND} | QUERY_KEYS | settings_of(FigureSpec)
ANOVA_KEYS = {key: QUERY_KEYS[key] for key in _CHOICE_KEYS} | settings_of(AnovaSpec)
_LAYOUT_KEYS = FIGURE_KINDS["metric"].layout_keys


@dataclass(frozen=True)
class PresentationKeys:
    tables: Field | None = setting(
        None,
        Deferred(MAPPING | {"additionalProperties": mapping_schema(TABLE_KEYS)}),
        "The report's [tables](reports.md#tables), by name.",
    )
    figures: Field | None = setting(
        None,
        Deferred(MAPPING | {"additionalProperties": mapping_schema(FIGURE_KEYS)}),
        "The report's [figures](reports.md#figures), by name.",
    )
    anova: Field | None = setting(
        None,
        Deferred(one_or_more(any_of(Text().schema(), mapping_schema(ANOVA_KEYS)))),
        "Metrics whose variance is split among the factors; see [Reports](reports.md).",
    )
    agreement: Field | None = setting(None, Deferred(), "Fits with whose scores the others' are correlated.")


@dataclass(frozen=True)
class Presentation:
    tables: list[TableSpec] = field(default_factory=list)
    figures: list[FigureSpec] = field(default_factory=list)
    anova: list[AnovaSpec] = field(default_factory=list)


def vocabulary_of(given: dict[str, Field], cells: tuple[Cell, ...], metrics: tuple[Metric, ...]) -> Vocabulary:
    fits = [planned for cell in cells for planned in cell.fits]
    groups = [name for cell in cells for name in cell.condition.group_names]
    vocabulary = Vocabulary(
        [cell.levels for cell in cells],
        (planned.label for planned in fits),
        (name for planned in fits for name in (*planned.parameters, *planned.derived)),
        (trait for planned in fits for trait in planned.fit.model.traits),
        metrics,
        groups,
    )
    if groups and "group" in map(str.lower, vocabulary.factors):
        given["conditions"].fail("has a factor called group, but the results need that name for the groups. Rename it.")
    if "agreement" in given:
        if not ("keep_scores" in given and given["keep_scores"].flag()):
            given["agreement"].fail("needs every person's score. Add keep_scores: true.")
        vocabulary.add_agreement(parse_agreement(given["agreement"], vocabulary))
    return vocabulary


def check_presentation(given: dict[str, Field], cells: tuple[Cell, ...], metrics: tuple[Metric, ...]) -> None:
    for spec in parse_presentation(given, vocabulary_of(given, cells, metrics)).figures:
        if spec.kind == "zip" and not any(metric.name == "coverage" for metric in metrics):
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
    given = entry.mapping(TABLE_KEYS)
    arguments: dict[str, Any] = read_settings(TableSpec, given) | _layout(given, ("rows", "columns"), vocabulary)
    return TableSpec(name, parse_query(given, vocabulary), **arguments)


def parse_figure(name: str, entry: Field, vocabulary: Vocabulary) -> FigureSpec:
    kind = KIND.read(entry.get("kind")) if entry.has("kind") else KIND.default
    of_every_kind = [key for key in settings_of(FigureSpec) if key not in _LAYOUT_KEYS]
    keys = [*FIGURE_KINDS[kind].query_keys, *FIGURE_KINDS[kind].layout_keys, "kind", *of_every_kind]
    given = entry.mapping(keys, ["metric"] if kind in ("metric", "nested-loop") else [])
    if kind == "by-theta" and not vocabulary.labels["band"]:
        entry.fail("needs a metric within bands. Add {metric: rmse, by: theta} to the metrics.")
    if kind == "selection" and not any(str(metric).startswith("selected_") for metric in vocabulary.labels["metric"]):
        entry.fail("needs a selection rate. Add selected_aic or selected_bic to the metrics.")
    if kind == "nested-loop" and not vocabulary.factors:
        entry.fail("needs a factor to loop over. Choose another kind.")
    arguments: dict[str, Any] = read_settings(FigureSpec, given) | _layout(given, ("x", "lines", "facets"), vocabulary)
    if "x" in given:
        arguments["x"] = given["x"].choice(vocabulary.keys)
    return FigureSpec(name, kind, parse_query(given, vocabulary), **arguments)


def parse_anova(entry: Field, vocabulary: Vocabulary) -> AnovaSpec:
    if not vocabulary.factors:
        entry.fail("needs a factor, but the study has one cell. Remove it.")
    entry = entry if isinstance(entry.value, dict) else entry.holding({"metric": entry})
    given = entry.mapping(ANOVA_KEYS, ["metric"])
    return AnovaSpec(parse_query(given, vocabulary), **read_settings(AnovaSpec, given))


def _layout(given: Mapping[str, Field], keys: tuple[str, ...], vocabulary: Vocabulary) -> dict[str, tuple[str, ...]]:
    layout: dict[str, tuple[str, ...]] = {}
    for key in (key for key in keys if key in given):
        names = () if given[key].value == [] else vocabulary.names(given[key])
        for other, taken in layout.items():
            if repeated := set(names) & set(taken):
                given[key].fail(f"has {repeated.pop()}, and so does {other}. Keep it in one place.")
        layout[key] = names
    return layout
