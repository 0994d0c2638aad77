"""Between the codes of a data file and the categories of items."""

from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, Self

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.data import Dataset
from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.files.blocks import group_columns, match_items, read_blocks
from simstudy.files.code_kernels import look_up_codes
from simstudy.files.codes import Codes, item_names
from simstudy.files.keys import Key
from simstudy.files.scales import first_codes, refuse_stray_codes, usual_first_code, zero_is_an_option
from simstudy.model.contract import Model
from simstudy.model.formats import (
    ANY,
    MOST_SELECTABLE,
    BlockFormat,
    Selection,
)
from simstudy.model.items import Item
from simstudy.model.loadings import MOST_TRAITS
from simstudy.model.mixed import Mixed
from simstudy.model.scoring import Coding
from simstudy.sparse import SparseResponses, Stored, categories_of

MOST_CATEGORIES = 100
MOST_ITEMS = 5_000
FIRST_CODE = "first_code"


@dataclass(frozen=True, eq=False)
class FileData(Dataset):
    """A data set, with how its file wrote it."""

    first_codes: tuple[int, ...] = ()
    """The code of each item's first category, if it was read from one column."""
    zero_is_wrong: bool = False
    """Whether the code 0 is an omission among keyed options from 1, and so a wrong answer."""

    def coded(self, coding: Coding) -> Self:
        """A file does not tell which items a person was given, so every missing response counts as omitted."""
        return Dataset.coded(replace(self, stored=self.responses) if coding.scores_missing else self, coding)


def decode(codes: Codes, model: Model, key: Key | None, settings: dict[str, list[Any]]) -> FileData:
    """Read `codes` as responses to the items that `model` describes. `settings` are recycled over the items."""
    if codes.top == MISSING:
        raise InputError(f"{codes.source} holds no responses.")
    if len(codes.names) > MOST_ITEMS * (MOST_SELECTABLE if key else 1):
        raise InputError(f"{codes.source} has {len(codes.names):,} columns, but a test may have {MOST_ITEMS:,} items.")
    if isinstance(model, Mixed):
        return _decode_mixed(codes, model, key, settings)
    try:
        return (_decode_blocks if isinstance(model.format, BlockFormat) else _decode_columns)(
            codes, model, key, settings
        )
    except ValueError as error:
        raise error if isinstance(error, InputError) or not key else InputError(f"{key.source}: {error}.") from None


def _decode_mixed(codes: Codes, model: Mixed, key: Key | None, settings: dict[str, list[Any]]) -> FileData:
    """Each model's columns are read as a file of their own, so that some may count from 0 and others from 1."""
    if key or any("item_type" in member.item_settings for member in model.members):
        raise InputError("a data file for mixed models must have one column for each item, and no key.")
    if objection := model.design_objection((Item(ANY, 0),) * len(codes.names)):
        raise InputError(f"{model.name} {objection} in {codes.source}. Make them agree.")
    items: dict[int, Item] = {}
    responses, first = np.empty_like(codes.values), np.empty(len(codes.names), int)
    for member, columns in model.sections(len(codes.names)):
        taken = (name for name in settings if name in (*member.item_settings, FIRST_CODE))
        described = {name: np.resize(settings[name], len(codes.names))[columns].tolist() for name in taken}
        data = decode(codes.take(columns.tolist()), member, None, described)
        items.update(zip(columns.tolist(), data.items, strict=True))
        responses[:, columns], first[columns] = data.responses, data.first_codes
    in_order = tuple(items[column] for column in range(len(items)))
    return FileData(responses, in_order, tuple(codes.names), first_codes=tuple(first.tolist()))


def _decode_blocks(codes: Codes, model: Model, key: Key | None, settings: dict[str, list[Any]]) -> FileData:
    """Read items that have a column for each option or statement. The key describes them."""
    assert isinstance(model.format, BlockFormat)
    selecting = isinstance(model.format, Selection)
    if key is None:
        raise InputError(f"these items need a key, with the columns item,{model.format.key_heading}1,...")
    if FIRST_CODE in settings:
        raise InputError(f"{FIRST_CODE} does not apply to {model.name}, whose items have fixed codes. Leave it out.")
    kinds = list(model.format.variants)
    stated = settings.get("item_type") or key.item_types
    grades = settings.get("categories", [codes.top])
    items = []
    for number, (row, kind, count) in enumerate(zip(key.rows, cycle(stated or kinds[:1]), cycle(grades))):
        where = f"row {number + 1}" + (f" (item {key.names[number]})" if key.names else "")
        kind = Field(kind, f"row {number + 1} of item_type", key.source).choice(kinds)
        if selecting and not (set(row) <= {0, 1} and 2 <= len(row) <= MOST_SELECTABLE):
            raise ValueError(f"{where} must have 0 or 1 for each of 2 to {MOST_SELECTABLE} options")
        items.append(model.item(item_type=kind, key=row, design=_design(row, where, selecting), categories=count))
    names, columns = group_columns(codes, key, [item.written().shape[1] for item in items])
    responses = read_blocks(codes, names, columns, tuple(items))
    if selecting and not stated and not (responses == 0).any():
        raise InputError(f"nobody in {codes.source} selects no option. Set item_type to {' or '.join(kinds)}.")
    return FileData(responses, tuple(items), tuple(names))


def _design(row: tuple[int, ...], where: str, unused: bool = False) -> tuple[int, ...]:
    if not unused and (0 in row or max(map(abs, row)) > MOST_TRAITS or len(set(map(abs, row))) < len(row)):
        raise ValueError(f"{where} must name different traits from 1 to {MOST_TRAITS}, negative if reversed")
    return row


def _decode_columns(codes: Codes, model: Model, key: Key | None, settings: dict[str, list[Any]]) -> FileData:
    """Read items that have one column each: find their first codes, count their options, and place the key."""
    values, highest, omits = codes.values, codes.highest, model.format.codes_omissions
    options = np.resize(settings["options"], len(highest)) if "options" in settings else None
    entries = _key_entries(codes, model, key) if key else []
    answered = key is not None and "design" not in model.item_settings
    first = _first_codes(codes, model, answered, options, settings.get(FIRST_CODE))
    zero_is_wrong = False
    if key and answered and not omits and codes.used[:, 0].any():
        if FIRST_CODE in settings:
            zero_is_wrong = bool((first == 1).all())
        elif key.first_code == 1:
            answers = [entry[0] for entry in entries]
            zero_is_wrong = not zero_is_an_option(codes, answers, None if options is None else int(options.max()))
    first_option = np.ones_like(first) if omits else first
    first = first - zero_is_wrong if FIRST_CODE in settings else first
    if np.count_nonzero(highest[codes.lowest < first] != MISSING):
        problem = "an attempt. Give the number of the successful attempt, from 1"
        problem = problem if model.format.counts_attempts else f"a response, since it is below {FIRST_CODE}"
        codes.fail((values < first) & (values != MISSING), f"is not {problem}. If it means no response, set missing.")

    if options is not None:
        counts = options + zero_is_wrong
    elif model.counts_categories or (omits and key):
        refuse_stray_codes(codes, doubt_zero=not (omits or zero_is_wrong or FIRST_CODE in settings))
        counts = np.maximum(highest - first + 1 - omits, 2)
    else:
        counts = np.full(len(highest), model.item_settings.get("options", 0))
    if max(counts.tolist()) > MOST_CATEGORIES + zero_is_wrong:
        codes.fail(values - first >= MOST_CATEGORIES, f"is beyond the {MOST_CATEGORIES} categories an item may have.")

    described: list[tuple[tuple[str, Any], ...]] = [(("design", entry),) for entry in entries] or [()] * len(highest)
    if key and answered:
        # The key counts from its own first code if it states one, and otherwise like the data.
        origins = first_option if key.first_code is None else np.full(len(first), key.first_code)
        right = np.array(entries)[:, 0] + 1 - origins
        if zero_is_wrong and (origins == 1).all():
            right += 1
        for column in np.flatnonzero((right < 1) | (right > counts)):
            raise ValueError(
                f"the key of item {codes.names[column]} is not among its {counts[column]} options. "
                "Correct it, or set options"
            )
        described = [(("key", option),) for option in right.tolist()]
    rows = list(zip(counts.tolist(), described, strict=True))
    made = {row: model.item(options=row[0], attempts=None, **dict(row[1])) for row in set(rows)}
    if zero_is_wrong:
        made = {row: item._replace(options=item.categories - 1) for row, item in made.items()}
    items = tuple(map(made.__getitem__, rows))
    _check_last_codes(codes, model, first, np.array([item.categories for item in items]) - 1 + first, settings)
    responses = _from_first_codes(codes.stored, first) if np.count_nonzero(first) else codes.stored
    return FileData(
        responses, items, tuple(codes.names), first_codes=tuple(first.tolist()), zero_is_wrong=zero_is_wrong
    )


def _from_first_codes(codes: Stored, first: Ints) -> Stored:
    """Count each item's categories from 0."""
    items = codes.items if isinstance(codes, SparseResponses) else slice(None)
    categories = categories_of(codes) - first.astype(np.int32)[items]
    np.maximum(categories, MISSING, out=categories)
    return replace(codes, categories=categories) if isinstance(codes, SparseResponses) else categories


def _first_codes(codes: Codes, model: Model, answered: bool, options: Ints | None, stated: list[int] | None) -> Ints:
    """Return the code of each item's first category. Where codes mean something, all items count alike."""
    count = len(codes.names)
    if model.format.first_code is not None:
        if stated:
            raise InputError(f"{FIRST_CODE} does not apply to {model.name}, whose codes are fixed. Leave it out.")
        return np.full(count, model.format.first_code)
    if stated:
        return np.resize(stated, count)
    usual = np.full(count, usual_first_code(codes))
    if answered or not model.counts_categories or model.format is ANY:
        return usual
    lowest = first_codes(codes)
    if options is None:
        return lowest
    # Items start as low as their stated number of options lets them.
    return np.minimum(lowest, np.maximum(usual, codes.highest - options + 1))


def _key_entries(codes: Codes, model: Model, key: Key) -> list[tuple[int, ...]]:
    """Return the key's row for each column."""
    scored = "If the data are scored already, leave the key out. To score answers, set scoring=dichotomous."
    of_traits = "design" in model.item_settings
    if not of_traits and not model.format.has_answer_key:
        raise InputError(f"{model.name} takes no key. {scored}")
    key.require("traits" if of_traits else "answers", scored)
    entries: list[tuple[int, ...]] = [()] * len(codes.names)
    for number, (row, column) in enumerate(zip(key.rows, match_items(codes.names, key, codes.source), strict=True)):
        where = f"row {number + 1} (item {codes.names[column]})"
        if not of_traits and (len(row) > 1 or row[0] < 0):
            raise ValueError(f"{where} must have one answer")
        entries[column] = _design(row, where) if of_traits else row
    return entries


def _check_last_codes(codes: Codes, model: Model, first: Ints, last: Ints, settings: dict[str, list[Any]]) -> None:
    top = codes.top
    if np.count_nonzero(codes.highest > last):
        beyond = codes.values > last
        column = int(beyond.argmax()) % len(last)
        way_out = "set options" if "options" in model.item_settings and last[column] > 2 else "change the model"
        codes.fail(
            beyond,
            f"is not a response: {model.name} expects {first[column]} to {last[column]} here. If it means no response, "
            f"set missing. Otherwise {'give a key or set options' if model.format.codes_omissions else way_out}.",
        )
    if model.format.counts_attempts and "attempts" not in settings and top < last.max():
        raise InputError(
            f"{codes.source} has no response above {top}, but the items are taken to have {last.max()} options. "
            f"Set attempts to {top - 1} if only that many were allowed, set options, or set attempts to "
            f"{last.max()} if there was no limit."
        )


def encode(items: tuple[Item, ...], responses: Responses) -> tuple[list[str], Floats | Ints]:
    """Return the column names and codes of a data file, with NaN for a missing response."""
    written = {item: item.written() for item in set(items)}
    names, sources = [], []
    places: list[int] = []
    lookups: list[Ints | list[int]] = []
    firsts: dict[int, int] = {}  # Items that are written with the same array share their lookups.
    for number, (name, item) in enumerate(zip(item_names(len(items)), items, strict=True)):
        width = written[item].shape[1]
        names += [name] if width == 1 else [f"{name}_{column + 1}" for column in range(width)]
        sources += [number] * width
        if id(written[item]) not in firsts:
            firsts[id(written[item])] = len(lookups) // 2
            lookups += [part for column in written[item].T for part in ([MISSING], column)]
        places += range(firsts[id(written[item])], firsts[id(written[item])] + width)
    # Each column's codes are preceded by an entry for MISSING, which is -1.
    lookup, starts = np.concatenate(lookups), np.cumsum([len(part) for part in lookups])[::2][places]
    has_gaps = responses.min() == MISSING
    may_have_gaps = has_gaps or any(column.min() == MISSING for column in map(np.asarray, lookups[1::2]))
    lookup = np.where(lookup == MISSING, np.nan, lookup) if may_have_gaps else lookup.astype(np.int32)
    codes = np.empty((len(responses), len(names)), lookup.dtype)
    look_up_codes(responses, np.array(sources), starts, lookup, codes)
    return names, codes if has_gaps or np.isnan(codes.min()) else codes.astype(np.int32, copy=False)
