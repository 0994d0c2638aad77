"""Read the priors of a fit."""

from collections.abc import Mapping

from simstudy.distributions import DISTRIBUTIONS, Density, parse_distribution
from simstudy.errors import listing
from simstudy.estimate.priors import SCALES, Prior
from simstudy.fields import Field
from simstudy.model.contract import Model
from simstudy.traits.normal import CORRELATION

PRIORS = [name for name, kind in DISTRIBUTIONS.items() if issubclass(kind, Density) and kind.univariate]


def read_priors(given: Mapping[str, Field], model: Model, method: str) -> tuple[Prior, ...]:
    """Return those that a fit with these keys states, and the model's defaults for the other parameters.

    A prior of `none` removes a default, and so does holding that moment of the traits at a number.
    """
    stated, defaults = given["priors"].named() if "priors" in given else {}, model.priors(method)
    replaced = {_scale_and_name(written)[1] for written in stated}
    replaced |= {key for key in defaults if key in given and isinstance(given[key].plain(), int | float)}
    priors = {name: Field.of(prior) for name, prior in defaults.items() if name not in replaced}
    priors |= {written: field for written, field in stated.items() if str(field).lower() != "none"}
    return tuple(sorted(_parse_priors(priors), key=lambda prior: prior.parameter))


def _scale_and_name(written: str) -> tuple[str, str]:
    scale = max((prefix for prefix in SCALES if written.lower().startswith(prefix)), key=len)
    return scale, written.lower().removeprefix(scale)


def _parse_priors(priors: dict[str, Field]) -> list[Prior]:
    parsed: dict[str, Prior] = {}
    for written, field in priors.items():
        scale, name = _scale_and_name(written)
        density = parse_distribution(field)
        if not isinstance(density, Density) or (scale and density.name != "normal"):
            field.refuse("a normal distribution" if scale else f"a {listing(PRIORS, 'or')} distribution")
        if density.name == "lkj" and name != CORRELATION:
            field.fail(f"cannot be lkj, which is a prior on {CORRELATION}.")
        if name in parsed:
            field.fail(f"is a second prior on {name}. Keep one.")
        parsed[name] = Prior(name, density, scale)
    return list(parsed.values())
