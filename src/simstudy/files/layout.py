"""Between the codes of a data file and the categories of items."""

from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.files.blocks import group_columns, match_items, read_blocks
from simstudy.files.data import Codes
from simstudy.files.keys import Key
from simstudy.model.contract import Model
from simstudy.model.items import FORCED_CHOICES, MOST_SELECTABLE, SELECTIONS, Item, written_forms
from simstudy.model.loadings import MOST_TRAITS
from simstudy.model.mixed import Mixed

MOST_CATEGORIES = 100
MOST_ITEMS = 5_000


@dataclass(frozen=True, eq=False)
class Data:
    names: list[str]
    items: tuple[Item, ...]
    responses: Responses


def decode(codes: Codes, model: Model, key: Key | None, settings: dict[str, list[Any]]) -> Data:
    """Read `codes` as responses to the items that `model` describes. `settings` are recycled over the items."""
    if codes.values.max() == MISSING:
        raise InputError(f"{codes.source} holds no responses.")
    if len(codes.names) > MOST_ITEMS * (MOST_SELECTABLE if key else 1):
        raise InputError(f"{codes.source} has {len(codes.names):,} columns, but a test may have {MOST_ITEMS:,} items.")
    if isinstance(model, Mixed):
        return _decode_mixed(codes, model, key, settings)
    try:
        return (_decode_blocks if "item_type" in model.item_settings else _decode_columns)(codes, model, key, settings)
    except ValueError as error:
        raise error if isinstance(error, InputError) or not key else InputError(f"{key.source}: {error}.") from None


def _decode_mixed(codes: Codes, model: Mixed, key: Key | None, settings: dict[str, list[Any]]) -> Data:
    """Each model's columns are read as a file of their own, so that some may count from 0 and others from 1."""
    if key or any("item_type" in member.item_settings for member in model.members):
        raise InputError("a data file for mixed models must have one column for each item, and no key.")
    if objection := model.design_objection((Item("", 0),) * len(codes.names)):
        raise InputError(f"{model.name} {objection} in {codes.source}. Make them agree.")
    items: dict[int, Item] = {}
    responses = np.empty_like(codes.values)
    for member, own in model.sections(len(codes.names)):
        part = replace(codes, names=[codes.names[column] for column in own], values=codes.values[:, own])
        taken = (name for name in settings if name in member.item_settings)
        data = decode(
            part, member, None, {name: [settings[name][n % len(settings[name])] for n in own] for name in taken}
        )
        items.update(zip(own.tolist(), data.items, strict=True))
        responses[:, own] = data.responses
    return Data(codes.names, tuple(items[column] for column in range(len(items))), responses)


def _decode_blocks(codes: Codes, model: Model, key: Key | None, settings: dict[str, list[Any]]) -> Data:
    selecting = model.kind in SELECTIONS
    if key is None:
        raise InputError(f"these items need a key, with the columns item,{'option' if selecting else 'trait'}1,...")
    kinds = SELECTIONS if selecting else FORCED_CHOICES
    stated = settings.get("item_type") or key.item_types
    grades = settings.get("categories", [int(codes.values.max())])
    items = []
    for number, (row, kind, count) in enumerate(zip(key.rows, cycle(stated or kinds[:1]), cycle(grades))):
        where = f"row {number + 1}" + (f" (item {key.names[number]})" if key.names else "")
        kind = Field(kind, f"row {number + 1} of item_type", key.source).choice(kinds)
        if selecting and not (set(row) <= {0, 1} and 2 <= len(row) <= MOST_SELECTABLE):
            raise ValueError(f"{where} must have 0 or 1 for each of 2 to {MOST_SELECTABLE} options")
        items.append(model.item(item_type=kind, key=row, design=_design(row, where, selecting), categories=count))
    names, columns = group_columns(codes, key, [1 if item.kind == "graded" else item.options for item in items])
    responses = read_blocks(codes, names, columns, tuple(items))
    if selecting and not stated and not (responses == 0).any():
        raise InputError(f"nobody in {codes.source} selects no option. Set item_type to {' or '.join(kinds)}.")
    return Data(names, tuple(items), responses)


def _design(row: tuple[int, ...], where: str, unused: bool = False) -> tuple[int, ...]:
    if not unused and (0 in row or max(map(abs, row)) > MOST_TRAITS or len(set(map(abs, row))) < len(row)):
        raise ValueError(f"{where} must name different traits from 1 to {MOST_TRAITS}, negative if reversed")
    return row


def _decode_columns(codes: Codes, model: Model, key: Key | None, settings: dict[str, list[Any]]) -> Data:
    values = codes.values
    highest = values.max(axis=0)
    top = int(highest.max())
    has_zero, omits = bool((values == 0).any()), model.kind == "omissions"
    first = 1 if model.kind == "attempts" or (not has_zero and top > 1 and not omits) else 0
    if has_zero and first:
        codes.fail(values == 0, "is not an attempt. Give the number of the successful attempt, from 1.")

    counts = [model.item_settings.get("options", 0)] * len(highest)
    keyed = _keyed(codes, model, key, 1 if omits else first)
    if "options" in settings:
        counts = list(islice(cycle(settings["options"]), len(highest)))
    elif model.counts_categories or (omits and key):
        _refuse_stray_codes(codes, first, top)
        _refuse_odd_columns(codes, highest, omits)
        counts = np.maximum(highest - first + 1 - omits, 2).tolist()
    rows = list(zip(counts, keyed, strict=True))
    made = {row: model.item(options=row[0], attempts=None, **dict(row[1])) for row in set(rows)}
    items = tuple(made[row] for row in rows)
    for name, item, row in zip(codes.names, items, rows, strict=True):
        if key and item.key and not 0 < item.key[0] + (not omits) <= row[0]:
            raise ValueError(f"the key of item {name} is not among its {row[0]} options. Correct it, or set options")

    last = np.array([item.categories for item in items]) - 1 + first
    if (highest > last).any():
        column = int((values > last).argmax()) % len(last)
        way_out = "set options" if "options" in model.item_settings and last[column] > 2 else "change the model"
        codes.fail(
            values > last,
            f"is not a response: {model.name} expects {first} to {last[column]} here. "
            f"Leave missing responses empty, or {'give a key or set options' if omits else way_out}.",
        )
    if model.kind == "attempts" and "attempts" not in settings and top < last.max():
        raise InputError(
            f"{codes.source} has no response above {top}, but the items are taken to have {last.max()} options. "
            f"Set attempts to {top - 1} if only that many were allowed, set options, or set attempts to "
            f"{last.max()} if there was no limit."
        )
    return Data(codes.names, items, np.maximum(values - np.int32(1), np.int32(MISSING)) if first else values)


def _keyed(codes: Codes, model: Model, key: Key | None, first_option: int) -> list[tuple[tuple[str, Any], ...]]:
    """Return what the key says of each column. Answers are coded like the data, or are letters."""
    found: list[tuple[tuple[str, Any], ...]] = [()] * len(codes.names)
    for number, column in enumerate(match_items(codes.names, key, codes.source)) if key else ():
        assert key
        row, first = key.rows[number], first_option if key.first_code is None else key.first_code
        where = f"row {number + 1} (item {codes.names[column]})"
        if "design" in model.item_settings:
            found[column] = (("design", _design(row, where)),)
        elif model.kind not in ("nominal", "omissions"):
            raise InputError(f"{model.name} takes no key. Leave it out, or add scoring: dichotomous to score answers.")
        elif len(row) > 1 or row[0] < first:
            raise ValueError(f"{where} must have one answer, from {first}")
        else:
            found[column] = (("key", row[0] + 1 - first),)
    return found


def _refuse_stray_codes(codes: Codes, first: int, top: int) -> None:
    for code in range(first + 1, top):
        if code >= MOST_CATEGORIES or not (codes.values == code).any():
            codes.fail(
                codes.values > code,
                f"looks like a stray code, since no item has a response of {code}. "
                "Leave missing responses empty, or set options if it is a real category.",
            )


def _refuse_odd_columns(codes: Codes, highest: Ints, omits: bool) -> None:
    """Name a total score, and a code that only a cell or two of a large file have."""
    values, widest, others = codes.values, int(highest.argmax()), np.sort(highest)[:-1]
    if len(others) < 3:
        return
    way_out = "or set options if it is a real category."
    if highest[widest] > 2 * others[-1] + 3:
        raise InputError(
            f"{codes.source}, column {codes.names[widest]}: it goes up to {highest[widest]}, and no other beyond "
            f"{others[-1]}, so it does not look like an item. Remove it, or set options."
        )
    if len(values) < 100:
        return
    if others[0] == others[-1] > 1 and 0 < (values[:, widest] > others[-1]).sum() <= 2:
        codes.fail(values > others[-1], f"looks like a stray code, since no other item has it. Empty it, {way_out}")
    if not omits and others[0] > 1 and 0 < np.count_nonzero(values == 0) <= 2:
        codes.fail(values == 0, f"looks like a stray code, since the other responses count from 1. Empty it, {way_out}")


def encode(items: tuple[Item, ...], responses: Responses) -> tuple[list[str], Floats | Ints]:
    """Return the column names and codes of a data file, with NaN for a missing response."""
    names, columns = [], []
    for name, item, own in zip(item_names(len(items)), items, responses.T, strict=True):
        forms = written_forms(item)
        columns.append(np.where(own[:, None] == MISSING, MISSING, forms[own]).astype(np.int32))
        names += [name] if forms.shape[1] == 1 else [f"{name}_{number + 1}" for number in range(forms.shape[1])]
    codes = np.hstack(columns)
    return names, np.where(codes == MISSING, np.nan, codes) if codes.min() == MISSING else codes


def item_names(count: int) -> list[str]:
    return [f"item{number + 1}" for number in range(count)]
