"""Between the codes of a data file and the categories of items."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.errors import InputError
from simstudy.files.data import Codes
from simstudy.model.contract import Item, Model

MOST_CATEGORIES = 100


@dataclass(frozen=True, eq=False)
class Data:
    names: list[str]
    items: tuple[Item, ...]
    responses: Responses


def decode(codes: Codes, model: Model, options: list[int] | None, attempts: int | None) -> Data:
    """Read `codes` as responses to the items that `model` describes."""
    values = codes.values
    highest = values.max(axis=0)
    top = int(highest.max())
    if top == MISSING:
        raise InputError(f"{codes.source} holds no responses.")
    has_zero = bool((values == 0).any())
    first = 1 if model.kind == "attempts" or (not has_zero and top > 1) else 0
    if has_zero and first:
        codes.fail(values == 0, "is not an attempt. Give the number of the successful attempt, from 1.")

    if options:
        counts: list[Any] = [options[column % len(options)] for column in range(len(highest))]
    elif model.counts_categories:
        _refuse_stray_codes(codes, first, top)
        counts = np.maximum(highest - first + 1, 2).tolist()
    else:
        counts = [model.item_settings.get("options", 0)] * len(highest)
    made = {count: model.item(options=count, attempts=None) for count in set(counts)}
    items = tuple(made[count] for count in counts)

    last = np.array([item.categories for item in items]) - 1 + first
    if (highest > last).any():
        column = int((values > last).argmax()) % len(last)
        way_out = "set options" if "options" in model.item_settings and last[column] > 2 else "change the model"
        codes.fail(
            values > last,
            f"is not a response: {model.name} expects {first} to {last[column]} here. "
            f"Leave missing responses empty, or {way_out}.",
        )
    if model.kind == "attempts" and not attempts and top < last.max():
        raise InputError(
            f"{codes.source} has no response above {top}, but the items are taken to have {last.max()} options. "
            f"Set attempts to {top - 1} if only that many were allowed, set options, or set attempts to "
            f"{last.max()} if there was no limit."
        )
    return Data(codes.names, items, np.maximum(values - np.int32(1), np.int32(MISSING)) if first else values)


def _refuse_stray_codes(codes: Codes, first: int, top: int) -> None:
    for code in range(first + 1, top):
        if code >= MOST_CATEGORIES or not (codes.values == code).any():
            codes.fail(
                codes.values > code,
                f"looks like a stray code, since no item has a response of {code}. "
                "Leave missing responses empty, or set options if it is a real category.",
            )


def encode(items: tuple[Item, ...], responses: Responses) -> tuple[list[str], Floats | Ints]:
    """Return the column names and codes of a data file, with NaN for a missing response."""
    codes = responses + np.array([item.kind == "attempts" for item in items], np.int32)
    missing = responses == MISSING
    return item_names(len(items)), np.where(missing, np.nan, codes) if missing.any() else codes


def item_names(count: int) -> list[str]:
    return [f"item{number + 1}" for number in range(count)]
