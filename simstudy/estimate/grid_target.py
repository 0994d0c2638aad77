"""The posterior of the parameters with the persons integrated out on a grid, made ready for the sampler."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats
from simstudy.compiled.lanes import LANES
from simstudy.estimate.batches import Batches
from simstudy.estimate.bending import Bending
from simstudy.estimate.hmc import Stretch, Target
from simstudy.estimate.integration import integrate_accurately, scores_from
from simstudy.estimate.integrator import SamplingTarget
from simstudy.estimate.priors import LogPrior
from simstudy.estimate.result import Estimates
from simstudy.estimate.sampling import scoring_draws
from simstudy.estimate.scale_bending import ScaleBending
from simstudy.estimate.whitening import Whitening
from simstudy.score.scores import Scores
from simstudy.streams import stream_of

NUDGE = 0.07
"""Over the root of the number of persons, this is a step of differences, of a few hundredths of an SD."""
MOST_PERSONS_IN_SINGLE = 1500
"""With more, rounding would swamp the differences in a value that the data say little about."""
TRIAL_POINTS = 4
SCORING_DRAWS = 64
LARGEST_SHIFT = 0.03
"""In posterior SDs: how far a coarser grid may move the posterior."""
LARGEST_VALUE = 1e3
"""A trajectory that goes beyond this has diverged."""
LONG_TEST = 40
"""With this many responses from each person, the traits are so well known that items are nearly independent."""
MOST_IN_MATRIX = (250, 1500)
"""The most coordinates whose information is one matrix, for a long test and for a short one."""
MOST_MOVES = 8
"""Of the centre of the map, when it is made block by block."""
LONGEST_MOVE = 10.0
"""Of one of those, in SDs."""
MOST_ROUNDS = 6
"""Of the search for the directions that the blocks miss."""


class GridTarget:
    """It may refine the likelihood's grid to the `accurate_grid`, and leaves it with one just fine enough to sample."""

    def __init__(self, batches: Batches, mode: Floats) -> None:
        likelihood = self._likelihood = batches.likelihood
        self._batches, self._mode, responses = batches, mode, likelihood.data.responses
        self._rng, priors = stream_of(responses, "grid"), likelihood.prior.priors
        self._prior = LogPrior(priors, likelihood.parameters, "value")
        self._smooth_prior = LogPrior(tuple(prior for prior in priors if not prior.bounded), likelihood.parameters)
        bending = Bending(likelihood, mode, len(responses))
        is_short = (responses != MISSING).sum() < LONG_TEST * len(responses)
        if bending or len(mode) <= MOST_IN_MATRIX[int(is_short)]:
            with self._for_differences():
                whitening = Whitening(likelihood, mode, *self._differences(bending))
            whitening.bending = bending
        else:
            whitening = self._by_blocks()
        self.accurate_grid, self._whitening = likelihood.grid, whitening
        self._coarsen(partial(self._density, whitening))

    @property
    def prepared(self) -> SamplingTarget:
        target = partial(self._density, self._whitening)
        return SamplingTarget(self._likelihood, self._whitening, target, (len(self._mode), self._batches.chains))

    def _density(self, whitening: Whitening, z: Floats) -> tuple[Floats, Floats]:
        values, log_jacobian, pullback = whitening(z.T)
        are_small = np.vdot(values, values) < LARGEST_VALUE**2
        diverged = None if are_small else ~(np.abs(values).max(axis=1) < LARGEST_VALUE)
        if diverged is not None:
            values[diverged] = self._likelihood.parameters.values(self._mode)
        densities, gradients = self._batches.expect(values)
        densities += log_jacobian + self._prior.add_to(gradients, values)
        if diverged is not None:
            densities[diverged] = np.nan
        return densities, pullback(gradients).T

    @contextmanager
    def _for_differences(self) -> Iterator[None]:
        """Use a coarser grid, since the map need not be exact, and a precision that the differences can bear."""
        likelihood, batches = self._likelihood, self._batches
        before = likelihood.grid, batches.dtype
        likelihood.grid = likelihood.grid.coarser().coarser()
        if likelihood.data.persons > MOST_PERSONS_IN_SINGLE:
            batches.dtype = np.float64
        yield
        likelihood.grid, batches.dtype = before

    def _differences(self, bending: Bending) -> tuple[Floats, Floats]:
        """Return the gradient and the information at the mode, without the priors of bounded support.

        The steps are long enough for single precision, and short beside an SD and beside the way to a bound.
        """
        likelihood, mode, parameters = self._likelihood, self._mode, self._likelihood.parameters
        below, above = mode - likelihood.lower, likelihood.upper - mode
        usual = NUDGE / np.sqrt(likelihood.data.persons)
        steps = np.clip(np.minimum(below, above) / 20, usual / 10, usual) * np.where(below < above, 1, -1)
        points = np.vstack([mode + np.diag(steps), mode])
        values, _, pullback = bending(np.array([parameters.values(free) for free in points]))
        by_value = np.vstack([self._batches.expect(values[at : at + LANES])[1] for at in range(0, len(values), LANES)])
        self._smooth_prior.add_to(by_value, values)
        by_unbent = pullback(by_value) - pullback(0 * by_value) if bending else by_value
        gradients = np.array(list(map(parameters.gradient, by_unbent, points)))
        information = (gradients[-1] - gradients[:-1]) / steps[:, None]
        return gradients[-1], (information + information.T) / 2

    def _by_blocks(self) -> Whitening:
        """Whiten each item by itself, and then the few directions in which all move together, such as the scale.

        Along those the bulk of a posterior with many parameters lies far from its mode, so the centre is moved there.
        """
        likelihood, centre = self._likelihood, self._mode
        axes: Floats = np.empty((len(centre), 0))
        for _ in range(MOST_MOVES):
            start = np.hstack([axes, self._rng.standard_normal((len(centre), LANES))])[:, :LANES]
            with self._for_differences():
                whitening = Whitening(likelihood, centre, *self._blocks_at(centre))
                whitening.bending = ScaleBending.at(likelihood, centre)
                stretch = whitening.stretch = _flat_directions(partial(self._density, whitening), start)
            z, axes = self._rng.standard_normal((len(centre), LANES // 2)), stretch.axes
            z += axes @ (np.sign(axes.T @ z) - axes.T @ z)
            # These draws are mirrored, and lie one SD out along each axis. Their mean gradient is the distance to the
            # bulk, in SDs. Its slope shows the axes whose curvature is unusual only at the centre.
            draws = np.hstack([z, -z])
            densities, gradients = self._density(whitening, draws)
            distances = axes.T @ gradients.mean(axis=1)
            if not np.abs(distances).max(initial=0.0) > 2:
                slopes = -((axes.T @ gradients) * (axes.T @ draws)).mean(axis=1)
                kept = _is_far_from_one(slopes / stretch.factors**2)
                whitening.stretch = Stretch(axes[:, kept], stretch.factors[kept])
                break
            # Along a nearly flat axis the whole move overshoots, and the next would start from further away.
            move = axes @ distances * min(1, LONGEST_MOVE / np.linalg.norm(distances))
            for _ in range(MOST_MOVES):
                if self._density(whitening, draws + move[:, None])[0].mean() > densities.mean():
                    break
                move /= 2
            values = whitening(move[None])[0][0]
            centre = likelihood.clip(likelihood.parameters.free(values))
            integrate_accurately(likelihood, values)
        return whitening

    def _blocks_at(self, centre: Floats) -> tuple[Floats, Floats]:
        """As `_differences`, with the information that each block would have if the traits were known."""
        smooth = copy.copy(self._likelihood)
        smooth.prior = self._smooth_prior
        point = smooth.at(centre)
        return point.gradient, smooth.curvature(point)[0]

    def _coarsen(self, target: Target) -> None:
        """Take the fewest nodes that leave the posterior where it is. A gradient's error at z is a shift in SDs."""
        likelihood, z = self._likelihood, self._rng.standard_normal((len(self._mode), TRIAL_POINTS))
        accepted, exact = likelihood.grid, target(z)[1]
        while (coarser := accepted.coarser()) != accepted:
            likelihood.grid = coarser
            if not np.abs(target(z)[1] - exact).max() < LARGEST_SHIFT:
                break
            accepted = coarser
        likelihood.grid = accepted


def _flat_directions(target: Target, start: Floats) -> Stretch:
    """Return the stretch that undoes the curvatures at 0 which are far from 1, flattest first.

    They are found by the block Lanczos method from the columns of `start`, with differences of the gradient. It ends
    when a round changes none of them much.
    """
    step, at_centre = 0.3, target(np.zeros((len(start), 1)))[1]
    basis, products = np.empty((2, len(start), 0))
    earlier = np.empty(0)
    for _ in range(MOST_ROUNDS):
        added = np.linalg.qr(np.hstack([basis, start]))[0][:, basis.shape[1] :]
        start = np.nan_to_num(at_centre - target(step * added)[1]) / step
        basis, products = np.hstack([basis, added]), np.hstack([products, start])
        curvatures, axes = np.linalg.eigh((basis.T @ products + products.T @ basis) / 2)
        flat, earlier_flat = curvatures[curvatures < 0.5], earlier[earlier < 0.5]
        if len(flat) == len(earlier_flat) > 0 and np.allclose(flat, earlier_flat, rtol=0.1, atol=0):
            break
        earlier = curvatures
    far = _is_far_from_one(curvatures)
    return Stretch(basis @ axes[:, far], np.maximum(np.abs(curvatures[far]), 1e-5) ** -0.5)


def _is_far_from_one(curvatures: Floats) -> Bools:
    return ~((curvatures > 0.7) & (curvatures < 1.5))


def posterior_scores(batches: Batches, estimates: Estimates) -> Scores:
    """Return persons' posterior means and SDs, which include the uncertainty of the items."""
    draws = np.array(scoring_draws(batches.likelihood, estimates, SCORING_DRAWS))
    total = sum(batches.summed_moments(some) for some in np.array_split(draws, -(-len(draws) // LANES)))
    return scores_from(total / np.array(len(draws)))
