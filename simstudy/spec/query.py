"""A choice among a study's results, and what they are contrasted with."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from simstudy.errors import suggest
from simstudy.fields import Field, Scalar, read_scalar
from simstudy.metrics.agreement import AGREEMENT
from simstudy.metrics.metric import Metric
from simstudy.metrics.recovery import AVERAGES
from simstudy.settings import MAPPING, Choice, Deferred, Setting
from simstudy.traits.distribution import trait_family

IDENTITY = ("fit", "parameter", "metric", "average", "detail", "item", "index", "band", "group")
"""With the factors, these name a result. Results that differ in them are never averaged.

A study without groups may have a factor called `group`, which then is a factor like any other.
"""
SETTING_CHOICES = {
    "test": Setting(None, Deferred(), "Only the rates of these tests."),
    "alpha": Setting(None, Deferred(), "Only the rates of tests at these levels."),
}
CONTRASTS = ("difference", "percent", "ratio", "correlation")
_LABELS = Setting(None, Deferred(), "Labels in this column of [summary.csv](metrics.md#summarycsv).")
QUERY_KEYS = (
    dict.fromkeys(IDENTITY, _LABELS)
    | SETTING_CHOICES
    | {
        "where": Setting(None, Deferred(MAPPING), "Levels of factors: `{N: [250, 500]}`."),
        "versus": Setting(
            None,
            Deferred(),
            "The other side of a contrast: a fit's label, or what differs, such as `{N: 250}` or `{parameter: d}`.",
        ),
        "contrast": Setting(
            "difference",
            Choice(CONTRASTS),
            "`difference`; `percent`, which is 100 (x - y) / |y|; `ratio`; or `correlation` over data sets.",
        ),
    }
)

Labels = dict[str, Scalar]


@dataclass(frozen=True)
class Query:
    where: Mapping[str, tuple[Scalar, ...]] = field(default_factory=dict)
    versus: Mapping[str, Scalar] = field(default_factory=dict)
    """The labels in which the other side of a contrast differs."""
    contrast: str = QUERY_KEYS["contrast"].default

    def narrowed(self, labels: Mapping[str, Scalar]) -> Self:
        return replace(self, where={**self.where, **{key: (label,) for key, label in labels.items()}})


class Vocabulary:
    """The labels that a study's results can have, known before any is computed."""

    def __init__(
        self,
        cells: Sequence[Labels],
        fits: Iterable[str],
        parameters: Iterable[str],
        traits: Iterable[str],
        metrics: Sequence[Metric],
        groups: Iterable[str],
    ) -> None:
        self.factors, self._metrics = list(cells[0]), metrics
        self.identity = [key for key in IDENTITY if key not in self.factors]
        traits = list(dict.fromkeys(traits))
        labels: dict[str, Iterable[Scalar]] = {
            "fit": fits,
            "parameter": [*parameters, *map(trait_family, traits), *traits],
            "metric": [*(metric.name for metric in metrics), "convergence_rate"],
            "average": AVERAGES,
            "detail": [metric.detail for metric in metrics if metric.detail],
            "band": [name for metric in metrics for name in metric.band_names],
            "group": groups,
        }
        labels |= {name: [cell[name] for cell in cells] for name in self.factors}
        self.labels = {key: list(dict.fromkeys(listed)) for key, listed in labels.items()}
        self.keys = [*self.factors, *self.identity]
        # A statistic's parts, such as types of category, are named only in the records.
        self._any_parameter = any(metric.names_parts for metric in metrics)

    def add_agreement(self, versus: Sequence[str]) -> None:
        if versus:
            self.labels["metric"].append(AGREEMENT)
        self.labels["detail"] += [f"versus={label}" for label in versus]

    def label(self, key: str, written: Field) -> Scalar:
        """Return the label that `written` names: as it is spelt, or else as a number or in another letter case."""
        if key in ("item", "index"):
            return written.integer(0, 10**6)
        for spelling in (str, _settings if key == "detail" else _plain):
            for label in self.labels[key]:
                if spelling(label) == spelling(written.text()):
                    return label
        if key == "group" and key in self.identity and self.labels[key] and written.text().lower() == "all":
            return ""
        if key == "parameter" and self._any_parameter:
            return written.text()
        advice = "Add it to the spec's metrics. " if key == "metric" else ""
        written.fail(
            f"is {written}, which this study lacks. {advice}{suggest(str(written), map(str, self.labels[key]))}"
        )

    def choose(self, key: str, written: Field) -> tuple[Scalar, ...]:
        return tuple(dict.fromkeys(self.label(key, entry) for entry in written.entries()))

    def metrics_with(self, chosen: Mapping[str, Field]) -> Sequence[Metric]:
        """Return the metrics whose settings, among SETTING_CHOICES, have the chosen values."""
        metrics = self._metrics
        for key, written in chosen.items():
            values = {metric: str(value) for metric in metrics if (value := metric.test_settings.get(key)) is not None}
            for entry in written.entries():
                if _plain(entry.text()) not in map(_plain, values.values()):
                    advice = suggest(str(entry), values.values()) if values else "Add a rate of rejection to them."
                    entry.fail(f"is {entry}, which none of the study's metrics has. {advice}")
            wanted = {_plain(entry.text()) for entry in written.entries()}
            metrics = [metric for metric, value in values.items() if _plain(value) in wanted]
        return metrics

    def names(self, written: Field) -> tuple[str, ...]:
        """Read a list of factors and other columns."""
        return tuple(dict.fromkeys(entry.choice(self.keys) for entry in written.entries()))


def _plain(label: Scalar) -> str:
    return str(read_scalar(str(label).replace(",", "."))).lower()


def _settings(detail: Scalar) -> str:
    """Settings may come in any order."""
    return " ".join(sorted("=".join(map(_plain, setting.split("="))) for setting in str(detail).split()))


def parse_query(given: Mapping[str, Field], vocabulary: Vocabulary) -> Query:
    chosen = given["where"].mapping(vocabulary.factors) if "where" in given else {}
    chosen |= {key: given[key] for key in IDENTITY if key in given}
    where = {key: vocabulary.choose(key, written) for key, written in chosen.items()}
    if settings := {key: given[key] for key in SETTING_CHOICES if key in given}:
        metrics = vocabulary.metrics_with(settings)
        for key, labels in {"metric": [m.name for m in metrics], "detail": [m.detail for m in metrics]}.items():
            where[key] = tuple(label for label in where.get(key, dict.fromkeys(labels)) if label in labels)
    if "versus" not in given:
        if "contrast" in given:
            given["contrast"].fail("needs something to compare with. Add versus.")
        return Query(where)
    other = given["versus"]
    sides = other.mapping(vocabulary.keys) if isinstance(other.value, dict) else {"fit": other}
    if not sides:
        other.refuse("a fit's label, or a mapping from factors to levels")
    versus = {key: vocabulary.label(key, written) for key, written in sides.items()}
    if where.get("metric") == (AGREEMENT,) and list(versus) == ["fit"] and not {"detail", "contrast"} & set(given):
        # Agreement is with another fit already, so that is what versus names.
        return Query(where | {"detail": (vocabulary.label("detail", other.holding(f"versus={versus['fit']}")),)})
    if all(set(where.get(key, vocabulary.labels.get(key, ()))) == {label} for key, label in versus.items()):
        other.fail("compares a result with itself. Name another fit or level.")
    return Query(
        where, versus, QUERY_KEYS["contrast"].read(given["contrast"]) if "contrast" in given else Query.contrast
    )
