"""A map from nearly standard normal coordinates to a posterior's values.

Bounded coordinates are skewed, so each gets a monotone spline from normal quantiles to those of its exact prior
times a normal likelihood. The others are normal given those. The Jacobian is kept, so the target stays exact.
"""

from collections.abc import Callable

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.objective import Objective
from simstudy.score.modes import positive_definite

KNOTS = np.linspace(-4, 4, 17)
_KNOT_SPACING = 0.5
_B_SPLINE = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


class Whitening:
    def __init__(self, objective: Objective, free: Floats, gradient: Floats, information: Floats) -> None:
        """`gradient` and `information` are those at the mode `free`, without the priors of bounded support."""
        parameters = objective.parameters
        self._terms = [term for term in objective.prior.terms if term.prior.bounded]
        bounded = parameters.natural_lower | parameters.natural_upper
        for term in self._terms:
            bounded[term.slots] = True
        self.size, self._slots = len(free), np.flatnonzero(bounded)
        self._is_sd = np.isin(self._slots, parameters.latent_sds)
        self._low = parameters.unwarp(objective.lower)[bounded]
        self._range = parameters.unwarp(objective.upper)[bounded] - self._low
        self._mode = free[bounded]

        linear = parameters.linear_map()
        covariance = np.linalg.inv(positive_definite(information[np.ix_(~bounded, ~bounded)]))
        regression = -covariance @ information[np.ix_(~bounded, bounded)]
        remaining = information[np.ix_(bounded, bounded)] + information[np.ix_(bounded, ~bounded)] @ regression
        from_prior = (objective.prior.curvature(parameters.values(free)) @ linear**2) * parameters.stretch(free) ** 2
        has_prior = np.isin(self._slots, [slot for term in self._terms for slot in term.slots])
        from_prior = from_prior[bounded] * has_prior + 12 / (objective.upper - objective.lower)[bounded] ** 2
        spread = np.linalg.inv(positive_definite(remaining + np.diag(from_prior)))
        sd = np.sqrt(np.diag(spread))
        self._copula = np.linalg.cholesky(spread / np.outer(sd, sd)).T
        self._pieces = self._fit_splines(gradient[bounded], np.maximum(1 / sd**2 - from_prior, 0), sd)
        self._base = parameters.offset + linear[:, ~bounded] @ free[~bounded]
        others = linear[:, ~bounded] @ np.hstack([np.linalg.cholesky((covariance + covariance.T) / 2), regression])
        self._matrix = np.hstack([others, linear[:, bounded]])

    def __call__(self, z: Floats) -> tuple[Floats, Floats | float, Callable[[Floats], Floats]]:
        """For a row of `z` for each chain: the values, the log Jacobian, and the pullback that includes it."""
        plain = self.size - len(self._slots)
        if plain == self.size:
            return self._base + z @ self._matrix.T, 0.0, lambda by_value: by_value @ self._matrix
        position = (z[:, plain:] @ self._copula - KNOTS[0]) / _KNOT_SPACING + 2
        piece = np.minimum(np.maximum(position.astype(int), 0), self._pieces.shape[2] - 1)
        t = position - piece
        c0, c1, c2, c3 = self._pieces[:, np.arange(len(self._slots)), piece]
        slope = c1 + t * (2 * c2 + 3 * t * c3)
        share = 1 / (1 + np.exp(-(c0 + t * (c1 + t * (c2 + t * c3)))))
        natural, growth = self._low + self._range * share, share * (1 - share) * slope
        values = self._base + np.hstack([z[:, :plain], self._warp(natural) - self._mode, natural]) @ self._matrix.T

        def pullback(by_value: Floats) -> Floats:
            by_part = by_value @ self._matrix
            by_natural = by_part[:, self.size :] + by_part[:, plain : self.size] * self._warp_slope(natural)
            by_position = by_natural * self._range * growth + (1 - 2 * share) * slope + (2 * c2 + 6 * t * c3) / slope
            by_part[:, plain : self.size] = by_position @ self._copula.T / _KNOT_SPACING
            return by_part[:, : self.size]

        return values, np.log(growth).sum(axis=1), pullback

    def _warp(self, natural: Floats) -> Floats:
        return np.where(self._is_sd, np.log1p(natural * natural), natural)

    def _warp_slope(self, natural: Floats) -> Floats:
        return np.where(self._is_sd, 2 * natural / (1 + natural * natural), 1.0)

    def _fit_splines(self, slope: Floats, precision: Floats, sd: Floats) -> Floats:
        """Return the cubic pieces of the logit of each coordinate's place in its range: (4, coordinates, pieces)."""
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
        for prior, _, signs, slots in self._terms:
            columns = np.searchsorted(self._slots, slots)
            log_density[:, columns] += prior.log_density(natural[:, columns] * signs, "value")[0]
        mass = np.exp(log_density - log_density.max(axis=0))
        quantiles = ndtri(np.clip((np.cumsum(mass, axis=0) - mass / 2) / mass.sum(axis=0), 1e-12, 1 - 1e-12))
        controls = np.array([np.interp(KNOTS, *pair) for pair in zip(quantiles.T, logits.T, strict=True)])
        rises = np.maximum(np.diff(controls.reshape(-1, len(KNOTS))), 1e-3 * scale[:, None])
        # Three equal rises make the outermost pieces straight, so that they can be extended.
        rises = np.pad(rises, ((0, 0), (3, 3)), "edge")
        first = controls.reshape(-1, len(KNOTS))[:, :1] - 3 * rises[:, :1]
        windows = np.lib.stride_tricks.sliding_window_view(np.cumsum(np.hstack([first, rises]), axis=1), 4, axis=1)
        pieces = np.einsum("pk,cik->pci", _B_SPLINE, windows)
        pieces[2:, :, [0, -1]] = 0.0
        return pieces
