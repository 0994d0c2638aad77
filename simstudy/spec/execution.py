"""The keys of a spec that say how its fits are run."""

from dataclasses import dataclass
from pathlib import Path

from simstudy.fields import Field
from simstudy.metrics.request import Request

EXECUTION_KEYS = ("time_limit", "precision")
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


def parse_execution(given: dict[str, Field], metrics: tuple[Request, ...]) -> Execution:
    return Execution(
        given["conditions"].folder.absolute(),
        given["time_limit"].number(0.01) if "time_limit" in given else None,
        _parse_precision(given["precision"], metrics) if "precision" in given else None,
    )


def _parse_precision(field: Field, metrics: tuple[Request, ...]) -> Precision:
    given = field.mapping(["mcse", "max_replications", "parameter"], required=["mcse", "max_replications"])
    # Times differ from run to run, and so would the number of replications.
    names = dict.fromkeys(request.metric for request in metrics if request.metric != "time")
    mcse = given["mcse"]
    targets = mcse.mapping(names) if isinstance(mcse.value, dict) else dict.fromkeys(names, mcse)
    if not targets:
        mcse.fail("applies to no metric. Name one of the study's metrics, other than time.")
    return Precision(
        {metric: target.positive() for metric, target in targets.items()},
        given["max_replications"].integer(2, MOST_REPLICATIONS),
        tuple(entry.text() for entry in given["parameter"].entries()) if "parameter" in given else (),
    )
