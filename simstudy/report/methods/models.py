"""Models by name: in full, with their source, when first mentioned, and abbreviated after that."""

from typing import Any

from simstudy.errors import counted
from simstudy.model import MODELS
from simstudy.model.citation import Citation
from simstudy.report.methods.clauses import Clause, Clauses
from simstudy.report.methods.notation import written
from simstudy.report.wording import listing

_STRUCTURES = {
    "bifactor": "a bifactor structure (Gibbons & Hedeker, 1992)",
    "testlet": "a random effect for each testlet (Bradlow et al., 1999)",
}
_SETTINGS = {
    "traits": "{} traits",
    "D": "the scaling constant D = {}",
    "gammas": "a shift for {} of the later attempts",
    "deltas": "a change of slope for {} of the later attempts",
    "constraint": "{} constraints",
    "weights": "the weights {}",
}


def names_in(content: dict[str, Any]) -> list[str]:
    """Return the model of a condition or a fit, or each model of a mixed test."""
    return list(dict.fromkeys(member["model"] for member in content.get("members", [content])))


def citation_of(name: str) -> Citation:
    known = MODELS[name].citation if name in MODELS else None
    return known or Citation(f"model {name}")


def short_name(content: dict[str, Any]) -> str:
    return listing(f"the {citation_of(name).short_name}" for name in names_in(content))


def full_name(name: str) -> str:
    cited = citation_of(name)
    aside = "; ".join(filter(None, [cited.abbreviation, cited.source]))
    return f"the {cited.title} ({aside})" if aside else f"the {cited.title}"


def structure_keys(content: dict[str, Any]) -> list[str]:
    """Return the keys that choose a model's structure. The same key may also describe the data, as `testlets` does."""
    settings = (MODELS[name]().settings for name in names_in(content) if name in MODELS)
    return [key for each in settings for key in each if key in content and key not in ("testlets", "correlation")]


def structure(content: dict[str, Any]) -> Clauses:
    clauses = {}
    for key in structure_keys(content):
        if key == "structure":
            testlets = content.get("testlets")
            labels = testlets["labels"] if isinstance(testlets, dict) else testlets
            number = f" on {counted(max(labels), 'testlet')}" if labels else ""
            clauses[key] = Clause("with {}", _STRUCTURES[content[key]] + number)
        elif key.endswith(("_mean", "_variance")):
            continue  # These are said with the population.
        else:
            clauses[key] = Clause("with " + _SETTINGS.get(key, key + " = {}"), written(content[key]))
    return clauses
