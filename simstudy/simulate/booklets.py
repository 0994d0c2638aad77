"""Designs in which each person is given only some of the items."""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import MISSING, Responses


@dataclass(frozen=True)
class Booklets:
    items: tuple[tuple[int, ...], ...]
    """Each booklet's items, from 1."""
    shares: tuple[float, ...]

    def blank(self, responses: Responses) -> None:
        """Hand the booklets out in order, and blank what each leaves out."""
        ends = np.rint(np.cumsum(self.shares) * len(responses)).astype(int)
        for items, persons in zip(self.items, np.split(responses, ends[:-1]), strict=True):
            persons[:, ~np.isin(np.arange(1, responses.shape[1] + 1), items)] = MISSING
