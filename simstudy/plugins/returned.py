"""What a user's function returned: numbers by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.estimate.result import Status
from simstudy.plugins.code import Code

Returned = dict[str, Floats]


def named_numbers(returned: Any, code: Code, example: str) -> Returned:
    """Read a dictionary, a DataFrame or a Series. None stands for a number that is undefined."""
    if not isinstance(returned, Mapping) and not hasattr(returned, "items"):
        code.fail(f"must return a dictionary, such as {example}, but returned {type(returned).__name__}.")
    found = {}
    for name, value in returned.items():
        try:
            found[str(name)] = np.array(value, float)
        except (TypeError, ValueError):
            code.fail(f"returned {name} = {repr(value)[:60]}, which is not a number or an array of numbers.")
    return found


def take_status(returned: Returned) -> tuple[Status, str]:
    if (returned.pop("converged", np.ones(1)) > 0).all():
        return Status.CONVERGED, ""
    return Status.NOT_CONVERGED, "the function says that it did not converge"


def with_nan(responses: Responses) -> Floats:
    """Users' functions get NaN for a missing response, which cannot be mistaken for a category."""
    return np.where(responses == MISSING, np.nan, responses)
