"""Whether default fits reach the best of many random restarts, and the models that they contain."""

import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import simstudy
from benchmarks.tools import duration, markdown
from simstudy.estimate.accurate_peak import climb_to_peak
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integrator import Effort
from simstudy.estimate.marginal import MarginalML
from simstudy.estimate.start import start_values
from simstudy.model import MODELS
from simstudy.model.bound import NO_ITEM

CONTAINED = {"mcm": ["nrm"], "mcmo": ["nrm"], "srm-mc": ["nrm"], "srm-mc-2d": ["srm-mc", "nrm"]}
DESIGNS = [(model, model, *size) for size in ((500, 10), (1000, 20)) for model in CONTAINED]
DESIGNS += [("srm-mc-2d", "srm-mc", 500, 10)]
"""The fitted model, the generating one, persons and items."""
GROUPS = {"a": {}, "b": {"theta": {"dist": "normal", "mean": -0.7, "sd": 1.2}}}
GROUP_FITS = {"": {}, "two groups": {"group": "group"}, "two groups, 6 anchors": {"group": "group", "anchors": "1-6"}}
GROUP_DESIGNS = [(model, model, 1000, 10, groups) for model in CONTAINED for groups in GROUP_FITS if groups]
SEED, DATA_SETS, RESTARTS = 2027, 15, 20
USED_FOR_TUNING = {"mcm": 8, "srm-mc-2d": 8}
"""These first data sets helped to choose the number of restarts, so they are passed over."""
NEAR, INTEGRATION_ERROR = 0.1, 0.01


class Outcome(NamedTuple):
    """Shortfalls are in log-likelihood, plus any log prior where the model is compared with itself."""

    shortfall: float
    single_shortfall: float
    below_contained: float
    converged: bool
    seconds: float
    single_seconds: float


def measure(arguments: Namespace) -> str:
    outcomes = {}
    for design in [*((*design, "") for design in DESIGNS), *GROUP_DESIGNS]:
        first = USED_FOR_TUNING.get(design[0], 0) + 1
        outcomes[design] = [try_data_set(*design[:4], first + number, groups=design[4]) for number in range(DATA_SETS)]
    return table(outcomes)


def table(outcomes: dict[tuple, list[Outcome]]) -> str:
    rows = []
    for (model, generating, persons, items, groups), each in outcomes.items():
        found = Outcome(*np.array(each).T)
        reached = (found.shortfall <= NEAR) & (found.converged == 1)
        rows.append(
            [
                f"`{model}`"
                + f" on `{generating}` data" * (model != generating)
                + f", {persons:,} x {items}, {groups}".rstrip(", "),
                f"{reached.sum()}/{len(each)}",
                f"{(found.single_shortfall <= NEAR).sum()}/{len(each)}",
                f"{max(0.0, found.shortfall.max()):.2f}",
                (found.below_contained > INTEGRATION_ERROR).sum(),
                duration(found.seconds.mean()),
                duration(found.single_seconds.mean()),
            ]
        )
    header = ["fit", "default reaches it", "one climb does", "default's worst shortfall", "below a contained model"]
    return markdown([*header, "time", "of one climb"], rows)


def try_data_set(
    model: str, generating: str, persons: int, items: int, replication: int, restarts: int = RESTARTS, groups: str = ""
) -> Outcome:
    data = simstudy.generate(
        model=generating, N=persons, J=items, groups=GROUPS if groups else None, seed=SEED, replication=replication
    )

    def timed_fit(**settings):
        started = time.process_time()
        fit = simstudy.fit(data.responses, model, key=data.key, se=False, **GROUP_FITS[groups], **settings)
        return fit, time.process_time() - started

    (single, single_seconds), (default, seconds) = timed_fit(restarts=0), timed_fit()
    options = default.settings.method
    objective = GridLikelihood(default.result.estimates.parameters, default.data, options.priors)
    with np.errstate(all="ignore"):
        starts = random_starts(objective, restarts, np.random.default_rng(replication))
        best = np.nanmax([climb_to_peak(objective, free, Effort(tolerance=1e-3)).log_posterior for free in starts])
    shortfalls = (
        best
        - fit.log_likelihood
        - objective.prior.add_to(np.zeros(objective.parameters.size), fit.result.estimates.values)
        for fit in (default, single)
    )
    inner = (replace(default.settings, model=MODELS[name](), method=MarginalML()) for name in CONTAINED[model])
    contained = max(fit.estimate(default.data).log_likelihood for fit in inner)
    return Outcome(*shortfalls, contained - default.log_likelihood, default.converged, seconds, single_seconds)


def random_starts(objective: GridLikelihood, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Half are the usual start plus N(0, 1) noise, a quarter have twice that noise, and a quarter are noise alone.

    They share nothing with the starts that the models declare. The traits' moments are uniform near their usual start.
    """
    parameters = objective.parameters
    start = start_values(objective.bound_model, objective.all_patterns())
    usual = objective.starting_at(np.tile(start, parameters.groups))
    moments = parameters.slots_of(np.flatnonzero((parameters.labels.item == NO_ITEM) & ~parameters.labels.fixed))
    for number in range(count):
        noise = rng.standard_normal(len(usual))
        free = (usual + noise, usual + 2 * noise, usual + noise, noise)[number % 4]
        free[moments] = usual[moments] + rng.uniform(-0.9, 0.7, len(usual[moments]))
        yield objective.clip(free)
