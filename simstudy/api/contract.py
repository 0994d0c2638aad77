"""What every model must satisfy, built in or a user's own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from simstudy.api.generating import read_condition
from simstudy.arrays import Floats
from simstudy.estimate.estimators import ESTIMATORS
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integration import integrate
from simstudy.estimate.on_grid import MOST_GRID_TRAITS
from simstudy.estimate.parameter_table import parameter_table
from simstudy.estimate.result import Status
from simstudy.estimate.utility_terms import UtilityTerms
from simstudy.metrics.estimates import STANDARD_ERRORS
from simstudy.metrics.record import Flag
from simstudy.model import FLAT_LIKELIHOODS
from simstudy.model.abilities import HasUtilities, trait_differences, value_differences
from simstudy.model.bound import NO_INDEX, BoundModel, Part, table_pieces
from simstudy.plugins.code import CodeError
from simstudy.plugins.item_model import UsersItems, UsersModelWithDesign
from simstudy.plugins.used import model_codes
from simstudy.runs.replicate.replication import Replication, Series
from simstudy.score.modes import by_differences
from simstudy.simulate.generator import Condition, Sample
from simstudy.spec.fits import Fit

ITEMS = 12
TWO_TRAITS = [1, 2, 1, 2, [1, 2]]
"""A design with items of one trait and of two, which is repeated over the test."""
LARGEST_Z = 4.5


class Violation(Exception):
    """The message says what is wrong and what to do about it."""


class Waived(Exception):
    """The model lacks something optional. The message says what follows from that."""


class Verdict(NamedTuple):
    check: str
    outcome: str
    """`pass`, `fail` or `note`."""
    message: str


@dataclass(frozen=True)
class ModelCheck:
    """What `check_model` found, with one of `verdicts` for each check. It is true if no check failed."""

    model: str
    verdicts: list[Verdict]

    def __bool__(self) -> bool:
        return all(verdict.outcome != "fail" for verdict in self.verdicts)

    def __repr__(self) -> str:
        lines = [
            f"{outcome}  {check}: {message}" if message else f"{outcome}  {check}"
            for check, outcome, message in self.verdicts
        ]
        return "\n".join([*lines, f"{self.model} {'keeps' if self else 'breaks'} the contract."])


def check_model(model: Any, **conditions: Any) -> ModelCheck:
    """Try a model, named as in a spec, on data drawn from its defaults or from `conditions`.

    >>> checked = simstudy.check_model("1pl", J=5)  # or your own file, such as "mine.py"
    >>> print(checked)
    pass  probabilities
    ...
    1pl keeps the contract.
    """
    condition = subject(model=model, **conditions)
    if isinstance(condition.model, UsersModelWithDesign) and conditions.keys().isdisjoint(("design", "traits")):
        condition = subject(model=model, design=TWO_TRAITS, **conditions)
    verdicts = []
    for name, check in CHECKS.items():
        try:
            with np.errstate(all="ignore"):
                cases = check(condition)
            verdicts.append(Verdict(name, "pass", "" if cases else "the model gives none to check"))
        except (Violation, CodeError, Waived) as found:
            verdicts.append(Verdict(name, "note" if isinstance(found, Waived) else "fail", str(found)))
    return ModelCheck(condition.model.name, verdicts)


def subject(**conditions: Any) -> Condition:
    return read_condition({"N": 16, "J": ITEMS} | conditions, 1)


def _draw(condition: Condition, persons: int) -> Sample:
    return replace(condition, persons=persons).draw(1)


def _differs(found: Any, expected: Any, tolerance: float, floor: float = 0.0) -> Any:
    return ~(np.abs(found - expected) <= floor + tolerance * np.abs(expected))


def _name(bound_model: BoundModel, position: Any) -> str:
    labels = bound_model.labels
    name, index = labels.name[position], labels.position[position]
    return name if index == NO_INDEX else f"{name}[{index}]"


def _raw_table(part: Part, values: Floats, theta: Floats) -> Floats:
    item_set = part.item_set
    return item_set.table(values, theta) if isinstance(item_set, UsersItems) else item_set.curves(values, theta)[0]


def probabilities(condition: Condition) -> int:
    sample = _draw(condition, 50)
    for part in sample.bound_model.parts:
        table = _raw_table(part, part.of(sample.values), 3 * sample.theta.T)
        # A user's table is given a floor, so rounding may take it to zero.
        floor = -1e-12 if isinstance(part.item_set, UsersItems) else 0.0
        for item, point in np.argwhere(_differs(table.sum(axis=1), 1, 1e-12) | ~(table.min(axis=1) > floor)):
            raise Violation(
                f"they are {table[item, :, point]} at the trait values {3 * sample.theta[point]} for the parameters "
                f"{part.of(sample.values)[item]}. They must be positive and add up to 1."
            )
    return len(sample.bound_model.parts)


def extremes(condition: Condition) -> int:
    """An estimator may take parameters to their bounds, and the trait far out."""
    sample = _draw(condition, 16)
    theta = np.linspace(-8, 8, 9) * np.ones((len(sample.theta.T), 1))
    cases = list(_at_bounds(sample.bound_model, sample.values))
    for part, values, description in cases:
        table = _raw_table(part, values, theta)
        if not np.isfinite(table).all():
            raise Violation(
                f"they are not finite for theta between -8 and 8 with {description}. Narrow the bounds, or "
                "subtract the largest exponent before taking exp."
            )
        if table.min() < -1e-12 or _differs(table.sum(axis=1), 1, 1e-8).any():
            raise Violation(f"they are negative or do not add up to 1 with {description}. Narrow the bounds.")
    return len(cases)


def _at_bounds(bound_model: BoundModel, values: Floats) -> Iterator[tuple[Part, Floats, str]]:
    """Move each family of parameters to each bound of its coordinates, so that its constraint still holds."""
    parameters = parameter_table(bound_model)
    for part in bound_model.parts:
        for parameter in part.item_set.parameters:
            in_family = np.zeros(bound_model.size, bool)
            in_family[part.span] = bound_model.labels.name[part.span] == parameter.name
            slots = parameters.linear_map()[in_family].any(axis=0)
            for side, bounds in (("lower", parameters.lower), ("upper", parameters.upper)):
                moved = parameters.values(np.where(slots, bounds, parameters.free(values)))
                yield part, part.of(moved), f"{parameter.name} at its {side} bound"


def derivatives(condition: Condition) -> int:
    sample = _draw(condition, 16)
    theta, cases = np.ascontiguousarray(sample.theta.T), 0
    for part in sample.bound_model.parts:
        values = part.of(sample.values)
        table, pullback = part.item_set.curves(values, theta)
        if pullback is None:
            continue
        counts = np.random.default_rng(1).random(table.shape)
        if isinstance(part.item_set, UsersItems):
            counts[table <= 1e-8] = 0  # Near the floor that a user's table is given, differences are mere rounding.
        expected, (found, in_trait) = value_differences(part.item_set, values, theta, counts), pullback(counts)
        for position in np.flatnonzero(_differs(found, expected, 1e-5, 1e-5)):
            name = _name(sample.bound_model, part.span.start + position)
            raise Violation(
                f"the gradient in {name} is {found.flat[position]:.6g}, but "
                f"finite differences give {expected.flat[position]:.6g}. Correct the derivatives, or remove them."
            )
        for trait in range(len(theta)):
            differenced = trait_differences(part.item_set, values, theta, counts, trait)
            if in_trait and _differs(in_trait(trait), differenced, 1e-5, 1e-5).any():
                raise Violation(f"the gradient in trait {trait + 1} differs from finite differences.")
        cases += 1
    return cases


def shortcuts(condition: Condition) -> int:
    sample = _draw(condition, 16)
    bound_model, values, theta, responses = sample.bound_model, sample.values, sample.theta, sample.data.responses
    tables = bound_model.item_tables(values, theta.T)
    expected = np.log([table[answers, range(16)] for table, answers in zip(tables, responses.T, strict=True)]).T
    if _differs(bound_model.log_probabilities(values, theta, responses), expected, 1e-8).any():
        raise Violation("the probability of a response differs from that in the whole table.")
    if not all(isinstance(part.item_set, HasUtilities) for part in bound_model.parts):
        return 1
    terms, persons = UtilityTerms(bound_model), np.arange(16)
    found = terms.derivatives(terms.arranged(responses), values, persons, theta)
    for given, differenced in zip(found, by_differences(bound_model, values, responses)(persons, theta), strict=True):
        if _differs(given, differenced, 1e-3, 1e-3).any():
            raise Violation("its utilities give other derivatives in the traits than its curves do.")
    gradient = terms.differentiate(terms.arranged(responses), values, np.repeat(theta.T[..., None], 8, axis=2))[2][0]
    way = 1e-6 * np.random.default_rng(1).normal(size=bound_model.size)
    above, below = (bound_model.log_probabilities(values + sign * way, theta, responses).sum() for sign in (1, -1))
    if _differs(gradient @ way, (above - below) / 2, 1e-5, 1e-12):
        raise Violation("its utilities give another gradient than its curves do.")
    return 3


def rescaling(condition: Condition) -> int:
    sample = _draw(condition, 16)
    bound_model = sample.bound_model
    mean, sd = 0.4 * bound_model.distribution.movable, np.where(bound_model.distribution.movable, -1.3, 1)
    rescaled = bound_model.rescale(sample.values, mean, sd)
    if np.isnan(rescaled).any():
        raise Waived(
            "no usual change of the parameters shifts, stretches and reflects the trait. Where that is needed, as "
            "when theta is not standard, item parameters are not compared with the truth."
        )
    moved = bound_model.tables(rescaled, ((sample.theta - mean) / sd).T)
    for (_, table), (_, other) in zip(bound_model.tables(sample.values, sample.theta.T), moved, strict=True):
        if _differs(other, table, 1e-8, 1e-15).any():
            raise Violation("putting the parameters on another scale of the trait changes the curves.")
    return len(bound_model.parts)


def constraints(condition: Condition) -> int:
    sample = _draw(condition, 16)
    parameters = parameter_table(sample.bound_model)
    kept = parameters.nearest_allowed(sample.values)
    for position in np.flatnonzero(_differs(kept, sample.values, 0, 1e-9)):
        raise Violation(
            f"a true {_name(sample.bound_model, position)} is {sample.values[position]:.4g}, which its bounds or its "
            "constraint forbid. Change those, or its default."
        )
    return len(kept)


def frequencies(condition: Condition) -> int:
    sample = _draw(condition, 20_000 if "mml" in condition.model.methods else 2000)  # The others' tables are slow.
    weights = np.array([np.ones(len(sample.theta)), sample.theta[:, 0]]).T
    for part in sample.bound_model.parts:
        excess, variance = np.zeros((2, len(part.items), part.item_set.categories, 2))
        for persons, table in table_pieces(part, sample.values, sample.theta.T):
            chosen = sample.data.responses[persons, part.items].T[:, None] == np.arange(table.shape[1])[:, None]
            excess += (chosen - table) @ weights[persons]
            variance += (table * (1 - table)) @ weights[persons] ** 2
        if not (worst := np.abs(excess / np.sqrt(variance + 1)).max()) < LARGEST_Z:
            raise Violation(f"a category's count lies {worst:.1f} standard errors from what its curve gives.")
    return len(sample.bound_model.parts)


def recovery(condition: Condition) -> int:
    from scipy.special import chdtrc

    model, traits = condition.model, len(condition.model.traits)
    flat = model.name in FLAT_LIKELIHOODS
    large = replace(condition, persons=50_000 if traits == 1 or flat else 10_000 if traits == 2 else 4000)
    drawn = Replication(large if condition.omission_parameter or flat else replace(large, omission_rate=0.05), 1)
    fit = Fit(model, ESTIMATORS["mml" if "mml" in model.methods else "uls"]()).for_items(drawn.sample.data.items)
    record, result = drawn.fit(Series(drawn.condition, fit, "population", () if flat else (STANDARD_ERRORS,)))
    if result.status != Status.CONVERGED:
        raise Violation(f"the fit to {large.persons:,} persons is {result.status}: {result.message}.")
    sample = drawn.sample
    if flat or (model_codes(model) and not sample.spread and traits <= MOST_GRID_TRAITS):
        ratio = 2 * (
            result.log_likelihood
            - integrate(GridLikelihood(parameter_table(sample.bound_model), sample.data), sample.values)[0]
        )
        if ratio < 0:
            raise Violation("the fit stopped at a lower peak than the truth's. Give the parameters a start, or bounds.")
        if flat and not 1e-4 < chdtrc(result.n_parameters, ratio) < 1 - 1e-4:
            raise Violation(f"the truth has a likelihood ratio of {ratio:.1f} on {result.n_parameters} parameters.")
    if not flat:
        _compare(record.tables["estimates"], fit.method.name == "mml", 0.1 if traits == 1 else 0.2)
    return result.n_parameters


def _compare(table: dict[str, Any], with_errors: bool, largest_se: float) -> None:
    kept = (table["flag"] == Flag.ORDINARY) & ~np.isnan(table["true"])
    names, errors, se = table["parameter"][kept], (table["estimate"] - table["true"])[kept], table["se"][kept]
    unidentified = "The data may not identify it: check that no change of the others makes up for a change of it."
    if lost := set(table["parameter"][table["flag"] == Flag.RUNAWAY]) - set(names):
        raise Violation(f"every estimate of {min(lost)} ran away. {unidentified}")
    enough = 2 * (table["flag"] != Flag.FIXED).sum() / 3
    if kept.sum() < enough:
        raise Violation(f"only {kept.sum()} of {len(kept)} estimates can be compared with the truth.")
    worst = max(set(names), key=lambda name: np.median(np.abs(errors[names == name])))
    if not np.median(np.abs(errors)) < 0.1:
        raise Violation(
            f"the median error is {np.median(np.abs(errors)):.2f}, and is largest for {worst}. {unidentified}"
        )
    if not with_errors:
        return
    if np.isfinite(se).sum() < enough or not np.nanmedian(se) < largest_se:
        raise Violation(f"the standard errors are large or undefined, and {worst} is furthest off. {unidentified}")
    z = errors / se
    if not (np.nanmax(np.abs(z)) < LARGEST_Z and 0.3 < np.nanstd(z) < 1.6):
        raise Violation(
            f"the errors have {np.nanstd(z):.2f} times the spread that their standard errors give, and one of "
            f"{names[np.nanargmax(np.abs(z))]} is {np.nanmax(np.abs(z)):.1f} of them."
        )


CHECKS: dict[str, Callable[[Condition], int]] = {
    "probabilities": probabilities,
    "probabilities at the bounds": extremes,
    "derivatives": derivatives,
    "shortcuts": shortcuts,
    "rescaling": rescaling,
    "constraints": constraints,
    "frequencies": frequencies,
    "recovery": recovery,
}
"""Each raises if the model fails it, and otherwise returns the number of cases that it tried."""
