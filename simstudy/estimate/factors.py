"""Factors of symmetric matrices."""

import numpy as np

from simstudy.arrays import Floats, Ints

DEPENDENT = 1e-10
"""A row counts as dependent if those before it leave less than this share of its diagonal entry."""
SPARSE_ABOVE = 200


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
    factor, failure = dpotrf(matrix.T)
    if failure or not np.isfinite(np.diag(factor)).all():
        return None
    upper = dpotri(factor, overwrite_c=True)[0]
    inverse: Floats = upper + upper.T
    np.fill_diagonal(inverse, np.diag(upper))
    return inverse


def transformed(covariance: Floats, jacobian: Floats) -> Floats:
    """Return J C J' for a Jacobian J that is mostly 0."""
    if len(jacobian) > SPARSE_ABOVE:
        from scipy.sparse import csr_array

        jacobian = csr_array(jacobian)
    return jacobian @ (jacobian @ covariance).T
