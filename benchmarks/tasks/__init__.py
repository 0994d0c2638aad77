"""Tasks that the section `groups` times beside the peers.

NAME.py here has a function `task()`. The peers' scripts are peers/NAME.R and peers/NAME_peer.py, either of which may be
missing. They get the folder with the task's `tables` as their argument, and print their answers through `report`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd


class Task(NamedTuple):
    title: str
    tables: dict[str, pd.DataFrame]
    """Each is written for the peers as a CSV file of this name."""
    work: Callable[[], Any]
    """What simstudy is timed on. It returns its answer, laid out like the peers'."""
    quality: Callable[[Any], float]
    """Of an answer, such as its log-likelihood on a fine grid. Higher is better."""
    tolerance: float = 0.5
    """An answer is accurate if its quality is within this of the best."""
