"""What is kept of one fit to one replication."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]


class Flag(IntEnum):
    ORDINARY = 0
    FIXED = 1
    RUNAWAY = 2
    UNSCALED = 3
    """A score that is not on the trait's scale, so that only its correlation means anything."""


@dataclass
class Record:
    series: str
    """The fingerprint of the data's settings, the fit's settings and the numerical code."""
    replication: int
    status: str
    message: str = ""
    seconds: float = np.nan
    iterations: int = 0
    log_likelihood: float = np.nan
    n_parameters: int = 0
    n_persons: int = 0
    n_runaway: int = 0
    data_hash: int = 0
    """A checksum of the responses, by which two runs can tell that they saw the same data."""
    tables: dict[str, Columns] = field(default_factory=dict)
    """Any of `estimates`, `tallies`, `statistics` and `scores`."""
