"""The sum of persons' posterior covariances of s, from their posteriors added up for each pair of responses."""

import numpy as np

from simstudy.arrays import Floats, Ints, Responses
from simstudy.compiled.lanes import LANES, aligned_empty
from simstudy.estimate import louis_kernels as kernels
from simstudy.estimate.louis_slopes import Derivatives


class Departures:
    """Some persons' responses to some items, as departures from each item's most frequent one.

    To be missing is one more response, with s = 0. So s is the `usual` slope plus that of any departure.
    """

    def __init__(self, responses: Responses, derivatives: Derivatives, items: Ints) -> None:
        responses, places = np.ascontiguousarray(responses), derivatives.places[items]
        frequencies = np.zeros(places.shape, int)
        kernels.count_responses(responses, frequencies)
        most_frequent = frequencies.argmax(axis=1)
        departs = (frequencies > 0) & (np.arange(places.shape[1]) != most_frequent[:, None])
        self.slots = derivatives.slots[items]
        self.usual = derivatives.slopes[places[np.arange(len(places)), most_frequent]]
        """Shaped (items, columns, nodes)."""
        slopes = derivatives.slopes[places[departs]] - self.usual[np.nonzero(departs)[0]]
        moves = slopes.any(axis=2)
        departs[departs] = moves.any(axis=1)
        self.item_of, self.columns = np.nonzero(departs)[0].copy(), np.flatnonzero(moves.any(axis=0))
        self.slopes = np.ascontiguousarray(slopes[np.ix_(moves.any(axis=1), self.columns)])
        """Of the departures that have any, in the `columns` that have any."""
        row_of = np.where(departs, np.cumsum(departs).reshape(departs.shape) - 1, kernels.USUAL)
        self._listed = np.empty(responses.shape, np.int32), np.empty(len(responses), np.int32)
        kernels.list_departures(responses, row_of, *self._listed)

    def gradients(self, posteriors: Floats) -> Floats:
        """Return each person's E(s)."""
        gradients = posteriors @ self.usual.reshape(self.slots.size, -1).T
        columns = slice(None) if len(self.columns) == self.slots.shape[1] else self.columns
        gradients.reshape(-1, *self.slots.shape)[:, :, columns] += self._means(posteriors)
        return gradients

    def add_covariances(self, posteriors: Floats, half: Floats) -> Floats:
        """Add to `half` a matrix that with its transpose makes the sum of E(s s') - E(s) E(s)'.

        Return the blocks that take each item's own E(s s') out again.
        """
        usual, slots = self.usual.reshape(self.slots.size, -1), self.slots.ravel()
        moving_slots = np.ascontiguousarray(self.slots[:, self.columns])
        # Whatever has the usual slopes as a factor is gathered here, to be multiplied by them once.
        factor = self.usual * (np.ones(len(posteriors)) @ posteriors / 2)
        singles = self._add_pairs(posteriors, moving_slots, half)
        filled, starts = np.unique(self.item_of, return_index=True)
        factor[np.ix_(filled, self.columns)] += np.add.reduceat(self.slopes * singles[:, None], starts)
        item_blocks = -2 * factor @ self.usual.mT
        if 2 * usual.shape[1] > len(usual):
            gradients = self.gradients(posteriors)
            kernels.add_at_slots(gradients.T @ gradients, slots, -0.5, half)
        else:  # With few nodes it costs less to take the four terms of E(s) E(s)' one by one.
            means = self._means(posteriors).reshape(len(posteriors), -1)
            kernels.add_at_slots(means.T @ means, moving_slots.ravel(), -0.5, half)
            factor -= (usual @ (posteriors.T @ posteriors / 2)).reshape(factor.shape)
            factor[:, self.columns] -= (means.T @ posteriors).reshape(*moving_slots.shape, usual.shape[1])
        kernels.add_at_slots(factor.reshape(usual.shape) @ usual.T, slots, 1.0, half)
        return item_blocks

    def _means(self, posteriors: Floats) -> Floats:
        means = np.zeros((len(posteriors), len(self.slots), len(self.columns)))
        kernels.find_means(*self._listed, self.item_of, posteriors, self.slopes, means)
        return means

    def _add_pairs(self, posteriors: Floats, slots: Ints, half: Floats) -> Floats:
        """Add the products of two items' departures to `half`. Return each departure's sum of posteriors."""
        rows, firsts = np.arange(len(self.slopes)), np.searchsorted(self.item_of, np.arange(len(slots) + 1))
        pairs, singles = (
            aligned_empty((len(rows) * (len(rows) + 1) // 2, LANES)),
            np.zeros((len(rows), posteriors.shape[1])),
        )
        slopes, room = aligned_empty((2, *self.slopes.shape[:2], LANES))
        # A few nodes at a time keep the pairs in the processor's cache.
        for node in range(0, posteriors.shape[1] if len(rows) else 0, LANES):
            if kernels.count_pairs(*self._listed, posteriors, node, pairs):
                slopes[:], singles[:, node : node + LANES] = (
                    self.slopes[..., node : node + LANES],
                    pairs[rows * (rows + 3) // 2],
                )
                kernels.add_pair_products(pairs, slopes, firsts, slots, room, half)
        return singles
