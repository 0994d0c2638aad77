"""Factors of symmetric matrices."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.estimate.factor_kernels import add_transpose

DEPENDENT = 1e-10
"""A row counts as dependent if those before it leave less than this share of its diagonal entry."""
SPARSE_ABOVE = 200
NARROW_ABOVE, BLOCK = 400, 64


def pivoted_cholesky(matrix: Floats) -> tuple[Ints, Floats]:
    """Return an order of a semidefinite matrix's rows, and L with L L' the matrix in that order. It is overwritten.

    L is lower triangular and has a column for each independent row. Those come first.
    """
    from scipy.linalg.lapack import dpstrf

    scale = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1.0))
    matrix /= scale
    matrix /= scale[:, None]
    factor, order, rank, _ = dpstrf(matrix.T, tol=DEPENDENT, overwrite_a=True) if len(matrix) else (matrix, [], 0, 0)
    order, factor = np.array(order, int) - 1, np.tril(factor.T[:, :rank])
    factor *= scale[order, None]
    return order, factor


def positive_inverse(matrix: Floats) -> Floats | None:
    """Return the inverse, or None unless the matrix is positive definite."""
    from scipy.linalg.lapack import dpotrf, dpotri

    if not len(matrix):
        return matrix
    if len(matrix) > NARROW_ABOVE:
        firsts = (matrix != 0).argmax(axis=1)
        ends = range(BLOCK, len(matrix) + BLOCK, BLOCK)
        reached: list[Ints] = [end + np.flatnonzero(firsts[end:] < end) for end in ends]
        if 4 * max(map(len, reached)) < len(matrix):
            return _narrow_inverse(matrix, reached)
    factor, failure = dpotrf(matrix.T)
    if failure or not np.isfinite(np.diag(factor)).all():
        return None
    inverse: Floats = dpotri(factor, overwrite_c=True)[0].T
    inverse[np.diag_indices(len(inverse))] /= 2
    add_transpose(inverse, 1.0, inverse)
    return inverse


def _narrow_inverse(matrix: Floats, reached: list[Ints]) -> Floats | None:
    """Eliminate a block of rows at a time, and substitute back. Each block is tied only to the later rows `reached`.

    In a chain of booklets those are few, since items that nobody answered together have no information in common.
    """
    matrix, steps = matrix.copy(), []
    for number, later in enumerate(reached):
        block = slice(number * BLOCK, (number + 1) * BLOCK)
        pivot, ties = positive_inverse(matrix[block, block]), matrix[block, later]
        if pivot is None:
            return None
        multipliers = pivot @ ties
        matrix[np.ix_(later, later)] -= ties.T @ multipliers
        steps.append((block, later, pivot, multipliers))
    inverse = matrix
    for block, later, pivot, multipliers in reversed(steps):
        across = -multipliers @ inverse[later, block.stop :]
        inverse[block, block.stop :], inverse[block.stop :, block] = across, across.T
        inverse[block, block] = pivot - multipliers @ inverse[later, block]
    return inverse


def transformed(covariance: Floats, jacobian: Floats) -> Floats:
    """Return J C J' for a Jacobian J that is mostly 0."""
    if len(jacobian) > SPARSE_ABOVE:
        from scipy.sparse import csr_array

        jacobian = csr_array(jacobian)
    return jacobian @ (jacobian @ covariance).T
