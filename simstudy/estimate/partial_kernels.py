"""From partial correlations to correlations, and back with gradients.

Each row of an array has one matrix's entries above the diagonal, row by row.
"""

import numpy as np

from simstudy.arrays import Floats
from simstudy.compiled import inlined, kernel


@inlined
def _pair(first: int, second: int, size: int) -> int:
    return first * (2 * size - first - 3) // 2 + second - 1


@kernel
def correlations(partial: Floats, size: int) -> tuple[Floats, Floats]:
    """Return those of L L', and L. Its entry L_jk is p_kj times the root of what the earlier ones leave of 1."""
    found, roots = np.zeros(partial.shape), np.zeros((len(partial), size, size))
    for number, root in enumerate(roots):
        for j in range(size):
            left = 1.0
            for k in range(j):
                at = _pair(k, j, size)
                root[j, k] = partial[number, at] * np.sqrt(left)
                left *= 1 - partial[number, at] ** 2
                for column in range(k + 1):
                    found[number, at] += root[j, column] * root[k, column]
            root[j, j] = np.sqrt(left)
    return found, roots


@kernel
def pull_back(partial: Floats, roots: Floats, by_correlation: Floats) -> Floats:
    """Return the gradient in the partial correlations."""
    size, by_partial = roots.shape[1], np.empty(partial.shape)
    for number, root in enumerate(roots):
        for j in range(size):
            left = later = 0.0
            for k in range(j, -1, -1):
                by_root = 0.0
                for other in range(k, size):
                    if other != j:
                        by_root += by_correlation[number, _pair(min(j, other), max(j, other), size)] * root[other, k]
                left += root[j, k] ** 2
                if k < j:
                    p = partial[number, _pair(k, j, size)]
                    by_partial[number, _pair(k, j, size)] = by_root * np.sqrt(left) - later * p / (1 - p * p)
                later += by_root * root[j, k]
    return by_partial
