"""Users' metrics, and the numbers that their estimators return besides estimates."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from simstudy.plugins.code import Call, Code
from simstudy.plugins.returned import Returned, named_numbers

METRIC_OFFERS = ("truth", "errors", "runaway", "responses", "data")
PLAIN_METRIC_OFFERS = ("truth", "data")
"""In a study with no model."""


def call_metric(metric: Call, estimates: Any, offered: Mapping[str, Callable[[], Any]]) -> Returned:
    """Return the function's numbers by name. A bare number or array has an empty name."""
    value = metric(estimates, offered)
    return named_numbers(value if isinstance(value, Mapping) else {"": value}, metric.code, "")


def split_p_values(returned: Returned, code: Code) -> tuple[Returned, Returned]:
    """Return the p-values, which are `p` and names that end in `_p`, without that ending; and the other numbers."""
    p_values, others = {}, {}
    for name, values in returned.items():
        if name != "p" and not name.endswith("_p"):
            others[name] = values
        elif ((values < 0) | (values > 1)).any():
            code.fail(f"returned {name} = {values}, but a p-value lies between 0 and 1.")
        else:
            p_values[name[:-2]] = values
    return p_values, others


def paired_estimates(returned: Returned, truth: Returned, code: Code) -> dict[str, Returned]:
    """Pair each true value with the estimate of the same name, and with its `_se`, `_lower` and `_upper`."""
    paired = {}
    for name, true in truth.items():
        if name not in returned:
            continue
        paired[name] = {"true": true.ravel()}
        columns = {"estimate": name, "se": f"{name}_se", "lower": f"{name}_lower", "upper": f"{name}_upper"}
        for column, key in columns.items():
            values = returned.get(key, true * np.nan).ravel()
            if values.size != true.size:
                code.fail(f"returned {values.size} numbers as {key}, but {name} has {true.size} true values.")
            paired[name][column] = values
    return paired
