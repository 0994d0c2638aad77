"""Read results of format 1 as those of the current format.

Format 1 knew no groups, and it spelt a need, its settings and the meaning of a stored value into one text.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.arrays import Ints
from simstudy.diagnose.catalogue import DIAGNOSTICS
from simstudy.fields import read_scalar
from simstudy.metrics.catalogue import restore_need
from simstudy.metrics.need import Need
from simstudy.metrics.record import Columns, Nested, Null, column_of
from simstudy.streams import fingerprint

USERS_METRIC = "own "
WHY_BLANK, WITHOUT_RUNAWAYS, MISFIT = "why blank ", "without runaways ", "misfit "
"""Before a statistic's name, these marked rows that were about its values."""
RENAMED: dict[str, dict[str, Any]] = {
    "misfit": {"name": "null_truths"},
    "truth on limit": {"name": "se"},
    "generated mean": {"name": "generated", "moment": "mean"},
    "generated sd": {"name": "generated", "moment": "sd"},
}


def manifest(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    metrics = [
        metric | {"function": metric["function"].removeprefix(USERS_METRIC)} if "function" in metric else metric
        for metric in stored["metrics"]
    ]
    series, in_use = {}, {fit["series"] for cell in stored["cells"] for fit in cell["fits"]}
    for key, content in stored["series"].items():
        needs = sorted(map(_need, content["needs"]), key=lambda need: need.key)
        series[key] = content | {"needs": json.loads(json.dumps([need.stored() for need in needs]))}
        if key in in_use:  # Where linking changed nothing, it was stored as none.
            series[key]["linking"] = stored["policies"]["linking"]
    cells = [cell | _stage(stored, cell, folder) for cell in stored["cells"]]
    earlier = {"earlier": manifest(stored["earlier"], folder)} if "earlier" in stored else {}
    return stored | {"metrics": metrics, "series": series, "cells": cells} | earlier


def _stage(stored: dict[str, Any], cell: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return how far a target of precision took a cell. The file's name depends on the manifest as it was written."""
    key = fingerprint([stored.get("precision"), stored["policies"], stored["metrics"], cell["fits"]])
    with suppress(FileNotFoundError, ValueError):
        return json.loads((folder / "records" / cell["data"] / f"stage-{key}.json").read_bytes())
    return {}


def _need(text: str) -> Need:
    name, *words = text.split()
    stored: dict[str, Any]
    if text in RENAMED:
        stored = RENAMED[text]
    elif text.startswith(USERS_METRIC):
        stored = {"name": "function", "digest": words[0]}
    elif name == "bands":
        kind, trait, *numbers = words
        stored = {"name": name, "trait": trait, "cuts": int(numbers[0]) if kind == "equal" else [*map(float, numbers)]}
    elif name == "rise":
        points, reach, density, *by = words
        stored = {
            "name": name,
            "points": int(points),
            "reach": float(reach),
            "density": density,
            "by_category": bool(by),
        }
    elif name == "limit_test":
        stored = {"name": name, "null": float(words[0])}
    else:
        stored = {"name": name} | {key: read_scalar(value) for key, value in (word.split("=") for word in words)}
    return restore_need(stored)


def table(name: str, old: Nested) -> tuple[Columns, Ints]:
    """Return the rows of a table, and the record of each. Columns that format 1 lacked take their defaults."""
    if name == "statistics":
        return _statistics(old)
    if name == "tallies":
        keys = [text and _need(text).key for text in old.words["bands"]]
        old = Nested(old.record, old.columns, old.words | {"bands": keys})
    return old.texts(), old.record


def _statistics(old: Nested) -> tuple[Columns, Ints]:
    rows = {"item": old["item"], "value": old["value"]}
    added = ("part", "index", "null", "runaways", "without_runaways", "reason")
    rows |= {name: column_of(rows, name) for name in added} | {"name": np.empty(len(old.record), object)}
    kept = np.ones(len(old.record), bool)
    for word in old.words["name"]:
        chosen = old.equals("name", word)
        if not word.startswith((MISFIT, WITHOUT_RUNAWAYS)):
            text, _, part = word.removeprefix(WHY_BLANK).partition("|")
            need = _need(text)
            rows["name"][chosen] = need.key
            rows["reason" if word.startswith(WHY_BLANK) else "part"][chosen] = part
            if need.name in DIAGNOSTICS and DIAGNOSTICS[need.name].over == "pairs" and not word.startswith(WHY_BLANK):
                rows["index"][chosen] = _second_items(old.take(chosen))
            continue
        # Such rows follow those that they are about, in the same order.
        kept &= ~chosen
        values, subject = old["value"][chosen], word.removeprefix(MISFIT).removeprefix(WITHOUT_RUNAWAYS)
        about = old.equals("name", subject) & np.isin(old.record, old.record[chosen])
        if word.startswith(MISFIT):
            rows["null"][about] = np.where(np.isnan(values), Null.UNKNOWN, values)
        else:
            rows["runaways"][about] = old["item"][chosen]
            rows["without_runaways"][about] = np.where(old["item"][chosen] > 0, values, np.nan)
    return {name: column[kept] for name, column in rows.items()}, old.record[kept]


def _second_items(pairs: Nested) -> Ints:
    """An item's pairs were stored in order. Its pair with itself was at first among them, and later left out."""
    starts = np.flatnonzero(np.diff(pairs.record, prepend=-1) | np.diff(pairs["item"], prepend=-1))
    counts = np.diff(starts, append=len(pairs.record))
    second = np.arange(len(pairs.record)) - np.repeat(starts, counts) + 1
    last_item = pairs["item"][np.searchsorted(pairs.record, pairs.record, side="right") - 1]
    lacks_itself = np.repeat(counts, counts) < last_item
    return second + (lacks_itself & (second >= pairs["item"]))
