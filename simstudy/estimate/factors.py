"""Factors of symmetric matrices."""

import numpy as np

from simstudy.arrays import Floats, Ints

DEPENDENT = 1e-10
"""A row counts as dependent if those before it leave less than this share of its diagonal entry."""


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
