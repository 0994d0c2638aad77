"""Products of two features. `first` and `second` list those of each moment, in rising order."""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.compiled import inlined, kernel


class FourthMoments(NamedTuple):
    """The sum for the factors a, b, c and d stands in the `row` of ab and the `column` of cd."""

    sums: Floats
    row: Ints
    column: Ints
    in_order: bool
    """If so, it stands there for a <= b <= c <= d. Otherwise it does if ab is not a later pair than cd."""


@kernel
def multiply_pairs(left: Floats, right: Floats, first: Ints, second: Ints) -> Floats:
    """Return left[first] * right[second]."""
    products = np.empty((len(first), left.shape[1]), left.dtype)
    for pair in range(len(first)):
        one, other, product = left[first[pair]], right[second[pair]], products[pair]
        for point in range(len(product)):
            product[point] = one[point] * other[point]
    return products


@inlined
def _of_four(fourth: FourthMoments, a: int, b: int, c: int, d: int) -> float:
    """For a <= b and a <= c <= d."""
    sums, row, column, in_order = fourth
    if in_order:
        return float(sums[row[a, min(b, c)], column[max(c, min(b, d)), max(b, d)]])
    return float(sums[min(row[a, b], row[c, d]), max(row[a, b], row[c, d])])


@kernel
def fill_covariance(
    first: Ints,
    second: Ints,
    implied: Floats,
    of_means: FourthMoments,
    sibling: Ints,
    within_by_two: Floats,
    pair: Ints,
    within_both: Floats,
    persons: float,
    covariance: Floats,
) -> None:
    """Cov(ab, cd) = E(m_a m_b m_c m_d) - mu_ab mu_cd + E(S_ac m_b m_d) + ... + E(S_ac S_bd), in the upper triangle.

    Given the traits the features have means m, and covariances S that are 0 unless they are siblings. `sibling` numbers
    two features of one item, with -1 for others, and `pair` any two. All is divided by the number of `persons`.
    """
    for row in range(len(first)):
        a, b = first[row], second[row]
        for column in range(row, len(first)):
            c, d = first[column], second[column]
            value = _of_four(of_means, a, b, c, d) - implied[a, b] * implied[c, d]
            if sibling[a, c] >= 0:
                value += within_by_two[sibling[a, c], pair[b, d]]
                if sibling[b, d] >= 0:
                    value += within_both[sibling[a, c], sibling[b, d]]
            if sibling[b, c] >= 0:
                value += within_by_two[sibling[b, c], pair[a, d]]
            if sibling[b, d] >= 0:
                value += within_by_two[sibling[b, d], pair[a, c]]
            covariance[row, column] = value / persons


@kernel
def fill_with_gaps(
    first: Ints,
    second: Ints,
    informing: Floats,
    shared: FourthMoments,
    persons: float,
    complete: Floats,
    covariance: Floats,
) -> None:
    """Multiply the `complete` covariance of N `persons` by N n_abcd / (n_ab n_cd), in the upper triangle.

    Here `first` and `second` list each moment's items. The n count those who answered two items, or all four.
    """
    for row in range(len(first)):
        a, b, weight = first[row], second[row], persons / informing[row]
        for column in range(row, len(first)):
            both = _of_four(shared, a, b, first[column], second[column])
            covariance[row, column] = complete[row, column] * weight * both / informing[column]


@kernel
def fill_shares(
    first: Ints, second: Ints, implied: Floats, informing: Floats, features: Floats, given: Bools, shares: Floats
) -> None:
    """Each person's product less the implied one, over the number of persons `informing` it: (moments, persons)."""
    for row in range(len(first)):
        a, b = first[row], second[row]
        expected, weight = implied[a, b], 1 / informing[row]
        for person in range(features.shape[1]):
            residual = features[a, person] * features[b, person] - expected
            shares[row, person] = residual * weight * (given[a, person] & given[b, person])
