"""A study's design in the ADEMP form of Morris, White and Crowther (2019), and as a methods paragraph."""

import math
from collections import Counter
from typing import Any

from simstudy.aggregate.study_findings import StudyFindings
from simstudy.estimate.priors import WEAK
from simstudy.fields import Field
from simstudy.metrics.metric import Metric
from simstudy.report.solution import search_method
from simstudy.report.wording import listing, metric_name, parameter_name, span
from simstudy.runs.store.manifest import Manifest
from simstudy.spec.query import Query

_POLICIES = {
    ("truth", "redraw"): "Item parameters and persons were drawn anew in each replication.",
    ("truth", "fixed-items"): "Item parameters were drawn once, and persons anew in each replication.",
    ("truth", "fixed"): "Item parameters and persons were drawn once and held fixed.",
    ("linking", "population"): "True values were put on the fit's scale by the population's mean and SD.",
    ("linking", "none"): "Estimates were compared with true values without linking.",
    ("failures", "drop"): "Summaries use the fits that converged",
    ("failures", "drop-all"): "Summaries use the replications in which every fit converged",
    ("failures", "keep"): "Summaries use every fit that gave estimates",
    ("boundary", "drop"): "estimates that ran to a bound were left out",
    ("boundary", "keep"): "estimates that ran to a bound were kept there, and results are also given without them",
    ("boundary", "fail"): "a fit with an estimate that ran to a bound counts as failed",
}
_METHODS = {
    "mml": "marginal maximum likelihood",
    "bayes": "posterior means from Markov chain Monte Carlo",
    "uls": "unweighted least squares",
    "direct": "direct scoring",
}
_GIVEN_ITEMS = "Item parameters were held at their given values, and persons were drawn anew in each replication."
_TOLD_APART = ("truth", "seed", "files")
MOST_CHARACTERS = 200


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
            *_of_items(manifest, "truth"),
        ],
        "Estimands": [
            listing(map(parameter_name, filter(None, named))) or "Properties of each fit as a whole",
            *_of_items(manifest, "linking"),
        ],
        "Methods": [f"{label}: {'; '.join(descriptions)}" for label, descriptions in _fits(manifest).items()],
        "Performance measures": ["; ".join(dict.fromkeys(map(_measure, manifest.metrics)))],
    }


def methods_paragraph(findings: StudyFindings) -> str:
    manifest, status = findings.manifest, findings.status
    cells, done, failed = len(manifest.cells), status["done"], int(status["failed"].sum())
    models = dict.fromkeys(cell.condition["model"] for cell in manifest.cells)
    factors = [f"{name} ({', '.join(map(str, findings.vocabulary.labels[name]))})" for name in findings.factors]
    sizes = {key: Counter(cell.condition.get(key) for cell in manifest.cells) for key in ("N", "J")}
    fixed = [f"{key} = {next(iter(own))}" for key, own in sizes.items() if len(own) == 1 and None not in own]
    metrics = dict.fromkeys(metric_name(metric.name) for metric in manifest.metrics)
    drawn = [
        f"{parameter_name(key)} ~ {_spelled(value)}"
        for key, value in manifest.cells[0].condition.items()
        if isinstance(value, dict) and "dist" in value and all(c.condition.get(key) == value for c in manifest.cells)
    ]
    source = f"from the {listing(models)} model{'s' * (len(models) > 1)}"
    source = source if _has_items(manifest) else f"by {listing(models)}"
    seed = findings.summariser.spec.get("seed", 1)
    return " ".join(
        [
            f"Data were generated {source}"
            + f", with {listing(fixed)}" * bool(fixed)
            + f", in {cells:,} cell{'s' * (cells > 1)}"
            + f" defined by {listing(factors)}" * bool(factors)
            + ", not fully crossed" * (cells < math.prod(len(findings.vocabulary.labels[n]) for n in findings.factors))
            + f". Each cell had {span(done.min(), done.max())} replications (seed {seed}).",
            *([search_method(manifest.solved)] if manifest.solved else []),
            *["Cells were extended until a target Monte Carlo error or a cap was reached."] * bool(manifest.precision),
            *[f"In every cell, {listing(drawn)}."] * bool(drawn),
            *_of_items(manifest, "truth"),
            "The data were analysed with "
            + listing(f"{label} ({'; '.join(own)})" for label, own in _fits(manifest).items())
            + f". Of {done.sum():,} fits, {failed or 'none':{',' * bool(failed)}} failed, and no data set was redrawn.",
            ", and ".join([_policy(manifest, "failures"), *_of_items(manifest, "boundary")]) + ".",
            *_of_items(manifest, "linking"),
            f"We report {listing(metrics)}, with Monte Carlo standard errors that take the replication as the unit.",
            f"The study was run with simstudy {manifest.environment['simstudy']}.",
        ]
    )


def _policy(manifest: Manifest, key: str) -> str:
    return _POLICIES[key, manifest.policies[key]]


def _has_items(manifest: Manifest) -> bool:
    """A study whose data come from a user's function has no item model, and so no truth of its kind."""
    return "truth" in manifest.cells[0].condition


def _of_items(manifest: Manifest, key: str) -> list[str]:
    """Return the sentence on a policy for items and persons, or none if the study has neither."""
    if key == "truth" and manifest.policies[key] != "fixed" and not _draws_items(manifest):
        return [_GIVEN_ITEMS] * _has_items(manifest)
    return [_policy(manifest, key)] * _has_items(manifest)


def _draws_items(manifest: Manifest) -> bool:
    def is_drawn(value: Any) -> bool:
        if isinstance(value, dict):
            return "dist" in value or "mix" in value or any(map(is_drawn, value.values()))
        return isinstance(value, list) and any(map(is_drawn, value))

    traits = ("theta", "xi", "eta")
    return any(is_drawn(value) for cell in manifest.cells for key, value in cell.condition.items() if key not in traits)


def _fits(manifest: Manifest) -> dict[str, list[str]]:
    """Describe each fit, once for each model and method that it has in some cell."""
    fits: dict[str, dict[tuple[str, str], list[dict[str, Any]]]] = {}
    for fit in (fit for cell in manifest.cells for fit in cell.fits):
        settings = manifest.series[fit.series]["fit"]
        fits.setdefault(fit.label, {}).setdefault((settings["model"], settings["method"]), []).append(settings)
    return {label: [_fit(label, variants) for variants in kinds.values()] for label, kinds in fits.items()}


def _fit(label: str, variants: list[dict[str, Any]]) -> str:
    settings = variants[0]
    method, priors = settings["method"], settings.get("priors")
    name = "the marginal posterior mode" if method == "mml" and priors else _METHODS.get(method, method)
    name = f"the function {settings['function']}" if method == "function" else name
    told = ("model", "method", "scores", "tolerance", "max_iterations", "draws", "max_draws", "function", "files")
    others: dict[str, dict[str, None]] = {}
    for key, value in (setting for variant in variants for setting in variant.items()):
        if key not in told and value not in (None, {}, []):
            others.setdefault(key, {})[_spelled(value)] = None
    weak = [f"N({WEAK.mean:g}, SD {WEAK.sd:g}) priors on {'other' if priors else 'the'} item parameters"]
    scores = [f"{settings['scores'].upper()} scores"] * (method not in ("direct", "function"))
    model = "" if settings["model"] in (label.lower(), "function") else f"{settings['model']} by "
    stated = (f"{key} {' or '.join(values)}" for key, values in others.items())
    return ", ".join([model + name, *stated, *weak * (method == "bayes"), *scores])


def _measure(metric: Metric) -> str:
    text = metric_name(metric.name) + f" of {listing(map(parameter_name, metric.parameters))}" * bool(metric.parameters)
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
    return [f"{key}, by cell: {'; '.join(variants[:6])}" + f"; and {len(variants) - 6} more" * (len(variants) > 6)]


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
