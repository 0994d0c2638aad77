"""Metrics whose value for each fit, or for each of its items, is computed on the worker and stored by name.

A stored name may end in `|part`, such as a trait or a type of category. Each part gets a row of its own.
"""

from simstudy.arrays import Floats
from simstudy.metrics.request import Request
from simstudy.metrics.rise import RiseGrid

STATISTICS = {"rise": "this fit has no response curves"}
"""Each with the reason for which it can be blank."""
STORED_CRITERIA: dict[str, str] = {}
"""Selection rates, each with the statistic that is to be lowest."""


def is_statistic(request: Request) -> bool:
    return request.metric in STATISTICS or bool(request.test)


def stored_name(request: Request) -> str:
    return RiseGrid(request.points, request.reach, request.density).token()


def shows_parts(request: Request) -> bool:
    """Whether the rows are those of the stored parts, rather than that of the bare name."""
    return False


def outcomes(request: Request, stored: Floats) -> Floats:
    """Return what is averaged: the stored values, or whether each counts as a rejection."""
    return stored


def why_blank(request: Request) -> str:
    return STATISTICS[request.test or request.metric]
