"""A map from nearly standard normal coordinates to a posterior's values.

Bounded coordinates are skewed, so each gets a monotone spline from normal quantiles to those of its exact prior
times a normal likelihood. The others are normal given those. The Jacobian is kept, so the target stays exact.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.compiled.lanes import LANES
from simstudy.estimate.hmc import Stretch
from simstudy.estimate.objective import Objective
from simstudy.estimate.parameter_table import FIXED
from simstudy.estimate.whitening_kernels import SIDE, Squares, map_backward, map_forward
from simstudy.score.modes import positive_definite

KNOTS = np.linspace(-4, 4, 17)
_KNOT_SPACING = 0.5
_B_SPLINE = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6

Mapped = tuple[Floats, Floats, Callable[[Floats], Floats]]
"""With a row for each chain: the values, the log Jacobian, and the pullback that includes it."""


class Whitening:
    def __init__(self, objective: Objective, free: Floats, gradient: Floats, information: Floats) -> None:
        """`gradient` and `information` are those at the mode `free`, without the priors of bounded support.

        The information is one matrix, or for a long test one for each of the objective's blocks.
        """
        parameters = objective.parameters
        self._terms = [term for term in objective.prior.terms if term.prior.bounded]
        has_prior = np.isin(np.arange(len(free)), [slot for term in self._terms for slot in term.slots])
        bounded = parameters.natural_lower | parameters.natural_upper | has_prior
        self.size = len(free)
        self.stretch: Stretch | None = None
        """It is applied first, and stands for what the blocks leave out."""
        self.bending: Callable[[Floats], Mapped] | None = None
        """It is applied last."""

        linear: Any
        diagonal: Callable[..., Any]
        if information.ndim == 2:
            linear, blocks = parameters.linear_map(), [(np.arange(self.size), information)]
            diagonal, beside = itemgetter(0), np.hstack
        else:
            from scipy import sparse

            each = zip(objective.blocks, objective.blocks != FIXED, information, strict=True)
            blocks = [(slots[used], block[np.ix_(used, used)]) for slots, used, block in each]
            positions, columns, weights = parameters.entries
            linear = sparse.csr_array((weights, (positions, columns)), (parameters.size, self.size))
            diagonal, beside = partial(sparse.block_diag, format="csr"), partial(sparse.hstack, format="csr")
        order = np.concatenate([slots for slots, _ in blocks])
        plain, self._slots = order[~bounded[order]], order[bounded[order]]
        from_prior = (objective.prior.curvature(parameters.values(free)) @ linear**2) * parameters.stretch(free) ** 2
        from_prior = from_prior * has_prior + 12 / (objective.upper - objective.lower) ** 2
        factors = (_factors(block, bounded[slots], from_prior[slots]) for slots, block in blocks)
        roots, regressions, copulas, sds = zip(*factors, strict=True)

        self._is_sd = np.isin(self._slots, parameters.latent_sds)
        self._low = parameters.unwarp(objective.lower)[self._slots]
        self._range = parameters.unwarp(objective.upper)[self._slots] - self._low
        self._mode, sd = free[self._slots], np.concatenate(sds)
        precision = np.maximum(1 / sd**2 - from_prior[self._slots], 0)
        pieces = self._fit_splines(gradient[self._slots], precision, sd) if len(sd) else np.empty((0, 0, 4))
        self._splines = pieces, np.column_stack([self._low, self._range, self._mode]), self._is_sd
        self._copula = _squares(diagonal(copulas) / _KNOT_SPACING, len(plain))
        self._base = parameters.offset + linear[:, plain] @ free[plain]
        others = linear[:, plain] @ beside([diagonal(roots), diagonal(regressions)])
        self._matrix = _squares(beside([others, linear[:, self._slots]]))

    def __call__(self, z: Floats) -> Mapped:
        """`z` has a row for each chain."""
        values, log_jacobian, pull_map = self._map(self.stretch(z.T).T if self.stretch else z)
        if self.bending:
            values, of_bending, pull_bending = self.bending(values)
            log_jacobian = log_jacobian + of_bending

        def pullback(by_value: Floats) -> Floats:
            by_stretched = pull_map(pull_bending(by_value) if self.bending else by_value)
            return self.stretch(by_stretched.T).T if self.stretch else by_stretched

        return values, log_jacobian, pullback

    def _map(self, z: Floats) -> Mapped:
        groups = -(-len(z) // LANES)
        values, slopes = np.empty((len(z), len(self._base))), np.empty((groups, 3, len(self._slots), LANES))
        columns, logs = np.ascontiguousarray(z.T), np.zeros((groups, LANES))
        map_forward(columns, self._copula, self._splines, self._matrix, self._base, values, slopes, logs)

        def pullback(by_value: Floats) -> Floats:
            by_z = np.empty(columns.shape)
            map_backward(np.ascontiguousarray(by_value), self._copula, self._matrix, slopes, by_z)
            return by_z.T

        return values, logs.ravel()[: len(z)], pullback

    def _warp(self, natural: Floats) -> Floats:
        return np.where(self._is_sd, np.log1p(natural * natural), natural)

    def _warp_slope(self, natural: Floats) -> Floats:
        return np.where(self._is_sd, 2 * natural / (1 + natural * natural), 1.0)

    def _fit_splines(self, slope: Floats, precision: Floats, sd: Floats) -> Floats:
        """Return the cubic pieces of the logit of each coordinate's place in its range: (coordinates, pieces, 4)."""
        from scipy.special import ndtri

        low, high = self._warp(self._low), self._warp(self._low + self._range)
        margin = np.minimum(sd, high - low) / 4
        inside = np.clip(self._mode, low + margin, high - margin)
        natural = np.where(self._is_sd, np.sqrt(np.abs(np.expm1(inside))), inside)
        share = (natural - self._low) / self._range
        scale = np.clip(sd / (self._warp_slope(natural) * self._range * share * (1 - share)), 1e-5, 1.0)
        steps = np.linspace(-1, 1, 201)[:, None] * np.arcsinh(16 / scale)
        logits = np.log(share / (1 - share)) + scale * np.sinh(steps)
        shares = 1 / (1 + np.exp(-logits))
        natural = self._low + self._range * shares
        moved = self._warp(natural) - self._mode
        log_density = moved * (slope - precision * moved / 2) + np.log(shares * (1 - shares) * np.cosh(steps))
        order = np.argsort(self._slots)
        for prior, _, signs, slots in self._terms:
            columns = order[np.searchsorted(self._slots, slots, sorter=order)]
            log_density[:, columns] += prior.log_density(natural[:, columns] * signs, "value")[0]
        mass = np.exp(log_density - log_density.max(axis=0))
        quantiles = ndtri(np.clip((np.cumsum(mass, axis=0) - mass / 2) / mass.sum(axis=0), 1e-12, 1 - 1e-12))
        controls = np.array([np.interp(KNOTS, *pair) for pair in zip(quantiles.T, logits.T, strict=True)])
        rises = np.maximum(np.diff(controls.reshape(-1, len(KNOTS))), 1e-3 * scale[:, None])
        # Three equal rises make the outermost pieces straight, so that they can be extended.
        rises = np.pad(rises, ((0, 0), (3, 3)), "edge")
        first = controls.reshape(-1, len(KNOTS))[:, :1] - 3 * rises[:, :1]
        windows = np.lib.stride_tricks.sliding_window_view(np.cumsum(np.hstack([first, rises]), axis=1), 4, axis=1)
        pieces = windows @ _B_SPLINE.T
        pieces[:, [0, -1], 2:] = 0.0
        return np.ascontiguousarray(pieces)


def _squares(matrix: Any, shift: int = 0) -> Squares:
    """Cut up a dense or sparse matrix, after moving it to the right by `shift`."""
    rows, columns = matrix.nonzero()
    found, columns = np.ravel(matrix[rows, columns] if len(rows) else []), columns + shift
    is_used = np.zeros((matrix.shape[0] // SIDE + 1, (matrix.shape[1] + shift) // SIDE + 1), bool)
    is_used[rows // SIDE, columns // SIDE] = True
    numbers, entries = is_used.cumsum().reshape(is_used.shape) - 1, np.zeros((is_used.sum(), SIDE, SIDE))
    entries[numbers[rows // SIDE, columns // SIDE], rows % SIDE, columns % SIDE] = found
    return np.ascontiguousarray(SIDE * np.argwhere(is_used)), entries


def _factors(information: Floats, bounded: Bools, from_prior: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return how the plain coordinates vary given the bounded ones, and how those vary by themselves.

    The four are a root of the plain ones' covariance, their regression, a root of the others' correlations, and SDs.
    """
    covariance = np.linalg.inv(positive_definite(information[np.ix_(~bounded, ~bounded)]))
    regression = -covariance @ information[np.ix_(~bounded, bounded)]
    remaining = information[np.ix_(bounded, bounded)] + information[np.ix_(bounded, ~bounded)] @ regression
    spread = np.linalg.inv(positive_definite(remaining + np.diag(from_prior[bounded])))
    sd = np.sqrt(np.diag(spread))
    return (
        np.linalg.cholesky((covariance + covariance.T) / 2),
        regression,
        np.linalg.cholesky(spread / np.outer(sd, sd)),
        sd,
    )
