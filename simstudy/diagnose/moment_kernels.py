"""Products of two features. `first` and `second` list those of each moment, in rising order."""

from simstudy.arrays import Bools, Floats, Ints
from simstudy.compiled import kernel


@kernel
def fill_covariance(
    first: Ints,
    second: Ints,
    implied: Floats,
    pair: Ints,
    sibling: Ints,
    of_four: Floats,
    within_by_two: Floats,
    within_both: Floats,
    covariance: Floats,
) -> None:
    """Cov(ab, cd) = E(m_a m_b m_c m_d) - mu_ab mu_cd + E(S_ac m_b m_d) + ... + E(S_ac S_bd), in the upper triangle.

    Given the traits the features have means m, and covariances S that are 0 unless they are siblings. `pair` numbers
    any two features, and `sibling` two of one item, with -1 for others. `of_four` is read with its features in order.
    """
    for row in range(len(first)):
        a, b = first[row], second[row]
        for column in range(row, len(first)):
            c, d = first[column], second[column]
            value = of_four[pair[a, min(b, c)], pair[max(c, min(b, d)), max(b, d)]]
            value -= implied[a, b] * implied[c, d]
            if sibling[a, c] >= 0:
                value += within_by_two[sibling[a, c], pair[b, d]]
                if sibling[b, d] >= 0:
                    value += within_both[sibling[a, c], sibling[b, d]]
            if sibling[b, c] >= 0:
                value += within_by_two[sibling[b, c], pair[a, d]]
            if sibling[b, d] >= 0:
                value += within_by_two[sibling[b, d], pair[a, c]]
            covariance[row, column] = value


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
