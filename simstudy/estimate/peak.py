"""Finish a climb: runaways at their bounds, and traits pointing the conventional way."""

from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.runaway import any_runaway, hasten_to_bounds


def settle(optimizer: Optimizer, tolerance: float, most_iterations: int) -> bool:
    """Return whether the peak was reached."""
    converged = optimizer.climb(tolerance, most_iterations)
    if converged and any_runaway(optimizer) and hasten_to_bounds(optimizer):
        converged = optimizer.climb(tolerance, most_iterations)
    return optimizer.climb(tolerance, most_iterations) if _orient(optimizer) else converged


def is_nearly_singular(optimizer: Optimizer) -> bool:
    objective = optimizer.objective
    return not objective.is_proper(objective.parameters.values(optimizer.point.free), 2e-3)


def unfinished(optimizer: Optimizer) -> str:
    """Return why a climb did not converge."""
    if is_nearly_singular(optimizer):
        return "the traits' correlations ran into a singular matrix"
    return f"the gradient was not zero after {optimizer.iterations} iterations"


def _orient(optimizer: Optimizer) -> bool:
    """Reflect any trait that points the unconventional way, unless the priors prefer it so."""
    objective = optimizer.objective
    values = objective.parameters.values(optimizer.point.free)
    signs = objective.bound_model.direction(objective.parameters.by_group(values)[0])
    if -1 not in signs.tolist():
        return False
    reflected = objective.parameters.rescale(values, 0 * signs, signs)
    objective.reflect_points(signs)
    point = objective.at(objective.clip(objective.parameters.free(reflected)))
    if not point.log_posterior > optimizer.point.log_posterior - 0.01:
        objective.reflect_points(signs)
        return False
    optimizer.start_again(point)
    return True
