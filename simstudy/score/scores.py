"""Persons' trait scores."""

from typing import NamedTuple

from simstudy.arrays import Bools, Floats


class Scores(NamedTuple):
    """Each shaped (persons, traits)."""

    estimate: Floats
    se: Floats
    runaway: Bools
