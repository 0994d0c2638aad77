"""A user's estimator of a model's parameters, as a result like that of a built-in estimator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.data import Dataset
from simstudy.estimate.estimator import Method
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integration import integrate_accurately
from simstudy.estimate.on_grid import MOST_GRID_TRAITS
from simstudy.estimate.parameter_table import parameter_table
from simstudy.estimate.result import Estimates, Result
from simstudy.model.bound import BoundModel, bind
from simstudy.model.contract import Model
from simstudy.parameters import Parameter
from simstudy.plugins.code import Call, Code
from simstudy.plugins.returned import Returned, named_numbers, take_status, with_nan
from simstudy.score.modes import SCORE_BOUND
from simstudy.score.scores import Scores

ESTIMATOR_OFFERS = ("categories", "key", "design", "group", "covariates", "rng")
ROUNDING = 1e-9


@dataclass(frozen=True)
class ByFunction(Method):
    name = "function"


@dataclass(eq=False)
class Reported(Estimates):
    """Standard errors without their covariances, which leaves derived values with none."""

    errors: Floats | None = None
    implied_scores: Scores | None = None
    """EAP scores at these values, if the function gave none. They tell which way the traits point, and no more."""

    @cached_property
    def se(self) -> Floats:
        assert self.errors is not None
        return np.where(self.runaway, np.nan, self.errors)


def estimate_with(estimator: Call, model: Model, data: Dataset, rng: Generator) -> tuple[Result, Returned]:
    """Return the result, and whatever else the function returned."""
    items, responses = data.items, data.responses
    offered = {
        "categories": lambda: np.array([item.categories for item in items]),
        "key": lambda: [item.key[0] if len(item.key) == 1 else item.key or None for item in items],
        "design": lambda: [item.traits for item in items],
        "group": lambda: np.zeros(len(responses), int) if data.groups is None else data.groups.copy(),
        "covariates": lambda: np.empty((len(responses), 0)) if data.covariates is None else data.covariates.copy(),
    }
    code = estimator.code
    returned = named_numbers(estimator(with_nan(responses), offered, rng), code, '{"a": slopes, "d": intercepts}')
    result = Result(*take_status(returned))
    result.log_likelihood = _scalar(returned, "log_likelihood", code)
    result.scores = _scores(returned, model.traits, len(responses), code)
    if model.defaults():
        result.estimates = _estimates(returned, bind(model, items), code)
        result.n_parameters = result.estimates.parameters.count
    result.n_parameters = int(np.nan_to_num(_scalar(returned, "n_parameters", code), nan=result.n_parameters))
    result.iterations = int(np.nan_to_num(_scalar(returned, "iterations", code)))
    return result, returned


def fill_in(result: Result, data: Dataset) -> None:
    """From whole estimates, find the log-likelihood if the function left it out, and the way that the traits point."""
    estimates = result.estimates
    if not isinstance(estimates, Reported) or estimates.bound_model.trait_count > MOST_GRID_TRAITS:
        return
    if not np.isfinite(estimates.values).all():
        return
    objective = GridLikelihood(estimates.parameters, data.pooled())
    with np.errstate(all="ignore"):
        integral = integrate_accurately(objective, estimates.values)
    estimates.grid = objective.grid
    if result.scores is None or np.isnan(result.scores.estimate).all():
        estimates.implied_scores = integral.scores
    if np.isnan(result.log_likelihood):
        result.log_likelihood = integral.log_likelihood


def _scalar(returned: Returned, name: str, code: Code) -> float:
    value = returned.pop(name, np.array(np.nan))
    if value.size != 1:
        code.fail(f"must return one number as {name}, but returned {value.size}.")
    return float(value.item())


def _scores(returned: Returned, traits: tuple[str, ...], persons: int, code: Code) -> Scores:
    estimate, se = np.full((2, persons, len(traits)), np.nan)
    columns_of = {"theta": slice(None)} if traits[0] == "theta1" else {}
    columns_of |= {trait: slice(number, number + 1) for number, trait in enumerate(traits)}
    for table, suffix in ((estimate, ""), (se, "_se")):
        for trait, columns in columns_of.items():
            if (name := trait + suffix) in returned:
                table[:, columns] = _shaped(returned.pop(name), table[:, columns].shape, name, code)
    infinite = np.isinf(estimate)
    return Scores(np.where(infinite, np.sign(estimate) * SCORE_BOUND, estimate), se, infinite)


def _estimates(returned: Returned, bound_model: BoundModel, code: Code) -> Estimates:
    """Take the model's parameters out of `returned`. An estimate beyond a bound is put on it, as ours are."""
    values, errors = np.full((2, bound_model.size), np.nan)
    runaway = np.zeros(bound_model.size)
    used: set[str] = set()

    def table(parameter: Parameter, suffix: str, rows: int, widest: int) -> Floats | None:
        """Read `d` with a column for each value, or `d1`, `d2`, ..."""
        if (name := parameter.name + suffix) in returned:
            used.add(name)
            shared = parameter.shared and returned[name].size == 1
            return _shaped(np.resize(returned[name], rows) if shared else returned[name], (rows, widest), name, code)
        names = [f"{parameter.name}{index}{suffix}" for index in parameter.indices or ()]
        if not names or names[-1] not in returned:
            return None
        used.update(names)
        return np.hstack([_shaped(returned.get(name, np.full(rows, np.nan)), (rows, 1), name, code) for name in names])

    every = [family for span in bound_model.spans for family in (*span.holder.parameters, *span.holder.derived)]
    widest = {family.name: max(other.size for other in every if other.name == family.name) for family in every}
    for span in bound_model.spans:
        item_set, rows = span.holder, len(bound_model.items) if span.span != bound_model.trait_span else 1
        given, given_errors = (
            {
                family.name: found[span.items, : family.size]
                for family in (*item_set.parameters, *item_set.derived)
                if (found := table(family, suffix, rows, widest[family.name])) is not None
            }
            for suffix in ("", "_se")
        )
        unknown = {family.name: np.full((len(span.items), family.size), np.nan) for family in item_set.parameters}
        given = item_set.complete(unknown | given) | {name: given[name] for name in unknown if name in given}
        for family in item_set.parameters:
            found, columns = _constrained((unknown | given)[family.name], family), item_set.columns[family.name]
            span.of(values)[:, columns] = np.clip(found, *family.bounds)
            span.of(errors)[:, columns] = (unknown | given_errors)[family.name]
            (low, high), (low_is_natural, high_is_natural) = family.bounds, family.natural
            # An estimate on a natural limit, such as g = 0, is an ordinary one, but one beyond it is not.
            too_low = found < low - ROUNDING if low_is_natural else found <= low
            too_high = found > high + ROUNDING if high_is_natural else found >= high
            span.of(runaway)[:, columns] = too_low | too_high
    for name in used:
        del returned[name]
    return Reported(
        parameter_table(bound_model),
        values,
        runaway > 0,
        lambda: np.full((bound_model.size, bound_model.size), np.nan),
        errors=errors,
    )


def _constrained(values: Floats, parameter: Parameter) -> Floats:
    """Other programs may fix another category, which changes no curve."""
    values = parameter.identified(values)
    return np.where(parameter.fixed_mask(len(values)) & np.isnan(values), parameter.fixed_at, values)


def _shaped(value: Floats, shape: tuple[int, ...], name: str, code: Code) -> Floats:
    if np.squeeze(value).shape != tuple(size for size in shape if size > 1):
        code.fail(
            f"returned {name} with the shape {value.shape}, but it must be {shape if shape[1] > 1 else shape[:1]}."
        )
    return value.reshape(shape)
