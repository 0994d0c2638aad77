"""Results' labels as a paper would print them."""

import re
import sys
from collections.abc import Iterable, Sequence

from simstudy.aggregate.finding import Finding
from simstudy.errors import listing as listing_at_most
from simstudy.fields import Scalar
from simstudy.spec.fits import GENERATING
from simstudy.spec.query import IDENTITY, Query

_CAPITALS = {
    "rmse",
    "mse",
    "mae",
    "rise",
    "aic",
    "bic",
    "dic",
    "waic",
    "loo",
    "se",
    "rmsea",
    "srmsr",
    "ess",
    "cfi",
    "tli",
}
_PHRASES = {"p_dic": "effective parameters", "density_rise": "RISE of the density"}
_PHRASES |= {"log_likelihood": "log-likelihood", "time": "CPU seconds", "agreement": "agreement of scores"}
_STATISTICS = {
    "s_x2": "S-X²",
    "ld_x2": "LD-X²",
    "m2": "M2",
    "m2star": "M2*",
    "stone": "Stone's χ²*",
    "ppp": "posterior predictive",
    "lz": "lz",
    "lz_star": "lz*",
    "zh": "Zh",
    "q3": "Q3",
    "lr": "likelihood-ratio",
    "wald": "Wald",
    "dif_lr": "likelihood-ratio DIF",
    "dif_wald": "Wald DIF",
    "dif_mh": "Mantel-Haenszel",
    "dif_logistic": "logistic regression DIF",
    "dif_sibtest": "SIBTEST",
}
_ENDINGS = {"": "{}", "_df": "df of {}", "_p": "p-value of {}", "_rmsea": "RMSEA of {}", "_person": "persons' {}"}
_PHRASES |= {
    name + ending: phrase.format(title) for name, title in _STATISTICS.items() for ending, phrase in _ENDINGS.items()
}
_PHRASES |= {"max_exposure": "largest exposure rate", "overlap": "test overlap"}
_PHRASES |= {"false_positive_rate": "false-positive rate", "cramers_v": "Cramér's V", "rhat": "R-hat"}
_SETTINGS = {
    "alpha": "\N{GREEK SMALL LETTER ALPHA} = {}",
    "above": "above {}",
    "versus": "against {}",
    "items": "items {}",
}
_AXES = {"N": "Sample size (N)", "J": "Number of items (J)"}
_GREEK = {
    "theta": "θ",
    "beta": "β",
    "xi": "ξ",
    "eta": "η",
    "gamma": "\N{GREEK SMALL LETTER GAMMA}",
    "lambda": "λ",
    "zeta": "ζ",
    "tau": "τ",
    "rho": "\N{GREEK SMALL LETTER RHO}",
}
_QUANTITIES = {
    "link_slope": "linking slope A",
    "link_intercept": "linking intercept B",
    "equated_true_score": "equated true score",
    "equated_observed_score": "equated observed score",
    "score_mean": "mean of the scores",
    "score_variance": "variance of the scores",
    "score_difference": "difference in mean scores",
    "score_beta": "regression of the scores",
}
_MARKS = {"_star": "*", "_prime": "\N{PRIME}"}
_CONTRASTS = {
    "difference": "difference in ",
    "percent": "percent change in ",
    "ratio": "ratio of ",
    "correlation": "correlation over data sets of ",
}
_AVERAGES = {
    "pooled": "pooled over replications",
    "by-parameter": "computed for each parameter, then averaged",
    "by-replication": "computed within each replication, then averaged",
}


def metric_name(metric: Scalar) -> str:
    words = str(metric).replace("selected_", "selection_by_").split("_")
    return _PHRASES.get(str(metric), " ".join(word.upper() if word in _CAPITALS else word for word in words))


def parameter_name(name: Scalar) -> str:
    if name in _QUANTITIES:
        return _QUANTITIES[str(name)]
    stem, number, mark = re.fullmatch(r"(.*?)(\d*)(_star|_prime|)", str(name), re.DOTALL).groups()  # type: ignore[union-attr]
    return _GREEK.get(stem, stem) + number + _MARKS.get(mark, "")


def settings_in(detail: Scalar) -> dict[str, str]:
    """Return the settings that a row's `detail` states, such as `alpha=0.01 test=s_x2`."""
    return dict(re.findall(r"(\w+)=(.*?)(?= \w+=|$)", str(detail), re.DOTALL))


def name_of_test(test: str) -> str:
    name = _STATISTICS.get(test, "the function's" if test == "p" else test)
    return name if name.endswith("TEST") else f"{name} test"


def detail_name(detail: Scalar) -> str:
    """Put a row's settings in words, the test first."""
    settings = settings_in(detail)
    phrases = [name_of_test(settings.pop("test"))] if "test" in settings else []
    if "level" in settings:
        phrases.append(f"nominal level {settings.pop('level')}")
    for key, value in settings.items():
        phrases.append(_SETTINGS.get(key, key.replace("_", " ") + " = {}").format(value.replace("|", ", ")))
    return ", ".join(phrases) or str(detail)


def axis_name(key: str) -> str:
    if key in _AXES:
        return _AXES[key]
    return sentence_case(key.replace("_", " ")) if re.fullmatch(r"[a-z]{2,}(_[a-z]{2,})+", key) else key_name(key)


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def key_name(key: str) -> str:
    return sentence_case(key) if key in IDENTITY else key


def label_text(key: str, label: Scalar) -> str:
    if key == "band" and label:
        trait, _, rest = str(label).partition(" ")
        rest = rest.replace("[-inf", "(-inf").replace("inf", "∞").replace("-", "\N{MINUS SIGN}")
        return f"{parameter_name(trait)} {rest}"
    if key == "group" and label == "":
        return "all"
    if key == "metric":
        return sentence_case(metric_name(label))
    if key == "detail":
        return detail_name(label)
    return parameter_name(label) if key == "parameter" else str(label)


def heading(key: str, label: Scalar) -> str:
    """Return a label that can stand without its column's name."""
    if key == "model" and label:
        return f"{label} data"
    speaks_for_itself = key in IDENTITY and key not in ("item", "index", "group")
    return label_text(key, label) if speaks_for_itself or label == "" else f"{key} = {label}"


def column_heading(key: str, label: Scalar) -> str:
    """Beside other groups, an empty heading would not say that it stands for all of them."""
    if key == "group" and label == "":
        return "All groups"
    return _capitalised(heading(key, label)) if key == "detail" else heading(key, label)


def _capitalised(title: str) -> str:
    """A symbol, such as lz or alpha, keeps its case."""
    return sentence_case(title) if re.match(r"[a-z]{4,}[ -](?!=)", title) else title


def headings(keys: Iterable[str], labels: Iterable[Scalar]) -> str:
    return ", ".join(filter(None, map(heading, keys, labels)))


def panel_title(keys: Sequence[str], labels: Sequence[Scalar]) -> str:
    """A lone letter would not say that it is a parameter."""
    title = headings(keys, labels)
    if list(keys[:1]) == ["detail"]:
        return _capitalised(title)
    return f"Parameter {title}" if list(keys[:1]) == ["parameter"] and len(str(labels[0])) == 1 else title


def listing(words: Iterable[object], last: str = "and") -> str:
    """Unlike a message, a report cuts no list short."""
    return listing_at_most(map(str, words), last, most=sys.maxsize)


def span(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def distinct(findings: Sequence[Finding], key: str) -> list[Scalar]:
    return [label for label in dict.fromkeys(finding.labels.get(key, "") for finding in findings) if label != ""]


def quantity(findings: Sequence[Finding], query: Query) -> str:
    """Name what is shown, such as `Percent change in RMSE`."""
    name = listing(map(metric_name, distinct(findings, "metric")))
    return sentence_case(_CONTRASTS[query.contrast] + name if query.versus else name)


def title(findings: Sequence[Finding], query: Query, factors: Sequence[str]) -> str:
    """Name what is shown, with all that the results have in common."""
    text = quantity(findings, query)
    shared = {
        key: labels[0]
        for key in (*IDENTITY, *factors)
        if len(labels := list({f.labels.get(key, "") for f in findings})) == 1
    }
    if shared.get("parameter"):
        text += f" of {parameter_name(shared['parameter'])}"
    if query.versus:
        text += f", against {headings(query.versus, query.versus.values())}"
    if shared.get("fit") not in (None, "", GENERATING):
        text += f", fitted with {shared['fit']}"
    keys = dict.fromkeys(("detail", "item", "index", "band", *factors, "group"))
    context = [key for key in keys if shared.get(key, "") != ""]
    return text + (f" ({headings(context, map(shared.__getitem__, context))})" if context else "")


def notes(findings: Sequence[Finding], averaged: Sequence[str]) -> list[str]:
    """Say how the values were averaged, what they rest on and what was left out."""
    defined = [finding for finding in findings if not finding.blank]
    said = [f"Means over the cells of {listing(averaged)}."] if averaged else []
    for average, meaning in _AVERAGES.items():
        metrics = distinct([finding for finding in defined if finding.labels["average"] == average], "metric")
        if metrics:
            said.append(f"{sentence_case(listing(map(metric_name, metrics)))}: {meaning}.")
    if defined:
        used, run = ([round(getattr(f, count) / f.cells) for f in defined] for count in ("n_used", "n_attempted"))
        said.append(f"Replications used in a cell: {span(min(used), max(used))} of {span(min(run), max(run))}.")
        counts = {
            "Runaway estimates counted in a value": [finding.n_runaway for finding in defined],
            "Estimates left out of a value, or items with no test": [finding.n_dropped for finding in defined],
        }
        said += [f"{what}: {span(min(found), max(found))}." for what, found in counts.items() if any(found)]
        if not any(finding.n_dropped for finding in defined) and distinct(defined, "parameter"):
            said.append("No estimate was left out.")
        said += [f"{sentence_case(note)}." for note in dict.fromkeys(finding.note for finding in defined) if note]
    reasons = dict.fromkeys(finding.note for finding in findings if finding.blank)
    return [*said, f"Blank where {', or '.join(reasons)}."] if reasons else said
