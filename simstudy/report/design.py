"""A study's design in the ADEMP form of Morris, White and Crowther (2019), with its settings as a spec names them."""

from typing import Any

from simstudy.aggregate.study_findings import StudyFindings
from simstudy.fields import Field
from simstudy.metrics.metric import Metric
from simstudy.report.methods.evaluation import linking_policy, truth_policy
from simstudy.report.wording import listing, metric_name, parameter_name
from simstudy.runs.store.manifest import Manifest
from simstudy.spec.query import Query

_TOLD_APART = ("truth", "seed", "files")
MOST_CHARACTERS = 200
MOST_VARIANTS = 6


def ademp(findings: StudyFindings) -> dict[str, list[str]]:
    manifest, labels = findings.manifest, findings.vocabulary.labels
    named = dict.fromkeys(result.labels["parameter"] for result in findings.select(Query()) if not result.blank)
    settings = [key for key in manifest.cells[0].condition if key not in findings.factors]
    constant = [key for key in settings if len({str(cell.condition.get(key)) for cell in manifest.cells}) == 1]
    others = dict.fromkeys(key for cell in manifest.cells for key in cell.condition if key not in constant)
    return {
        "Aims": [manifest.description or "The spec has no description."],
        "Data-generating mechanisms": [
            *(f"Factor {name}: {', '.join(map(str, labels[name]))}" for name in findings.factors),
            *(f"{key}: {_spelled(manifest.cells[0].condition[key])}" for key in constant if key not in _TOLD_APART),
            *(line for key in others for line in _variants(manifest, key)),
            *truth_policy(manifest),
        ],
        "Estimands": [
            listing(map(parameter_name, filter(None, named))) or "Properties of each fit as a whole",
            *linking_policy(manifest),
        ],
        "Methods": _fits(manifest),
        "Performance measures": ["; ".join(dict.fromkeys(map(_measure, manifest.metrics)))],
    }


def _fits(manifest: Manifest) -> list[str]:
    """List each fit's settings, with every value that a setting has in some cell."""
    fits: dict[str, dict[str, dict[str, None]]] = {}
    for fit in (fit for cell in manifest.cells for fit in cell.fits):
        for key, value in manifest.series[fit.series]["fit"].items():
            if value not in (None, {}, []) and key != "files":
                fits.setdefault(fit.label, {}).setdefault(key, {})[_spelled(value)] = None
    return [
        f"{label}: " + "; ".join(f"{key} {' or '.join(values)}" for key, values in settings.items())
        for label, settings in fits.items()
    ]


def _measure(metric: Metric) -> str:
    text = metric_name(metric.name)
    if metric.parameters:
        text += f" of {listing(map(parameter_name, metric.parameters))}"
    return ", ".join(filter(None, [text, metric.average, metric.by and f"by {metric.by}", metric.detail]))


def _variants(manifest: Manifest, key: str) -> list[str]:
    """Spell out a setting that differs between cells, by the factor that decides it if there is one."""
    values = [_spelled(cell.condition[key]) if key in cell.condition else "none" for cell in manifest.cells]
    for factor in sorted(manifest.factors, key=lambda name: name != key):
        pairs = dict.fromkeys(zip((str(cell.levels[factor]) for cell in manifest.cells), values, strict=True))
        if len(pairs) == len(dict(iter(pairs))):
            spelled = "; ".join(f"{level}: {value}" for level, value in pairs)
            evident = factor == key and all(value in (level, "none") for level, value in pairs)
            return [] if evident else [f"{key}, by {'level' if factor == key else factor}. {spelled}"]
    variants = list(dict.fromkeys(values))
    if len(variants) > MOST_VARIANTS:
        variants[MOST_VARIANTS:] = [f"and {len(variants) - MOST_VARIANTS} more"]
    return [f"{key}, by cell: {'; '.join(variants)}"]


def _spelled(value: Any) -> str:
    text = _written(value)
    return text if len(text) <= MOST_CHARACTERS else text[:MOST_CHARACTERS] + "..."


def _written(value: Any) -> str:
    if isinstance(value, dict):
        arguments = ", ".join(f"{key} = {_written(entry)}" for key, entry in value.items() if key != "dist")
        return f"{value['dist']}({arguments})" if "dist" in value else arguments
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(Field.of(value))
