"""Factors of many small matrices, for which LAPACK would spend its time on the calls."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.compiled import kernel


@kernel
def correlation_matrices(pairs: Floats, size: int) -> Floats:
    """Return a matrix for each row of `pairs`, which has the entries above the diagonal."""
    matrices = np.ones((len(pairs), size, size))
    for number in range(len(pairs)):
        at = 0
        for i in range(size):
            for j in range(i + 1, size):
                matrices[number, i, j] = matrices[number, j, i] = pairs[number, at]
                at += 1
    return matrices


@kernel
def inverse_roots(matrices: Floats) -> tuple[Floats, Floats]:
    """Return L^-1 and log |L^-1| for each matrix L L' with a lower triangular L. They have NaN if there is no L."""
    size = matrices.shape[1]
    inverses, volumes, row = np.zeros(matrices.shape), np.zeros(len(matrices)), np.empty(size)
    for number in range(len(matrices)):
        matrix, inverse = matrices[number], inverses[number]
        for i in range(size):
            rest = matrix[i, i]
            for j in range(i):
                row[j] = 0.0
                for k in range(j + 1):
                    row[j] += matrix[i, k] * inverse[j, k]
                rest -= row[j] ** 2
            inverse[i, i] = 1 / np.sqrt(rest)
            for j in range(i):
                for k in range(j + 1):
                    inverse[i, k] -= inverse[i, i] * row[j] * inverse[j, k]
            volumes[number] += np.log(inverse[i, i])
    return inverses, volumes
