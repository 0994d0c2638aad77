"""The quadratic form of M2, from factors of the residuals' covariance."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.diagnose.context import Undefined
from simstudy.diagnose.moment_residuals import Residuals, Split, root_of

ROOT_PIECES = 10


class Discrepancy:
    """The quadratic form r' (V^-1 - V^-1 D (D' V^-1 D)^-1 D' V^-1) r in residuals r.

    V is their covariance, and D is the Jacobian of the moments in the parameters.
    The form leaves out what any change of the parameters could explain, whichever way they were estimated.
    Groups are independent, so V has a block for each, and the arguments are lists by group.
    """

    def __init__(self, roots: list[Floats], jacobians: list[Floats]) -> None:
        """`roots` are the lower Cholesky factors of V, in single or double precision."""
        from scipy.linalg import qr, solve_triangular

        self._roots, ends = roots, np.cumsum(list(map(len, jacobians)))[:-1]
        # Columns of D may be nearly dependent, so they are made orthogonal before they lose any digits.
        scales = np.concatenate([np.diag(root) for root in roots])[:, None]
        basis = qr(np.vstack(jacobians) / scales, mode="economic", overwrite_a=True, check_finite=False)[0] * scales
        whitened = np.vstack(list(map(_whiten, roots, np.split(basis, ends))), dtype=float)
        explained = solve_triangular(root_of(whitened.T @ whitened), whitened.T, lower=True).T
        self._explained = [rows.astype(root.dtype) for rows, root in zip(np.split(explained, ends), roots, strict=True)]

    def of(self, residuals: Mapping[int, Split]) -> Floats:
        """Return the form for vectors, or for each column of matrices. A group that is left out has residuals of 0."""
        whitened = {group: _whiten(self._roots[group], split.coordinates) for group, split in residuals.items()}
        squares = np.sum([_squares(each) + residuals[group].rest for group, each in whitened.items()], axis=0)
        explained = np.sum([self._explained[group].T @ columns for group, columns in whitened.items()], axis=0)
        return np.maximum(squares - _squares(explained), 0.0)

    def weigh(self, coordinates: list[Floats]) -> list[Floats]:
        """Multiply the coordinates of all groups by the form's matrix."""
        from scipy.linalg import solve_triangular

        whitened = list(map(_whiten, self._roots, coordinates))
        explained = np.sum([axes.T @ each for axes, each in zip(self._explained, whitened, strict=True)], axis=0)
        return [
            solve_triangular(root, each - axes @ explained, trans="T", lower=True, check_finite=False)
            for root, axes, each in zip(self._roots, self._explained, whitened, strict=True)
        ]

    def mean_under(self, roots: list[Floats]) -> float:
        """Return the form's expectation for coordinates whose covariance has these `roots`, and no rest.

        It is the sum of the form over the roots' columns, whose leading zeros need no work.
        """
        mean = 0.0
        for own, other, explained in zip(self._roots, roots, self._explained, strict=True):
            width = len(own) // ROOT_PIECES + 1
            for start in range(0, len(own), width):
                whitened = _whiten(own[start:, start:], np.tril(other[start:, start : start + width]))
                mean += _squares(whitened).sum() - _squares(explained[start:].T @ whitened).sum()
        return mean


def _whiten(root: Floats, columns: Floats) -> Floats:
    from scipy.linalg import get_blas_funcs

    if not columns.size:
        return columns
    # Transposed, the columns are in the order that BLAS wants.
    solve = get_blas_funcs("trsm", (root,))
    whitened: Floats = solve(1.0, root, np.atleast_2d(columns.T), side=1, lower=True, trans_a=True)
    return whitened.T.reshape(columns.shape)


def _squares(columns: Floats) -> Floats:
    return np.einsum("i...,i...->...", columns, columns, dtype=float)


class Measured(NamedTuple):
    """M2, and what its p-value and RMSEA need."""

    statistic: Floats
    df: int
    excess: Floats
    """An estimate of the statistic less its df, if the same persons had no gaps."""
    groups: Sequence[Residuals]
    discrepancy: Discrepancy
    """The statistic's own, or one that is close to it."""
    mean: float
    """The expectation of that `discrepancy`."""


def by_factors(groups: Sequence[Residuals]) -> Measured:
    jacobians, df = jacobians_and_df(groups)
    roots, residuals = [group.root for group in groups], {number: group.values for number, group in enumerate(groups)}
    discrepancy = Discrepancy(roots, jacobians)
    statistic = discrepancy.of(residuals)
    excess = statistic - df
    if any(group.moments.has_gaps for group in groups):
        complete = Discrepancy([group.complete_root for group in groups], jacobians)
        mean_of_rest = sum(group.count - len(group.root) for group in groups)
        excess = complete.of(residuals) - complete.mean_under(roots) - mean_of_rest
    return Measured(statistic, df, excess, groups, discrepancy, df)


def jacobians_and_df(groups: Sequence[Residuals]) -> tuple[list[Floats], int]:
    """A parameter that moves no moment, such as a runaway or a distractor's in M2*, takes no degree of freedom."""
    moving = np.max([group.largest_moves for group in groups], axis=0) > 1e-7
    moments = sum(group.count for group in groups)
    if moments <= moving.sum():
        counts = f"the model has {moving.sum()} parameters, and there are only {moments} moments"
        raise Undefined(counts + (" (the statistic m2 has more)" if groups[0].moments.merges_categories else ""))
    return [group.jacobian[:, moving] for group in groups], int(moments - moving.sum())
