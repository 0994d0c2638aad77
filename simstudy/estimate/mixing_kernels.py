"""R-hat and the ESS of one value after another. A value's draws lie in one row, in which the chains take turns."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import inlined, kernel


@inlined
def _score(rising: Floats, order: Ints, scores: Floats, placed: Floats) -> None:
    """Put the score of each of the `rising` numbers at its place in `order`. Ties get the score of their mean rank."""
    first = 0
    for after in range(1, len(rising) + 1):
        if after == len(rising) or rising[np.uint64(after)] != rising[np.uint64(after - 1)]:
            for rank in range(first, after):
                placed[np.uint64(order[np.uint64(rank)])] = scores[np.uint64(first + after - 1)]
            first = after


@inlined
def _fold(rising: Floats, order: Ints, distances: Floats, by_distance: Ints) -> None:
    """Find the rising distances from the median, and their order. The farthest left is at one end or the other."""
    low, high = 0, len(rising) - 1
    median = (rising[high // 2] + rising[(high + 1) // 2]) / 2
    for rank in range(len(rising) - 1, -1, -1):
        below, above = abs(rising[np.uint64(low)] - median), abs(rising[np.uint64(high)] - median)
        is_low = below > above
        distances[np.uint64(rank)] = max(below, above)
        by_distance[np.uint64(rank)] = order[np.uint64(low if is_low else high)]
        low, high = low + is_low, high - 1 + is_low


@inlined
def _lagged_product(draws: Floats, shift: int) -> float:
    product = 0.0
    for at in range(len(draws) - shift):
        product += draws[at] * draws[np.uint64(at + shift)]
    return product / len(draws)


@inlined
def _variances(draws: Floats, means: Floats) -> tuple[float, float]:
    """Centre each chain. Return W and (n - 1) W / n + B.

    For chains of n draws, W is the mean of their variances, and B the variance of their means.
    """
    chains, length = len(means), len(draws) // len(means)
    centre = between = 0.0
    for chain in range(chains):
        total = 0.0
        for step in range(length):
            total += draws[np.uint64(step * chains + chain)]
        means[chain] = total / length
        centre += means[chain] / chains
    for chain in range(chains):
        between += (means[chain] - centre) ** 2 / (chains - 1)
    for step in range(length):
        for chain in range(chains):
            draws[np.uint64(step * chains + chain)] -= means[chain]
    squares = _lagged_product(draws, 0)
    return squares * length / (length - 1), squares + between


@inlined
def _ess(centred: Floats, chains: int, within: float, pooled: float) -> float:
    """draws / (1 + 2 sum of the autocorrelations), summed by Geyer's (1992) initial monotone sequence."""
    total, pair, lag, even = 0.0, np.inf, 0, 1.0
    # The last few lags rest on too few products. The sum ends with the even half of the first pair left out.
    while lag < len(centred) // chains - 5:
        pair = min(pair, even + 1 - (within - _lagged_product(centred, (lag + 1) * chains)) / pooled)
        if not pair > 0:
            break
        total, lag = total + pair, lag + 2
        even = 1 - (within - _lagged_product(centred, lag * chains)) / pooled
    return len(centred) / max(2 * total + max(even, 0.0) - 1, 1 / np.log10(len(centred)))


@kernel
def diagnose(draws: Floats, orders: Ints, scores: Floats, chains: int, found: Floats) -> None:
    """Fill each row of `found` with R-hat and the ESS of a row of `draws`, which a row of `orders` sorts.

    `scores` are the normal scores of the ranks 1, 1.5, 2 and so on. R-hat is sqrt(((n - 1) W / n + B) / W), for the
    scores of the draws or for those of their distances from the median, whichever is larger.
    """
    count = draws.shape[1]
    rising, distances, placed = np.empty(count), np.empty(count), np.empty(count)
    by_distance, means = np.empty(count, np.int64), np.empty(chains)
    for row in range(len(draws)):
        order = orders[row]
        for rank in range(count):
            rising[rank] = draws[row, np.uint64(order[rank])]
        if rising[0] == rising[-1]:
            found[row, 0] = found[row, 1] = np.nan
            continue
        _score(rising, order, scores, placed)
        within, pooled = _variances(placed, means)
        found[row, 1], bulk = _ess(placed, chains, within, pooled), pooled / within
        _fold(rising, order, distances, by_distance)
        _score(distances, by_distance, scores, placed)
        within, pooled = _variances(placed, means)
        found[row, 0] = np.sqrt(pooled / within if pooled > bulk * within else bulk)
