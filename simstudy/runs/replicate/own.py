"""The tables of a record that come from users' functions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.metrics.statistics import MEAN, OWN_TEST
from simstudy.model.bound import NO_INDEX, Labels, by_name
from simstudy.plugins.code import Call, Code
from simstudy.plugins.returned import Returned, named_numbers, with_nan
from simstudy.runs.replicate.align import Truth
from simstudy.runs.replicate.record import Columns, Flag
from simstudy.runs.replicate.tables import join_rows
from simstudy.score.scores import Scores

Offers = Mapping[str, Callable[[], Any]]


def returned_rows(returned: Returned, code: Code) -> Columns:
    """`p` and names that end in `_p` are p-values. Anything else can be averaged."""
    named = {}
    for name, values in returned.items():
        is_p = name == OWN_TEST or name.endswith(f"_{OWN_TEST}")
        if is_p and ((values < 0) | (values > 1)).any():
            code.fail(f"returned {name} = {values}, but a p-value lies between 0 and 1.")
        named[f"{OWN_TEST}|{name[:-2]}" if is_p else f"{MEAN}|{name}"] = values
    return _rows(named)


def metric_rows(metrics: Mapping[str, Call], first: Callable[[], Any], offered: Offers) -> Columns:
    named: Returned = {}
    for stored, metric in metrics.items():
        value = metric(first(), offered)
        parts = named_numbers(value if isinstance(value, Mapping) else {"": value}, metric.code, "")
        named |= {f"{stored}|{part}": values for part, values in parts.items()}
    return _rows(named)


def _rows(named: Returned) -> Columns:
    return join_rows(
        [
            {
                "name": np.full(values.size, name, object),
                "item": np.indices(values.shape)[0].ravel() + 1 if values.ndim else np.zeros(1, int),
                "value": values.ravel(),
            }
            for name, values in named.items()
        ]
    )


def own_metrics(
    metrics: Mapping[str, Call], table: Columns, scores: Scores, traits: tuple[str, ...], truth: Truth, data: Responses
) -> Columns:
    """Give users' metrics the record's estimates and the scores, each family with a row for each item or person."""

    def of_items(column: str) -> dict[str, Floats]:
        if not table:
            return {}
        unused: Any = None
        labels = Labels(table["item"] - 1, table["parameter"], table["index"], unused, unused, unused, unused)
        return by_name(labels, table[column], data.shape[1])

    def of_persons(array: Any) -> dict[str, Any]:
        return dict(zip(traits, array.T.copy(), strict=True))

    offered = {
        "truth": lambda: of_items("true") | {name: own.copy() for name, own in truth.traits.items()},
        "errors": lambda: of_items("se") | of_persons(scores.se),
        "runaway": lambda: {k: v == Flag.RUNAWAY for k, v in of_items("flag").items()} | of_persons(scores.runaway),
        "responses": lambda: with_nan(data),
        "data": lambda: with_nan(data),
    }
    return metric_rows(metrics, lambda: of_items("estimate") | of_persons(scores.estimate), offered)


def plain_estimates(returned: Returned, truth: Returned, code: Code) -> Columns:
    """Pair each true value with the estimate of the same name, and with its `_se`, `_lower` and `_upper`."""
    tables = []
    for name, true in truth.items():
        if name not in returned:
            continue
        columns = {"estimate": name, "se": f"{name}_se", "lower": f"{name}_lower", "upper": f"{name}_upper"}
        table: Columns = {key: returned.get(own, true * np.nan).ravel() for key, own in columns.items()}
        for key, own in columns.items():
            if table[key].size != true.size:
                code.fail(f"returned {table[key].size} numbers as {own}, but {name} has {true.size} true values.")
        table |= {
            "item": np.arange(true.size) + bool(true.ndim),
            "parameter": np.full(true.size, name, object),
            "index": np.full(true.size, NO_INDEX),
            "true": true.ravel(),
            "flag": np.where(np.isinf(table["estimate"]), Flag.RUNAWAY, Flag.ORDINARY),
        }
        tables.append(table)
    return join_rows(tables)
