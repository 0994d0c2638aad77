"""The log marginal posterior with many traits, integrated on points that each person has to themselves.

Each gets another block of one Sobol sequence, mirrored, centred on their posterior and a little wider than
it. Errors then cancel across persons. Those of a shared rule add up, and move estimates far along ridges.
"""

from abc import abstractmethod
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from simstudy.arrays import Floats, Ints, Responses
from simstudy.compiled.lanes import aligned_empty, lanes_of
from simstudy.estimate.objective import Objective, Point
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.point_terms import Placement
from simstudy.estimate.priors import Prior
from simstudy.estimate.utility_terms import point_terms
from simstudy.model.abilities import HasUtilities, Link
from simstudy.model.bound import NO_ITEM, BoundModel
from simstudy.score.modes import Derivatives, covariance_roots, find_modes, modal_scores
from simstudy.score.scores import Scores
from simstudy.simulate.responses import draw_like
from simstudy.streams import sobol_runs

FEWEST_POINTS = 64
MOST_BLOCKS = 4096
SPARE_BLOCK = 499
"""The `first_block` of the second set of points, which measures the error of the first."""
SKEWED_POINTS = 1024
MOST_FLOATS = 2**24
POINTS_AT_ONCE = 2**13
"""To make all at once would spend most of the time on getting fresh memory."""
LARGEST_SKEW = 0.7
"""In posterior SDs along each axis: how far the points may be centred from the mode."""
MOST_COORDINATES = 0.36
"""For each person. With more, the noise in the information passes for flat directions."""


class Persons(NamedTuple):
    log_likelihoods: Floats
    gradients: Floats
    """In the free coordinates."""
    means: Floats
    squares: Floats

    def scores(self) -> Scores:
        return Scores(
            self.means, np.sqrt(np.maximum(self.squares - self.means**2, 0)), np.zeros(self.means.shape, bool)
        )


class OverPersons(Objective):
    """A sum over persons, whose points stay where they are until `centre` is called, so that the sum is smooth."""

    def __init__(self, parameters: ParameterTable, size: int, priors: tuple[Prior, ...], measure: str) -> None:
        super().__init__(parameters, priors, measure)
        self.size, self.traits, self.linear = size, self.bound_model.trait_count, parameters.linear_map()
        self.points = FEWEST_POINTS
        """For each person."""
        self.precise = False
        """Whether to work in double precision. Otherwise rounding moves the sum by about 1e-6 sqrt(persons)."""
        self.wide = False
        """Whether to spread the points further, for the sake of long tails."""

    @abstractmethod
    def centre(self, values: Floats, nearby: bool = False) -> None:
        """Move each person's points to their posterior. If the last values were `nearby`, its shape is kept."""

    @abstractmethod
    def persons(self, values: Floats, first_block: int = 0) -> Persons:
        """Another `first_block` gives every person other points."""

    @abstractmethod
    def mean_scores(self, values: Floats) -> Scores: ...

    @abstractmethod
    def modal_scores(self, values: Floats, kind: str) -> Scores: ...

    @abstractmethod
    def of_new_persons(self, values: Floats, rng: Generator) -> "OverPersons":
        """Return the likelihood of data that are drawn at these values, with the same gaps."""

    def at(self, free: Floats) -> Point:
        values = self.parameters.values(free)
        if not self.is_proper(values):
            return Point(free, -np.inf, np.zeros(len(free)))
        persons, by_value = self.persons(values), np.zeros(len(values))
        log_posterior = persons.log_likelihoods.sum() + self.prior.add_to(by_value, values)
        return Point(free, log_posterior, persons.gradients.sum(axis=0) + by_value @ self.linear, persons)

    def first_length(self, free: Floats, step: Floats) -> float:
        """A step goes at most halfway to singular correlations. A climb that lands beside them can stay stuck there."""
        length, margin = 1.0, self.smallest_eigenvalue(self.parameters.values(free)) / 2
        while length > 1e-3 and not self.is_proper(self.parameters.values(self.clip(free + length * step)), margin):
            length *= 0.7
        return length

    def information(self, point: Point) -> Floats:
        """By the cross-product of the persons' gradients."""
        gradients = point.kept[1] - point.kept[1].mean(axis=0)
        return gradients.T @ gradients + self.prior_information(self.parameters.values(point.free))

    def prior_information(self, values: Floats) -> Floats:
        return self.linear.T @ (self.prior.curvature(values)[:, None] * self.linear)

    def curvature(self, point: Point) -> tuple[Floats, Floats]:
        """With few persons for each coordinate, only the traits' moments are searched for flat directions, if any."""
        among = np.ones(len(point.free), bool)
        if among.sum() > MOST_COORDINATES * self.size:
            among = self.linear[self.parameters.labels.item == NO_ITEM].any(axis=0)
            among &= among.sum() < self.size / 2
        return self.split_curvature(self.information(point), np.sqrt(among.sum() / self.size), among)


class AdaptiveQMC(OverPersons):
    """Of one group with standard traits."""

    def __init__(
        self, parameters: ParameterTable, responses: Responses, priors: tuple[Prior, ...] = (), measure: str = "stated"
    ) -> None:
        super().__init__(parameters, len(responses), priors, measure)
        self.terms = point_terms(self.bound_model)
        self._as_given, self.responses = responses, self.terms.arranged(responses)
        self.modes: Floats = np.zeros((len(responses), self.traits))
        # Above a floor of guessing, the posterior keeps a tail as wide as the prior's.
        self._has_floor = _has_asymptotes(self.bound_model)
        self.follow(self.linear)

    def follow(self, linear: Floats) -> None:
        """Take the persons' gradients in coordinates in which the values have these slopes."""
        from scipy.sparse import csr_array, vstack

        self.linear, sparse = linear, csr_array(linear)
        self._to_coordinates = csr_array(vstack([self.terms.linear @ sparse, sparse[self.bound_model.trait_span]]).T)

    def derivatives(self, values: Floats, rough: bool = False) -> Derivatives:
        """Return those of each person's log-likelihood in their traits."""
        return partial(self.terms.derivatives, self.responses, values, rough=rough)

    def precision(self, values: Floats) -> Floats:
        return np.linalg.inv(self.bound_model.moments(values).correlation)

    def centre(self, values: Floats, nearby: bool = False) -> None:
        derivatives, precision = self.derivatives(values, rough=True), self.precision(values)
        self.modes, information = find_modes(
            derivatives, self.modes, np.zeros(self.traits), precision, 0.4 if nearby else 0.1
        )
        self.factors = covariance_roots(information)
        """Of each person's covariance by Laplace's approximation."""
        if not nearby:
            self._skews = self._find_skews(values)
        self.centres = self.modes + np.einsum("nij,nj->ni", self.factors, self._skews)
        """Close to the posterior means."""

    def reflect_points(self, signs: Floats) -> None:
        self.modes, self.centres, self.factors = signs * self.modes, signs * self.centres, signs[:, None] * self.factors

    def _find_skews(self, values: Floats) -> Floats:
        """Return how far each person's posterior mean lies from their mode, along the columns of their factor.

        At the mean the average gradient is 0. Second differences along each axis give that average.
        """
        steps = np.sqrt(3) * self.factors.swapaxes(0, 1)
        thetas = self.modes.T[..., None] + np.concatenate(
            [np.zeros((self.traits, self.size, 1)), steps, -steps], axis=2
        )
        gradients = self.terms.at_points(self.responses, values, thetas, self.terms.fastest)[1]
        average = gradients @ np.r_[-2 * self.traits, np.ones(2 * self.traits)] / 6
        return np.clip(np.einsum("nji,jn->ni", self.factors, average), -LARGEST_SKEW, LARGEST_SKEW)

    def persons(self, values: Floats, first_block: int = 0) -> Persons:
        # A skewed posterior has a long tail for the points to cover. A nearly normal one is best served by its own SDs.
        skews = np.sqrt(np.vecdot(self._skews, self._skews) / self.traits)[:, None, None]
        return self._spread(values, np.minimum(0.3 + 5 * skews, 1), first_block)

    def _spread(self, values: Floats, share: Floats | float, first_block: int) -> Persons:
        """Use points that are wider than each posterior by this share of the usual margin."""
        blocks = min(
            2 ** len(self.modes).bit_length(),
            MOST_BLOCKS,
            2 ** (MOST_FLOATS // (self.traits * self.points)).bit_length() // 2,
        )
        widths = 1 + min(0.25, 1.25 / self.traits) * share
        factors = self.factors * (min(1.6, 1 + 2 / self.traits) if self.wide or self._has_floor else widths)
        return self.on_points(values, self.centres, factors, self._blocks(self.points, blocks), first_block)

    def mean_scores(self, values: Floats) -> Scores:
        """Pool two sets of points. The persons with the most skewed posteriors get many more.

        A variance depends on the tails more than a gradient does, so these sets are wider than those of the fit.
        """
        first, second = (self._spread(values, 1.0, block) for block in (0, SPARE_BLOCK))
        means, squares = (first.means + second.means) / 2, (first.squares + second.squares) / 2
        gaps = (np.abs(first.scores().se - second.scores().se) + np.abs(means - self.modes)).max(axis=1)
        some = np.argsort(gaps)[-len(gaps) // 4 :]
        factors, points = self.factors[some] * min(1.5, 1 + 2 / self.traits), self._blocks(SKEWED_POINTS, 16)
        means[some], squares[some] = self.on_points(values, means[some], factors, points, persons=some)[2:]
        return first._replace(means=means, squares=squares).scores()

    def modal_scores(self, values: Floats, kind: str) -> Scores:
        return modal_scores(self.bound_model.moments(values), self.derivatives(values), self.modes, kind)

    def on_points(
        self,
        values: Floats,
        centres: Floats,
        factors: Floats,
        points: Floats,
        first_block: int = 0,
        persons: Ints | slice = slice(None),
    ) -> Persons:
        precision, placement = self.precision(values), Placement(centres, factors, points, first_block)
        results = self.terms.integrate(self.responses[persons], values, precision, placement)
        sizes = [1, self.terms.linear.shape[0], self.traits, self.traits]
        log_sums, by_term, means, squares, products = np.split(results, np.cumsum(sizes), axis=1)
        if self.bound_model.distribution.width:
            # The gradient in a correlation is that entry of P E[theta theta'] P - P.
            by_term = np.hstack([by_term, products - precision[np.triu_indices(self.traits, 1)]])
        volumes = np.log(np.abs(np.diagonal(factors, axis1=1, axis2=2))).sum(axis=1) - np.log(points[0, :, 0].size)
        log_likelihoods = log_sums[:, 0] + volumes + np.linalg.slogdet(precision)[1] / 2
        return Persons(log_likelihoods, (self._to_coordinates @ by_term.T).T, means, squares)

    def _blocks(self, points: int, blocks: int) -> Floats:
        return _blocks(self.traits, points, blocks, np.dtype(float if self.precise else self.terms.fastest))

    def of_new_persons(self, values: Floats, rng: Generator) -> "AdaptiveQMC":
        return AdaptiveQMC(self.parameters, draw_like(self._as_given, self.bound_model, values, rng))


def _has_asymptotes(bound_model: BoundModel) -> bool:
    item_sets = (part.item_set for part in bound_model.parts)
    return any(isinstance(each, HasUtilities) and each.utilities().link == Link.ASYMPTOTES for each in item_sets)


@lru_cache(maxsize=8)
def _blocks(traits: int, points: int, blocks: int, dtype: DTypeLike) -> Floats:
    """Shaped (blocks, vectors, traits, lanes)."""
    lanes, count = lanes_of(dtype), blocks * points
    vectors, pieces = aligned_empty((count // lanes, traits, lanes), dtype), max(1, count // POINTS_AT_ONCE)
    for some, half in zip(np.split(vectors, pieces), sobol_runs(traits, count // 2 // pieces), strict=False):
        half = half.reshape(len(some), -1, traits).mT
        np.concatenate([half, -half], axis=2, out=some)
    return vectors.reshape(blocks, -1, traits, lanes)
