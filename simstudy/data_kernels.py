"""Passes over a data set."""

from simstudy.arrays import MISSING, Bools, Responses
from simstudy.compiled import kernel


@kernel
def find_respondents(responses: Responses, found: Bools) -> None:
    """Mark who answered an item. Each search begins where the last one ended, since neighbours share a booklet."""
    item, items = 0, responses.shape[1]
    for person in range(len(responses)):
        for _ in range(items):
            if responses[person, item] != MISSING:
                found[person] = True
                break
            item = item + 1 if item + 1 < items else 0
