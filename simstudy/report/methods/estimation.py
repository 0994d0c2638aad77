"""How a study's data were fitted, in sentences."""

from collections.abc import Iterator
from typing import Any

from simstudy.errors import counted
from simstudy.estimate.priors import WEAK
from simstudy.metrics.outcome import StoredFit
from simstudy.model import MODELS
from simstudy.model.contract import NeedsRestarts
from simstudy.report.methods import models, notation
from simstudy.report.methods.clauses import Clause, Clauses, merged
from simstudy.report.methods.notation import percent, symbol, written
from simstudy.report.wording import listing
from simstudy.runs.store.manifest import Manifest, StoredCell
from simstudy.spec.fits import GENERATING

Content = dict[str, Any]
_METHODS = {
    "mml": "by marginal maximum likelihood",
    "bayes": "by Markov chain Monte Carlo",
    "uls": "by unweighted least squares",
}
_SCORES = {
    "eap": "expected a posteriori (EAP) scores",
    "map": "maximum a posteriori scores",
    "ml": "maximum likelihood scores",
    "wle": "weighted likelihood scores (Warm, 1989)",
    "sum-eap": "expected a posteriori scores for each summed score",
    "plausible": "plausible values (Mislevy, 1991)",
}
_SCORING = {
    "first-attempt": "the first attempt as right or wrong",
    "dichotomous": "each item as right or wrong",
    "partial": "each item by the options judged correctly",
    "ripkey": "each item by the correct options selected, or 0 if too many were",
    "omit-as-incorrect": "omissions as wrong",
}
_LINKS = {
    "stocking-lord": "test characteristic curves (Stocking & Lord, 1983)",
    "haebara": "item characteristic curves (Haebara, 1980)",
    "mean-mean": "the mean-mean method (Kolen & Brennan, 2014)",
    "mean-sigma": "the mean-sigma method (Kolen & Brennan, 2014)",
    "fixed-parameter": "fixing the common items' parameters (Kolen & Brennan, 2014)",
}
_SELECTIONS = {
    "information": "by maximum Fisher information",
    "kl": "by Kullback-Leibler information (Chang & Ying, 1996)",
    "a-stratified": "by a-stratification (Chang & Ying, 1999)",
    "random": "at random",
    "in-order": "in the order of the bank",
}
_SIMPLE = {
    "attempts": "using the first {} attempts",
    "options": "taking items to have {} options",
    "design": "with the items on the traits {}",
    "restarts": "with {} restarts",
    "plausible_values": "with {} values for each person",
}
_OF_METHOD = ("tolerance", "max_iterations", "draws", "max_draws", "rhat", "ess")
_OF_MODEL = ("model", "members", "pattern", "testlets", "files")
FIRST_WITH_RESTARTS = (0, 2)
"""The release from which models with local peaks are searched."""


def estimation(manifest: Manifest) -> list[str]:
    uses: dict[str, list[tuple[StoredCell, StoredFit, Content]]] = {}
    for cell in manifest.cells:
        for fit in cell.fits:
            uses.setdefault(fit.label, []).append((cell, fit, manifest.series[fit.series]["fit"]))
    introduced = {name for cell in manifest.cells for name in models.names_in(cell.condition)}
    subjects, details = {}, {}
    for label, used in uses.items():
        subjects[label] = _subject([(cell, content) for cell, _, content in used], introduced)
        details[label] = merged([(cell, _clauses(content, fit)) for cell, fit, content in used])
        if len(used) < len(manifest.cells):
            details[label]["where"] = f"in {len(used)} of the conditions"

    sentences = _fits(subjects, details)
    release = tuple(int(part) for part in manifest.environment["simstudy"].split(".")[:2])
    algorithms = (_algorithm(content, fit, release) for used in uses.values() for _, fit, content in used)
    return sentences + list(dict.fromkeys(sentence for each in algorithms for sentence in each))


def _fits(subjects: dict[str, str], details: dict[str, dict[str, str]]) -> list[str]:
    """What all fits have in common is said once."""
    first, *others = details.values()
    common = [topic for topic, text in first.items() if all(other.get(topic) == text for other in others)]
    shared = _strung([first[topic] for topic in common])
    distinct = list(dict.fromkeys(subjects.values()))
    if not others:
        return [f"Each data set was fitted with {distinct[0]}{f', {shared}' if shared else ''}."]
    particular = {
        label: _strung([text for topic, text in said.items() if topic not in common]) for label, said in details.items()
    }
    ways = []
    for label, subject in subjects.items():
        way = ", ".join(filter(None, [subject if len(distinct) > 1 else "", particular[label]]))
        repeats_name = label.lower() in MODELS or label.split()[0] == GENERATING
        ways.append(way if repeats_name and way else f"{way} [“{label}”]".strip())
    if any(particular.values()):
        numbered = "; ".join(f"({number}) {way}" for number, way in enumerate(ways, 1))
        model = f" with {distinct[0]}" if len(distinct) == 1 else ""
        sentences = [f"Each data set was fitted{model} in {len(ways)} ways: {numbered}."]
    else:
        sentences = [f"Each data set was fitted with {listing(ways if len(distinct) > 1 else distinct)}."]
    return [*sentences, f"All fits were made {shared}."] if shared else sentences


def _strung(clauses: list[str]) -> str:
    """Join clauses. Those that begin with `with` share that word."""
    having = [clause.removeprefix("with ") for clause in clauses if clause.startswith("with ")]
    others = [clause for clause in clauses if not clause.startswith("with ")]
    return ", ".join([*others, f"with {listing(having)}"] if having else others)


def _subject(used: list[tuple[StoredCell, Content]], introduced: set[str]) -> str:
    """Name what was fitted. A model that is not yet `introduced` gets its full name."""

    def named(content: Content) -> str:
        if "function" in content:
            return notation.function(content)
        names = models.names_in(content)
        return listing(models.short_name({"model": n}) if n in introduced else models.full_name(n) for n in names)

    fitted = {content["model"] for _, content in used}
    if len(fitted) > 1 and all(content["model"] == cell.condition["model"] for cell, content in used):
        text = "the model that generated it"
    else:
        (text,) = merged([(cell, {"model": Clause("{}", named(content))}) for cell, content in used]).values()
    introduced.update(name for _, content in used for name in models.names_in(content))
    return text


def _clauses(content: Content, fit: StoredFit) -> Clauses:
    """Each clause can follow the name of a model, or the words `all fits were made`."""
    left = {key: value for key, value in content.items() if key not in (*_OF_METHOD, *_OF_MODEL)}
    clauses = models.structure(content)
    for key in (*clauses, "function", "settings"):
        left.pop(key, None)
    method, priors, known = left.pop("method"), left.pop("priors", None), left.pop("known", None)
    if scoring := left.pop("scoring", None):
        rule = _SCORING.get(scoring, scoring) if isinstance(scoring, str) else f"by {notation.function(scoring)}"
        clauses["scoring"] = Clause("after scoring {}", rule)
    if known:
        which = notation.items(known["items"]) if "items" in known else "the items"
        clauses["known"] = Clause("with {}", f"{which} held at {_known_values(known)}")
    if rules := left.pop("adaptive", None):
        clauses["adaptive"] = Clause("as an adaptive test {}", _adaptive(rules))
    if _estimates(content):
        clauses["method"] = Clause(
            "{}", "by the marginal posterior mode" if method == "mml" and priors else _METHODS[method]
        )
        if stated := _priors(priors or {}, method):
            clauses["priors"] = Clause("with the priors {}", stated)
    clauses |= _groups(left, fit) | _population(left)
    if (scores := left.pop("scores", None)) and method not in ("direct", "function"):
        clauses["scores"] = Clause("with {}", _SCORES[scores])
    return clauses | {
        key: Clause(_SIMPLE.get(key, f"with {key} = {{}}"), written(value)) for key, value in left.items()
    }


def _estimates(content: Content) -> bool:
    """Whether simstudy's own estimator is at work. It is not if all items come from the truth or a calibration."""
    known = content.get("known")
    return content["method"] in _METHODS and not (known and "items" not in known and known["from"] != "table")


def _known_values(known: Content) -> str:
    if known["from"] != "calibration":
        return "their true values" if known["from"] == "truth" else "given values"
    how = _METHODS.get(known["estimation"]["method"], "")
    priors = _priors(known["estimation"].get("priors", {}), known["estimation"]["method"])
    return f"their estimates {how} from another sample of {written(known['N'])}" + (
        f" (priors {priors})" if priors else ""
    )


def _priors(priors: Content, method: str) -> str:
    stated = [f"{symbol(name)} ~ {written(density)}" for name, density in priors.items()]
    if method == "bayes":
        stated.append(
            f"{written(WEAK.content())} for {'any other item parameter' if stated else 'all item parameters'}"
        )
    return listing(stated)


def _adaptive(rules: Content) -> str:
    select = rules["select"]
    said = [
        "that chose items " + (_SELECTIONS[select] if isinstance(select, str) else f"by {notation.function(select)}")
    ]
    if "strata" in rules:
        said.append(f"in {rules['strata']} strata")
    if "start" in rules:
        said.append(f"starting at θ = {written(rules['start'])}")
    if rules.get("randomesque", 1) > 1:
        said.append(f"at random among the best {rules['randomesque']}")
    if "max_exposure" in rules:
        said.append(f"with exposure limited to {percent(rules['max_exposure'])} (Sympson & Hetter, 1985)")
    if "content" in rules:
        quotas = listing(f"{percent(area['share'])} from {notation.items(area['items'])}" for area in rules["content"])
        said.append(f"taking {quotas} (Kingsbury & Zara, 1989)")
    ends = [f"after {counted(rules['max_items'], 'item')}" if "max_items" in rules else "with the bank"]
    if "se" in rules:
        ends.append(f"once the standard error was below {written(rules['se'])}")
    if "cut" in rules:
        ends.append(f"once the {percent(rules['confidence'])} interval excluded {listing(map(written, rules['cut']))}")
    least = f", but not before {rules['min_items']} items" if rules.get("min_items", 1) > 1 else ""
    return f"{', '.join(said)}{', and' if len(said) > 1 else ' and'} ended {notation.either(ends)}{least}"


def _groups(left: Content, fit: StoredFit) -> Clauses:
    """Take the keys about groups and fixed values out of `left`, and say what they mean."""
    how, anchors, differ = left.pop("groups", "equal"), left.pop("anchors", None), left.pop("differ", None)
    link, equal = left.pop("link", {"method": "stocking-lord"}), left.pop("distributions", "free") == "equal"
    clauses = {}
    if fit.groups and how == "ignore":
        clauses["groups"] = Clause("with {}", "the groups pooled")
    elif fit.groups and how == "separate":
        clauses["groups"] = Clause(
            "with {}", f"each group calibrated separately and linked by {_LINKS[link['method']]}"
        )
    elif fit.groups:
        moments = "one trait distribution for all" if equal else "the mean and variance free in all but the first"
        clauses["groups"] = Clause("with {}", f"the groups calibrated concurrently ({moments})")
    if anchors is not None:
        clauses["anchors"] = Clause("with {} as anchors", notation.items(anchors) if anchors else "no items")
    if differ:
        clauses["differ"] = Clause("with {} free to differ between groups", listing(map(_of_items, differ)))
    if fit.groups and how == "equal" and anchors is None and not differ:
        clauses["anchors"] = Clause("with {} equal across groups", "all items")
    if held := left.pop("fix", None):
        values = (f"{_of_items(each)} fixed at {listing(map(written, each['values']))}" for each in held)
        clauses["fix"] = Clause("with {}", listing(values))
    return clauses


def _of_items(entry: Content) -> str:
    return symbol(entry["parameter"]) + (f" of {notation.items(entry['items'])}" if "items" in entry else "")


def _population(left: Content) -> Clauses:
    """Take the keys about the traits' distribution out of `left`, and say what they mean."""
    clauses = {}
    for key in [key for key in left if key.endswith(("_mean", "_variance")) or key == "correlation"]:
        value, name = left.pop(key), "the traits' correlation" if key == "correlation" else symbol(key)
        state = {"free": "estimated", "equal": "equal across groups"}.get(str(value), f"set to {written(value)}")
        clauses[key] = Clause(f"with {name} {{}}", state)
    if covariates := left.pop("covariates", None):
        clauses["covariates"] = Clause("with a latent regression on {}", listing(f"“{name}”" for name in covariates))
    density, degree = left.pop("density", None), left.pop("degree", 2)
    if density:
        davidian = f"a Davidian curve of degree {degree} (Woods & Lin, 2009)"
        shape = {"histogram": "a histogram (Woods, 2007)", "davidian": davidian}.get(density, f"“{density}”")
        clauses["density"] = Clause("with the trait's density estimated as {}", shape)
    return clauses


def _algorithm(content: Content, fit: StoredFit, release: tuple[int, ...]) -> Iterator[str]:
    """Say how the traits were integrated out, and when a fit had converged."""
    if not _estimates(content):
        return
    method, is_on_grid = content["method"], len(fit.traits) <= 2 or "structure" in content
    if method == "uls":
        yield "Least squares was applied to the thresholds and the tetrachoric or polychoric correlations of the pairs."
    elif method == "bayes":
        persons = "integrated out on a grid" if is_on_grid else "sampled with the items"
        yield f"Bayesian estimates were posterior means from Hamiltonian Monte Carlo, with the traits {persons}."
        yield (
            f"Sampling went on, for at least {written(content['draws'])} and at most {written(content['max_draws'])} "
            f"draws, until every parameter had an R-hat below {written(content.get('rhat', 1.05))} and a bulk "
            f"effective sample size above {written(content.get('ess', 100))} (Vehtari et al., 2021)."
        )
    else:
        if "structure" in content:
            yield "Specific traits were integrated out one testlet at a time (Gibbons & Hedeker, 1992)."
        if is_on_grid:
            yield (
                "The marginal likelihood (Bock & Aitkin, 1981) was integrated over equally spaced nodes, which were "
                "refined until a second grid gave the same value."
            )
        else:
            yield (
                "With three or more traits, the marginal likelihood was integrated by adaptive quasi-Monte Carlo, with "
                "points added until their error was about 0.1 standard errors or less."
            )
        yield (
            "It was maximised by a quasi-Newton method, which converged when twice the expected further gain in "
            f"log-likelihood was below {written(content['tolerance'])}. A fit failed if that took more than "
            f"{written(content['max_iterations'])} iterations."
        )
        has_peaks = any(issubclass(MODELS[name], NeedsRestarts) for name in models.names_in(content) if name in MODELS)
        if has_peaks and content.get("restarts") != 0 and release >= FIRST_WITH_RESTARTS:
            yield "Models with local maxima were tried from several starting values, and the highest maximum was kept."
