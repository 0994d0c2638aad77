"""The distribution of a summed score given the traits."""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.compiled import kernel


@kernel
def means_given_sums(
    tables: Floats, tops: Ints, given: Bools, sums: Ints, order: Ints, weights: Floats, powers: Floats
) -> Floats:
    """Return each person's posterior means of the rows of `powers`, given their sum over the items `given` them.

    `tables` has the chance of each score of each item at each node, and `tops` each item's highest score. The
    recursion of Lord and Wingersky (1984) is run again only when the next person in `order` had other items.
    """
    nodes = len(weights)
    joint, means = np.empty((tops.sum() + 1, nodes)), np.empty((len(sums), len(powers)))
    previous = -1
    for person in order:
        if previous < 0 or (given[person] != given[previous]).any():
            joint[:] = 0.0
            joint[0] = weights
            highest = 0
            for item in np.flatnonzero(given[person]):
                highest += tops[item]
                for total in range(highest, -1, -1):
                    for node in range(nodes):
                        joint[total, node] *= tables[item, 0, node]
                    for score in range(1, min(tops[item], total) + 1):
                        for node in range(nodes):
                            joint[total, node] += joint[total - score, node] * tables[item, score, node]
        previous, posterior = person, joint[sums[person]]
        mass = posterior.sum()
        for power in range(len(powers)):
            means[person, power] = (posterior * powers[power]).sum() / mass
    return means
