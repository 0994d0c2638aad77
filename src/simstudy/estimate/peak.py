"""Finish a climb: runaways at their bounds, and traits pointing the conventional way."""

from simstudy.estimate.climb import Climber
from simstudy.estimate.runaway import any_runaway, hasten_to_bounds


def settle(climber: Climber, tolerance: float, most_iterations: int) -> bool:
    """Return whether the peak was reached."""
    converged = climber.climb(tolerance, most_iterations)
    if converged and any_runaway(climber) and hasten_to_bounds(climber):
        converged = climber.climb(tolerance, most_iterations)
    return climber.climb(tolerance, most_iterations) if _orient(climber) else converged


def unfinished(climber: Climber) -> str:
    surface = climber.objective
    if not surface.is_proper(surface.coordinates.values(climber.point.free), 2e-3):
        return "the traits' correlations ran into a singular matrix"
    return f"the gradient was not zero after {climber.iterations} iterations"


def _orient(climber: Climber) -> bool:
    """Reflect any trait that points the unconventional way, unless the priors prefer it so."""
    objective = climber.objective
    values = objective.coordinates.values(climber.point.free)
    signs = objective.form.direction(values)
    if signs.min() > 0:
        return False
    reflected = objective.form.rescale(values, 0 * signs, signs)
    point = objective.at(objective.clip(objective.coordinates.free(reflected)))
    if not point.height > climber.point.height - 0.01:
        return False
    climber.start_again(point)
    return True
