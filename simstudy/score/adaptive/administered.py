"""Which items each person was given, and what that says about the use of the bank."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints, Responses


@dataclass(frozen=True, eq=False)
class Administered:
    bank_size: int
    items: Ints
    """From 0, person after person, in the order in which they were given."""
    lengths: Ints
    met_rule: Bools
    """Whose test ended on its standard error or classification."""
    ran_out: Bools
    """Whose test ended because no item was left."""
    off_quota: Bools
    """Who got an item of another area, because the one that was due had none left."""

    @classmethod
    def joined(cls, blocks: list[Self]) -> Self:
        names = ("items", "lengths", "met_rule", "ran_out", "off_quota")
        return cls(blocks[0].bank_size, *(np.concatenate([getattr(block, name) for block in blocks]) for name in names))

    @property
    def persons(self) -> Ints:
        """The person who got each of the `items`."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def exposure(self) -> Floats:
        """The share of the persons who saw each item."""
        return np.bincount(self.items, minlength=self.bank_size) / len(self.lengths)

    @property
    def overlap(self) -> float:
        """The items that two persons have in common, on average over all pairs, as a share of the mean length.

        With N persons and exposures r, it is sum r (N r - 1) / ((N - 1) sum r) (Chen, Ankenmann and Spray, 2003).
        """
        persons, exposure = len(self.lengths), self.exposure
        if persons < 2 or not exposure.any():
            return np.nan
        return float(exposure @ (persons * exposure - 1) / ((persons - 1) * exposure.sum()))

    def seen(self, responses: Responses) -> Responses:
        """Return the responses with all others missing than those to the items that were given."""
        seen, cells = np.full_like(responses, MISSING), (self.persons, self.items)
        seen[cells] = responses[cells]
        return seen

    def shortfalls(self) -> list[str]:
        """Say how the tests fell short of their rules."""
        texts = {
            "the bank ran out for {} before a rule to stop was met": self.ran_out,
            "the content quotas could not be met for {}, who lack responses in an area": self.off_quota,
        }
        return [text.format(f"{who.sum():,} of {len(who):,} persons") for text, who in texts.items() if who.any()]
