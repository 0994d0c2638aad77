"""The keys of a spec that say how its fits are run."""

from dataclasses import dataclass
from pathlib import Path

from simstudy.fields import Field
from simstudy.metrics.metric import Metric
from simstudy.settings import MAPPING, REQUIRED, Deferred, ListOf, Positive, Text, Whole, any_of, setting

MOST_REPLICATIONS = 10_000_000


@dataclass(frozen=True)
class Precision:
    mcse: dict[str, float]
    """The largest Monte Carlo error allowed, by metric."""
    max_replications: int
    parameters: tuple[str, ...]
    """Empty for all."""


@dataclass(frozen=True)
class Execution:
    folder: Path
    """What the spec's file names are relative to."""
    time_limit: float | None
    precision: Precision | None


@dataclass(frozen=True)
class PrecisionKeys:
    mcse: Field = setting(
        REQUIRED,
        Deferred(any_of(Positive().schema(), MAPPING)),
        "The largest Monte Carlo error allowed: one number, or one for each metric.",
    )
    max_replications: int = setting(REQUIRED, Whole(2, MOST_REPLICATIONS), "The most replications of a cell.")
    parameter: tuple[str, ...] = setting((), ListOf(Text()), "The parameters that count.", default_text="all")

    def for_metrics(self, metrics: tuple[Metric, ...]) -> Precision:
        # Times differ from run to run, and so would the number of replications.
        names = dict.fromkeys(metric.name for metric in metrics if metric.name != "time")
        targets = self.mcse.mapping(names) if isinstance(self.mcse.value, dict) else dict.fromkeys(names, self.mcse)
        if not targets:
            self.mcse.fail("applies to no metric. Name one of the study's metrics, other than time.")
        mcse = {metric: target.positive() for metric, target in targets.items()}
        return Precision(mcse, self.max_replications, self.parameter)
