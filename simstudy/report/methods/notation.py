"""Numbers, distributions and lists of items in the notation of a paper. They come as a manifest stores them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from simstudy.metrics.metric import as_ranges
from simstudy.report.formats import MINUS
from simstudy.report.wording import listing, parameter_name
from simstudy.traits.clustered import SPECIFIC
from simstudy.traits.distribution import trait_family

DASH = "\N{EN DASH}"
CONVENTION = "Normal distributions are written with their mean and variance, and lognormal ones with those of the log."
_FORMS = {
    "normal": "N({mean}, {sd}²)",
    "truncated-normal": "N({mean}, {sd}²)",
    "lognormal": "Lognormal({meanlog}, {sdlog}²)",
    "uniform": "U({low}, {high})",
    "beta": "Beta({shape1}, {shape2})",
    "t": "t(df {df}, location {location}, scale {scale})",
    "gamma": "Gamma(shape {shape}, scale {scale})",
    "chi-square": "χ²({df})",
    "skew-normal": "skew-normal(location {location}, scale {scale}, shape {shape})",
    "bernoulli": "Bernoulli({p})",
    "mvnormal": "MVN(mean {mean}, covariance {cov})",
    "independent": "{components} in this order, independently",
    "mixture": "a mixture of {components} with the weights {weights}",
    "lkj": "LKJ({eta})",
}
_QUALIFIERS = {
    "standardised": "standardised to mean 0 and SD 1",
    "sort": "sorted in {} order within each item",
    "spacing": "as the centre of an item's values, which lay {} apart",
    "gap": "as an item's first value, each further one exceeding the last by {}",
    "shared": "correlated {} within an item",
}


def written(value: Any) -> str:
    """Return a number, a word, a vector or a distribution."""
    if isinstance(value, dict):
        return distribution(value) if "dist" in value else settings(value)
    if isinstance(value, list):
        return f"({', '.join(map(written, value))})"
    if isinstance(value, float):
        return np.format_float_positional(value, 6, fractional=False, trim="-").replace("-", MINUS)
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}".replace("-", MINUS)
    return str(value)


def settings(given: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {written(value)}" for key, value in given.items())


def distribution(content: dict[str, Any]) -> str:
    """Return a distribution, with whatever a spec adds to it.

    >>> distribution({"dist": "lognormal", "meanlog": 0.2, "sdlog": 0.3, "low": 0.5})
    'Lognormal(0.2, 0.3²), truncated below at 0.5'
    """
    name, arguments = content["dist"], {key: value for key, value in content.items() if key != "dist"}
    if name not in _FORMS:
        return f"{name}({settings(arguments)})"
    texts = {key: written(value) for key, value in arguments.items()}
    parts = [_FORMS[name].format(**texts).replace(" 1²)", " 1)").replace(", location 0, scale 1)", ")")]
    low, high = (None, None) if name == "uniform" else (texts.get("low"), texts.get("high"))
    if low and high:
        parts.append(f"truncated to [{low}, {high}]")
    elif low or high:
        parts.append(f"truncated below at {low}" if low else f"truncated above at {high}")
    parts += [phrase.format(texts[key]) for key, phrase in _QUALIFIERS.items() if key in texts]
    for other, size in content.get("correlated", {}).items():
        parts.append(f"correlated {written(size)} with {symbol(other)}")
    return ", ".join(parts)


def symbol(name: str) -> str:
    """Return a parameter's symbol. That of `log_a` is log a, and that of `theta_mean` is the mean of θ."""
    first, _, rest = name.partition("_")
    if first in ("log", "logit") and rest:
        return f"{first} {parameter_name(rest)}"
    return f"the {rest} of {parameter_name(first)}" if rest in ("mean", "variance") else parameter_name(name)


def is_trait(key: str) -> bool:
    """Whether a key of a condition gives the distribution of a trait, and so says nothing of the items."""
    return trait_family(key) in ("theta", "xi", "eta", SPECIFIC)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def either(words: Iterable[str]) -> str:
    return listing(words, "or")


def items(entries: Sequence[Any]) -> str:
    """Name some items, which are given by their numbers or as a spec lists them.

    >>> items([1, 2, 3, 7]).replace(DASH, " to ")
    'items 1 to 3 and 7'
    """
    if isinstance(entries[0], int):
        entries = as_ranges(entries)
    text = listing(entries).replace("-", DASH)
    return f"item {text}" if text.isdigit() else f"items {text}"


def function(call: dict[str, Any]) -> str:
    """Name a user's function, with the settings that the spec gave it."""
    given = f" ({settings(call['settings'])})" if call.get("settings") else ""
    return f"the function {call['function']}{given}"
