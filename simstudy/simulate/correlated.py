"""Item parameters that correlate over the items, while each keeps its distribution."""

import math
from functools import lru_cache

from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.distributions import Distribution, Normal
from simstudy.distributions.univariate import Lognormal
from simstudy.errors import InputError, suggest
from simstudy.fields import Field
from simstudy.simulate.copula import Pair, copula_factor
from simstudy.simulate.values import Drawn, Value

LOG = "log_"
_factor = lru_cache(maxsize=64)(copula_factor)


def correlated_draws(given: dict[str, Value], items: int, rng: Generator) -> dict[str, Floats]:
    """Return one draw for each item, shaped (items, 1), of each parameter that `correlated` joins with another."""
    joined: dict[str, Drawn] = {}
    pairs: dict[frozenset[str], Pair] = {}
    for name, value in sorted(given.items()):
        for written, correlation in value.correlated if isinstance(value, Drawn) else ():
            origin = value.origin.get("correlated").get(written)
            other = written if written in given else written.removeprefix(LOG)
            if other == name or frozenset((name, other)) in pairs:
                origin.fail(f"joins {name} with itself, or with {other} a second time. Remove it.")
            joined |= {key: _joinable(given, key, origin) for key in (name, other)}
            partner = joined[other].distribution if other == written else _logarithm(joined[other], origin)
            row, column = (list(joined).index(key) for key in (name, other))
            pairs[frozenset((name, other))] = Pair(row, column, joined[name].distribution, partner, correlation)
    if not pairs:
        return {}
    try:
        factor = _factor(len(joined), tuple(pairs.values()), "parameters")
    except InputError as error:
        origin.fail(f"is impossible: {error}.")
    normals = factor @ rng.standard_normal((len(joined), items))
    each = zip(joined.items(), normals, strict=True)
    return {name: value.distribution.from_normal(normal)[:, None] for (name, value), normal in each}


def _joinable(given: dict[str, Value], name: str, origin: Field) -> Drawn:
    if name not in given:
        origin.fail(f"names {name}, by which these items' values are not given. {suggest(name, given)}")
    value = given[name]
    if not isinstance(value, Drawn) or not value.distribution.univariate or value.shared:
        origin.fail(f"needs {name} to be drawn from a distribution of one variable, without shared.")
    if not math.isfinite(value.distribution.moments()[1]):
        origin.fail(f"needs an SD, but the tails of {name} are too heavy to have one. Cut them off with low and high.")
    return value


def _logarithm(value: Drawn, origin: Field) -> Distribution:
    if not isinstance(value.distribution, Lognormal):
        origin.fail(f"needs a lognormal distribution with no cut. Leave out {LOG}, to correlate the values themselves.")
    return Normal(value.distribution.meanlog, value.distribution.sdlog)
