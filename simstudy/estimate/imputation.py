"""Fill in the binary latent responses that a category leaves open, such as the order of statements not picked.

Leaving those pairs out would bias the correlations, since whether a pair is seen depends on its own response.
"""

from collections.abc import Sequence

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints
from simstudy.model.abilities import LatentResponses
from simstudy.streams import stream_of

TRIES = 30
FIRST_TRIES = 20_000
SWEEPS = 2


class Imputer:
    """A Gibbs sampler over the traits and the latent responses, each less its threshold."""

    def __init__(self, levels: Ints, variables: Sequence[Ints], traits: int) -> None:
        """`variables` has each part's columns of `levels`, shaped (items, variables)."""
        self._levels, self._variables, self._rng = levels, variables, stream_of(levels, "imputation")
        self._theta, self._margins = np.zeros((len(levels), traits)), np.zeros(levels.shape)
        self._tries = FIRST_TRIES

    def draw(self, latents: Sequence[LatentResponses], correlation: Floats) -> Ints:
        """Return the levels, completed wherever the item was answered."""
        for _ in range(SWEEPS):
            # Given the latent responses, the traits are normal with this precision and the mean precision^-1 pull.
            precision, pull = np.linalg.inv(correlation), np.zeros(self._theta.shape)
            for columns, latent in zip(self._variables, latents, strict=True):
                self._draw_margins(columns, latent)
                weights = np.linalg.pinv(latent.residuals, 1e-9, hermitian=True) @ latent.loadings
                precision += (latent.loadings.mT @ weights).sum(axis=0)
                pull += np.tensordot(self._margins[:, columns] + latent.thresholds[..., 0], weights, 2)
            covariance = np.linalg.inv(precision)
            self._theta = pull @ covariance + self._rng.standard_normal(pull.shape) @ np.linalg.cholesky(covariance).T
            self._tries = TRIES
        levels = self._levels.copy()
        for columns in self._variables:
            seen = levels[:, columns]
            is_open = (seen == MISSING) & (seen != MISSING).any(axis=2, keepdims=True)
            levels[:, columns] = np.where(is_open, self._margins[:, columns] > 0, seen)
        return levels

    def _draw_margins(self, columns: Ints, latent: LatentResponses) -> None:
        """Take the first draw that agrees with what was seen. If none does, the earlier one stays."""
        spectrum, axes = np.linalg.eigh(latent.residuals)
        factors = axes * np.sqrt(np.maximum(spectrum, 0))[:, None]
        means = np.tensordot(self._theta, latent.loadings, (1, 2)) - latent.thresholds[..., 0]
        persons, items = np.indices(means.shape[:2]).reshape(2, -1)
        for _ in range(self._tries):
            noise = self._rng.standard_normal((len(items), columns.shape[1]))
            drawn = means[persons, items] + np.einsum("nvw,nw->nv", factors[items], noise)
            fits = (self._levels[persons[:, None], columns[items]] != (drawn <= 0)).all(axis=1)
            self._margins[persons[fits, None], columns[items[fits]]] = drawn[fits]
            persons, items = persons[~fits], items[~fits]
            if not len(items):
                break
