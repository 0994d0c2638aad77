"""Persons' trait scores."""

from typing import NamedTuple

from simstudy.arrays import Bools, Floats

UNSHRUNKEN = ("ml", "wle")
"""The kinds of scores that use no prior."""
PLAUSIBLE = "plausible"
"""The kind of scores that are draws from each person's posterior."""


class Scores(NamedTuple):
    """Each shaped (persons, traits)."""

    estimate: Floats
    se: Floats
    runaway: Bools
