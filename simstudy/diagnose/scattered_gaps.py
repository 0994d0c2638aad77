"""M2 of a long test with scattered gaps, without forming the covariance V of its moments.

Gaps that fall independently of each other act as noise in complete data. The reduced form of such noisier data is thus
close to the true form, and conjugate gradients on V close the rest of the distance.

The p-value and RMSEA also need the expectations of that close form and of the complete data's form. The true form's
is df, so a few data sets drawn from the model, which compare the three, give those with little error.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Floats
from simstudy.diagnose.context import Undefined
from simstudy.diagnose.discrepancy import Discrepancy, Measured, jacobians_and_df
from simstudy.diagnose.moment_covariance import Covariance
from simstudy.diagnose.moments import MOST_MOMENTS, Moments
from simstudy.diagnose.reduced_moments import ReducedResiduals, reduced_residuals

ITERATE_ABOVE = 6000
"""Moments in a group with gaps. With fewer, the matrix takes a few seconds at most, and needs no draws."""
WORTHWHILE = 0.45
"""The most coordinates for each moment at which iterating saves work."""
FARTHEST, FARTHEST_WITHOUT_MATRIX = 0.15, 0.8
"""How far the close form may be from the true one, in SDs of the statistic under the model."""
ERROR = 0.02
"""The aim for the error from the draws, in the same unit."""
MOST_SOLVED_DRAWS = 16
FEWEST_DRAWS, MOST_DRAWS = 6, 64
MOST_STEPS = 200


def by_iteration(groups: list[Moments]) -> Measured | None:
    """Return None if the test is short, has no reduced form, or has gaps that go together as those of booklets do."""
    largest = max(group.count * group.has_gaps for group in groups)
    if largest <= ITERATE_ABOVE or any(map(_keeps_items_apart, groups)):
        return None
    if not (close := _Form.of([_as_noise(group) for group in groups])):
        return None
    true, rng = _TrueForm(close, groups), groups[0].group.fit.data.stream("gaps")

    def draw() -> Floats:
        return np.array([_drawn_residuals(group, rng) for group in groups])

    distance = true.distance(draw())
    if not distance < (FARTHEST if largest <= MOST_MOMENTS else FARTHEST_WITHOUT_MATRIX):
        return None
    if not (complete := _Form.of(groups)):
        return None
    solved = (draw() for _ in range(min(int((distance / ERROR) ** 2) + 1, MOST_SOLVED_DRAWS)))
    of_close, of_true = np.sum([(close.value(each), true.value(each, 1e-5)) for each in solved], axis=0)
    mean, observed = close.df * of_close / of_true, np.array([group.observed for group in groups])
    excess = complete.value(observed) - mean * _ratio_of_means(complete, close, draw)
    statistic = true.value(observed, 1e-8)
    return Measured(np.array(statistic), close.df, np.array(excess), close.groups, close.discrepancy, mean)


class _Form:
    """The discrepancy of reduced residuals. It takes them shaped (groups, features, features)."""

    def __init__(self, groups: list[ReducedResiduals]) -> None:
        jacobians, self.df = jacobians_and_df(groups)
        self.groups, self.discrepancy = groups, Discrepancy([group.root for group in groups], jacobians)

    @classmethod
    def of(cls, groups: list[Moments]) -> "_Form | None":
        reduced = [each for group in groups if (each := reduced_residuals(group, WORTHWHILE))]
        return cls(reduced) if len(reduced) == len(groups) else None

    def value(self, residuals: Floats) -> float:
        return float(self.discrepancy.of({n: group.split(residuals[n]) for n, group in enumerate(self.groups)}))

    def weigh(self, residuals: Floats) -> Floats:
        """Multiply them by the form's matrix."""
        coordinates = [group.split(each).coordinates for group, each in zip(self.groups, residuals, strict=True)]
        weighted = self.discrepancy.weigh(coordinates)
        return np.array(list(map(ReducedResiduals.weigh, self.groups, residuals, coordinates, weighted)))


class _TrueForm:
    """The most of 2 r'x - x'Vx among the weights x that are orthogonal to the slopes, as all the close form's are."""

    def __init__(self, close: _Form, groups: list[Moments]) -> None:
        self._close = close
        self._covariances = [Covariance(group, each.basis) for group, each in zip(groups, close.groups, strict=True)]

    def value(self, residuals: Floats, tolerance: float) -> float:
        """By conjugate gradients, until the share that is left is below the `tolerance`."""
        value, before, direction = 0.0, np.inf, np.zeros(residuals.shape)
        for _ in range(MOST_STEPS):
            weights = self._close.weigh(residuals)
            left = float(np.vdot(residuals, weights)) / 2  # Each moment stands twice in a symmetric matrix.
            if left <= tolerance * value:
                return value + left
            direction = weights + left / before * direction
            change = self._covary(direction)
            length = 2 * left / float(np.vdot(direction, change))
            value, residuals, before = value + length * left, residuals - length * change, left
        raise Undefined("the moments' covariance matrix is singular")

    def distance(self, drawn: Floats) -> float:
        """From the close form. If they were the same, V would turn its weights back into the `drawn` residuals."""
        return math.sqrt(self._close.value(drawn - self._covary(self._close.weigh(drawn))) / self._close.df)

    def _covary(self, weights: Floats) -> Floats:
        return np.array(list(map(Covariance.times, self._covariances, weights)))


def _ratio_of_means(form: _Form, other: _Form, draw: Callable[[], Floats]) -> float:
    """Draw until the ratio's error is small beside a form's SD, which is at least sqrt(2 / df) of its mean."""
    values = []
    for count in range(1, MOST_DRAWS + 1):
        residuals = draw()
        values.append((form.value(residuals), other.value(residuals)))
        mine, others = np.transpose(values)
        if count >= FEWEST_DRAWS and np.log(mine / others).var(ddof=1) / count < ERROR**2 * 2 / form.df:
            break
    return float(mine.sum() / others.sum())


def _keeps_items_apart(moments: Moments) -> bool:
    """Whether a quarter of the pairs have no moment. That tells most booklets at once."""
    answered = moments.used[-1]
    pairs = (moments.owners[:, None] != moments.owners) & answered & answered[:, None]
    return bool(moments.used[pairs].sum() < 0.75 * pairs.sum())


def _as_noise(moments: Moments) -> Moments:
    """A feature that is given with the chance p, and then divided by p, has its mean m and more variance.

    Persons count as much as they have pairs of items, since some leave more gaps than others.
    """
    given = moments.group.responses != MISSING
    pairs = given.sum(axis=1) ** 2.0
    chances = np.append(np.maximum(pairs @ given / pairs.sum(), 1e-3), 1.0)[moments.owners]
    left, right = moments.siblings
    squared_means = moments.means[left] * moments.means[right]
    size = moments.persons[moments.used].sum() / np.outer(chances, chances)[moments.used].sum()
    return moments.with_noise((moments.within + squared_means) / chances[left, None] - squared_means, size)


def _drawn_residuals(moments: Moments, rng: Generator) -> Floats:
    """Return those of responses that are drawn from the model, with the group's gaps."""
    responses = moments.group.responses.copy()
    nodes = rng.choice(len(moments.weights), len(responses), p=moments.weights / moments.weights.sum())
    for column, table in zip(responses.T, moments.group.tables, strict=True):
        drawn = (np.cumsum(table[:-1], axis=0)[:, nodes] < rng.random(len(nodes))).sum(axis=0)
        column[:] = np.where(column == MISSING, MISSING, drawn)
    return moments.residuals(responses)
