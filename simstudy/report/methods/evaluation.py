"""How a study's fits were judged, in sentences."""

from typing import Any

from simstudy.aggregate.study_findings import StudyFindings
from simstudy.metrics.means import Rejections
from simstudy.report.methods.notation import either, is_trait, percent, written
from simstudy.report.wording import listing, metric_name, name_of_test
from simstudy.runs.store.manifest import Manifest

_TRUTH = {
    "redraw": "Item parameters and persons were drawn anew in each replication.",
    "fixed-items": "Item parameters were drawn once, and persons anew in each replication.",
    "fixed": "Item parameters and persons were drawn once and held fixed.",
}
_GIVEN_ITEMS = "Item parameters were held at their given values, and persons were drawn anew in each replication."
_LINKING = {
    "population": "Where their scales differed, estimates and true values were linked by the true transformation.",
    "none": "Estimates were compared with true values without linking.",
}
_FAILURES = {
    "drop": "The results rest on the fits that converged",
    "drop-all": "The results rest on the replications in which every fit converged",
    "keep": "The results rest on every fit that gave estimates",
}
_BOUNDARY = {
    "drop": "Estimates that ran to a bound were left out.",
    "keep": "Estimates that ran to a bound were kept at it, and any affected result is also given without them.",
    "fail": "A fit with an estimate that ran to a bound counted as failed.",
}
_SOURCES = {
    "s_x2": "Orlando & Thissen, 2000",
    "ld_x2": "Chen & Thissen, 1997",
    "m2": "Maydeu-Olivares & Joe, 2006",
    "m2star": "Cai & Hansen, 2013",
    "stone": "Stone, 2000",
    "lz": "Drasgow et al., 1985",
    "lz_star": "Snijders, 2001",
    "dif_lr": "Thissen et al., 1993",
    "dif_wald": "Lord, 1980",
    "dif_mh": "Holland & Thayer, 1988",
    "dif_logistic": "Swaminathan & Rogers, 1990",
    "dif_sibtest": "Shealy & Stout, 1993",
}
_ADJUSTMENTS = {"bh": "Benjamini-Hochberg", "holm": "Holm", "bonferroni": "Bonferroni"}
_AVERAGES = {
    "pooled": "pooled over items or persons and replications",
    "by-parameter": "computed for each parameter and then averaged",
    "by-replication": "computed within each replication and then averaged",
}


def has_items(manifest: Manifest) -> bool:
    """A study whose data come from a user's function has no item model, and so no truth of its kind."""
    return "truth" in manifest.cells[0].condition


def truth_policy(manifest: Manifest) -> list[str]:
    if not has_items(manifest):
        return []
    policy = manifest.policies["truth"]
    return [_TRUTH[policy] if policy == "fixed" or _draws_items(manifest) else _GIVEN_ITEMS]


def linking_policy(manifest: Manifest) -> list[str]:
    return [_LINKING[manifest.policies["linking"]]] if has_items(manifest) else []


def _draws_items(manifest: Manifest) -> bool:
    def is_drawn(value: Any) -> bool:
        if isinstance(value, dict):
            return "dist" in value or "mix" in value or any(map(is_drawn, of_items(value)))
        return isinstance(value, list) and any(map(is_drawn, value))

    def of_items(content: dict[str, Any]) -> list[Any]:
        return [value for key, value in content.items() if key != "covariates" and not is_trait(key)]

    return any("parameter_draws" in cell.condition or is_drawn(cell.condition) for cell in manifest.cells)


def evaluation(findings: StudyFindings) -> list[str]:
    manifest, status = findings.manifest, findings.status
    done, failed = int(status["done"].sum()), int(status["failed"].sum())
    if failed:
        counted = f"Of the {done:,} fits, {failed:,} ({percent(failed / done)}) failed."
        sentences = [counted, f"{_FAILURES[manifest.policies['failures']]}, and no data set was drawn again."]
    else:
        sentences = [f"None of the {done:,} fits failed."]
    summary = findings.summary()
    if summary["parameter"].fillna("").ne("").any() and has_items(manifest):
        sentences += [_BOUNDARY[manifest.policies["boundary"]], *linking_policy(manifest)]
    names = dict.fromkeys(metric_name(metric.name) for metric in manifest.metrics)
    sentences.append(f"We report the {listing(names)}.")
    for average, meaning in _AVERAGES.items():
        if averaged := summary.loc[summary["average"] == average, "metric"].unique().tolist():
            sentences.append(
                f"The {listing(map(metric_name, averaged))} {'was' if len(averaged) == 1 else 'were'} {meaning}."
            )
    tested = [metric for metric in manifest.metrics if isinstance(metric, Rejections)]
    if tested:
        levels = either(dict.fromkeys(written(metric.alpha) for metric in tested))
        sentences.append(
            f"The rates are those of {listing(dict.fromkeys(map(_test, tested)))}, at a level of {levels}."
        )
    seed = findings.summariser.spec.get("seed", 1)
    return [
        *sentences,
        "Each result has its Monte Carlo standard error, with the replication as the unit (Morris et al., 2019).",
        f"The study was run with simstudy {manifest.environment['simstudy']} and the seed {seed}.",
    ]


def _test(metric: Rejections) -> str:
    settings = metric.stored()
    test = settings["test"]
    text = f"the {name_of_test(test).removeprefix('the ')}" + (f" ({_SOURCES[test]})" if test in _SOURCES else "")
    if settings.get("versus"):
        text += f" against the fit “{settings['versus']}”"
    extras = ["purified anchors"] if settings.get("purify") else []
    if settings.get("adjust") in _ADJUSTMENTS:
        extras.append(f"the {_ADJUSTMENTS[settings['adjust']]} adjustment")
    return f"{text} with {listing(extras)}" if extras else text
