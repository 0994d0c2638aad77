"""A user's data as a model's items, with an account of how they were read."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from textwrap import fill
from typing import Any

import numpy as np

from simstudy.arrays import MISSING, Ints
from simstudy.errors import InputError, listing
from simstudy.fields import Field
from simstudy.files.blocks import item_and_option
from simstudy.files.choices import Choices
from simstudy.files.codes import LARGEST_CODE, Codes
from simstudy.files.data import Contents, read_contents
from simstudy.files.keys import Key, read_key
from simstudy.files.layout import FIRST_CODE, FileData, decode
from simstudy.model import DESCRIBERS
from simstudy.model.bound import item_models
from simstudy.model.contract import Model
from simstudy.model.formats import (
    ATTEMPTS,
    MTF,
    NOMINAL,
    OMISSIONS,
    BlockFormat,
)
from simstudy.model.items import Format
from simstudy.model.mixed import Mixed
from simstudy.model.scoring import RULES
from simstudy.plugins.scoring_rule import UsersRule
from simstudy.settings import Setting, Whole, read_settings, settings_of
from simstudy.spec.fits import Fit
from simstudy.spec.keys import ITEM_SETTINGS
from simstudy.spec.values import parse_listed

ITEM_KEYS = {
    FIRST_CODE: Setting(None, Whole(0, LARGEST_CODE), "The code of the lowest category or first option."),
    "options": replace(ITEM_SETTINGS["options"], description="The number of categories."),
    "item_type": replace(ITEM_SETTINGS["item_type"], description="The format of multiple responses or forced choice."),
    "categories": replace(ITEM_SETTINGS["categories"], description="The grades of a `graded` pair."),
}
"""Each takes one value for all items, or a list with one for each."""
DATA_KEYS = settings_of(Choices) | ITEM_KEYS
WIDTH = 110


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    """How a data file was read. Printing it gives the account."""

    contents: Contents
    data: FileData
    """With a row for each row of the file."""

    @cached_property
    def persons_per_row(self) -> Ints:
        """0 for a row with no response."""
        return self.data.has_responded * (1 if self.contents.counts is None else self.contents.counts[1])

    def persons(self) -> FileData:
        """Return the data with a row for each person who gave a response."""
        background, counted = self.contents.background, self.contents.counts is not None
        is_one_each = (self.persons_per_row == 1).all() if counted else self.data.respondents == self.data.persons

        def repeated(rows: Any) -> Any:
            return rows if rows is None or is_one_each else rows[np.arange(len(rows)).repeat(self.persons_per_row)]

        return replace(
            self.data,
            stored=repeated(self.data.stored),
            groups=repeated(background.groups),
            group_names=background.group_names,
            covariates=repeated(background.covariates),
            covariate_names=background.covariate_names,
        )

    def by_row(self, by_person: np.ndarray, otherwise: Any) -> np.ndarray:
        """Lay out persons' values as the rows of the file. A row that stands for nobody keeps `otherwise`."""
        counts = self.persons_per_row
        rows = np.full((len(counts), *by_person.shape[1:]), otherwise, float)
        rows[counts > 0] = by_person[(np.cumsum(counts) - 1)[counts > 0]]
        return rows

    def row_labels(self) -> dict[str, Any]:
        """Return the ids, the group and the counts. Ids stay text unless they are plain whole numbers."""
        labels: dict[str, Any] = {}
        for name, ids in self.contents.ids.items():
            labels[name] = list(map(int, ids)) if all(re.fullmatch(r"0|[1-9]\d{0,17}", n) for n in ids) else ids
        if (background := self.contents.background).groups is not None:
            labels["group"] = np.array([*background.group_names, None], object)[background.groups]
        return labels | dict([self.contents.counts] if self.contents.counts else [])

    def content(self) -> dict[str, Any]:
        """Return the account as `fit --json` prints it."""
        contents, rows = self.contents, self.data.persons
        return {
            "rows": rows,
            "rows_without_responses": rows - self.data.respondents,
            "items": [
                {"column": name, "lowest": low, "highest": high, "unused": unused}
                for name, (low, high, unused) in zip(contents.codes.names, self._codes(), strict=True)
            ],
            "ids": list(contents.ids),
            "group": contents.background.group_column or None,
            "groups": self._group_sizes(),
            "covariates": list(contents.background.covariate_names),
            "counts": contents.counts[0] if contents.counts else None,
            "long": contents.long or None,
            "left_out": contents.left_out,
            "missing": contents.missing,
        }

    def __repr__(self) -> str:
        lines = [
            fill(text, WIDTH, initial_indent=f"  {'' if number else title:10}", subsequent_indent=" " * 14)
            for title, texts in self._account().items()
            for number, text in enumerate(texts)
        ]
        return "\n".join([self._headline(), *lines])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _group_sizes(self) -> dict[str, int]:
        background = self.contents.background
        return {
            name: int(self.persons_per_row[background.groups == group].sum())
            for group, name in enumerate(background.group_names)
        }

    def _background(self) -> dict[str, list[str]]:
        background = self.contents.background
        sizes = [f"{name} ({size:,})" for name, size in self._group_sizes().items()]
        groups = f"by {background.group_column}: {listing(sizes)}; the reference is the first"
        against = [f"each {name} is compared with {baseline}" for name, baseline in background.baselines.items()]
        covariates = [listing(background.covariate_names, most=60), *against]
        return {"groups": [groups] if sizes else [], "covariate": covariates if background.covariate_names else []}

    def _codes(self) -> list[tuple[int, int, list[int]]]:
        """Return each column's lowest and highest code, and the codes of its range that nobody gave."""
        codes, first = self.contents.codes, self.data.first_codes
        if not first:
            return [(low, high, []) for low, high in zip(codes.lowest.tolist(), codes.highest.tolist(), strict=True)]
        found = []
        for low, item, used in zip(first, self.data.items, codes.used, strict=True):
            given = set(np.flatnonzero(used).tolist())
            unused = [code for code in range(low, low + item.categories) if code not in given]
            found.append((low, low + item.categories - 1, unused))
        return found

    def _headline(self) -> str:
        contents, rows = self.contents, self.data.persons
        text = f"Read {contents.source}: {rows:,} {'persons' if contents.long else 'rows'}"
        if contents.long:
            text += " from a row for each response (person {}, item {}, response {})".format(*contents.long)
        if contents.counts:
            text += f", which stand for {contents.counts[1].sum():,} persons by the counts in {contents.counts[0]}"
        if empty := rows - self.data.respondents:
            text += f"; {empty:,} with no response, which no statistic counts"
        return text

    def _account(self) -> dict[str, list[str]]:
        contents, codes = self.contents, self.contents.codes
        ranges: dict[str, list[str]] = {}
        unused: dict[str, list[str]] = {}
        for name, (low, high, absent) in zip(codes.names, self._codes(), strict=True):
            ranges.setdefault(_range(codes, low, high), []).append(name)
            if absent:
                unused.setdefault(listing(map(codes.written, absent), "or"), []).append(name)
        reasons: dict[str, list[str]] = {}
        for name, reason in contents.left_out.items():
            reasons.setdefault(reason, []).append(name)
        blanks = codes.values.size - int(codes.tally.sum())
        return {
            "items": [f"{_runs(names)}: {text}" for text, names in ranges.items()] + self._meanings(),
            "unused": self._below_first()
            + [f"nobody has {absent} in {_runs(names)}" for absent, names in unused.items()],
            "ids": [", ".join(contents.ids) or "none"],
            **self._background(),
            "left out": [f"{_runs(names)}: {reason}" for reason, names in reasons.items()] or ["nothing"],
            "missing": [f"{listing(['empty cells', *contents.missing])}: {blanks:,} of {codes.values.size:,} cells"],
        }

    def _meanings(self) -> list[str]:
        formats = dict.fromkeys(item.format for item in self.data.items)
        if not self.data.first_codes:
            return [f"these columns make {len(self.data.items)} items of the type {listing(map(str, formats))}"]
        meanings = [format.code_meaning for format in formats if format.code_meaning]
        if self.data.zero_is_wrong:
            meanings.insert(0, "0 is no option but a wrong answer; the key's first option is 1")
        return meanings

    def _below_first(self) -> list[str]:
        codes, starts = self.contents.codes, self.data.first_codes
        return [
            f"nobody has {listing(map(codes.written, range(1, first)), 'or')} in "
            f"{_runs([name for name, start in zip(codes.names, starts, strict=True) if start == first])}, "
            f"so the categories begin at {codes.written(first)}"
            for first in sorted(set(starts) - {0, 1})
        ]


def _range(codes: Codes, low: int, high: int) -> str:
    ends = map(codes.written, dict.fromkeys((low, high)))
    return "no codes" if high == MISSING else "codes " + (" and " if high == low + 1 else " to ").join(ends)


def _runs(names: list[str]) -> str:
    """Shorten q1, q2, q3 to `q1 to q3`."""
    runs: list[list[str]] = []
    expected = None
    for name in names:
        found = re.fullmatch(r"(.*?)(\d{1,9})", name)
        if found and (found[1], int(found[2])) == expected:
            runs[-1].append(name)
        else:
            runs.append([name])
        expected = found and (found[1], int(found[2]) + 1)
    return listing((part for run in runs for part in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else run)), most=60)


def read_data(data: Any, key: Any, chosen: Fit, given: dict[str, Field]) -> Reading:
    """`given` are those of the DATA_KEYS that the user set."""
    read = None if key is None else read_key(key)
    counted = len(chosen.model.pattern) if isinstance(chosen.model, Mixed) else None
    choices = Choices(
        **(read_settings(Choices, given) if given else {}),
        keyed=frozenset(map(str.lower, (read.names or ()) if read else _known_names(chosen))),
        item_count=len(read.rows) if read and not read.names else counted,
    )
    contents = read_contents(data, choices)
    codes = contents.codes
    if chosen.known and chosen.known.table and not chosen.known.items and not contents.has_names:
        chosen.known.table.check_in_order(codes.names)
    if read and choices.items:
        read = read.without(_item_names(list(contents.left_out)) - _item_names(codes.names))
    reader = _model_of_data(chosen, read, codes)
    described: dict[str, list[Any]] = {"attempts": [chosen.attempts]} if chosen.attempts else {}
    for name, field in ((name, given[name]) for name in ITEM_KEYS if name in given):
        if name != FIRST_CODE and not any(name in member.item_settings for member, _ in reader.sections(1)):
            field.fail(f"does not apply to {reader.name}. Leave it out.")
        field = field.holding({"each": field}) if isinstance(field.value, list) else field
        described[name] = list(parse_listed(field, name, len(codes.names), ITEM_KEYS[name].read).entries)
    if chosen.known and reader is chosen.model and not chosen.scoring and "options" not in described:
        described |= _options_of_known_items(chosen, codes, read, described)
    decoded = decode(codes, reader, read, described)
    if len(chosen.model.traits) > 1 and read is None and "design" in reader.item_settings:
        rows = [{"options": item.categories, "design": None} for item in decoded.items]
        decoded = replace(decoded, items=reader.describe(rows, np.random.default_rng(0)))
    return Reading(contents, decoded)


def _known_names(chosen: Fit) -> tuple[str, ...]:
    table = chosen.known and chosen.known.table
    return table.names if table and not isinstance(table.names, int) else ()


def _options_of_known_items(
    chosen: Fit, codes: Codes, key: Key | None, described: dict[str, list[Any]]
) -> dict[str, list[Any]]:
    """A sample that is to be scored may be too small to use every category, so the table tells how many there are."""
    known, models = chosen.known, item_models(chosen.model, len(codes.names))
    assert known
    assert known.table
    if isinstance(chosen.model.format, BlockFormat) or not any(model.counts_categories for model in models):
        return {}
    rows = known.rows_by_item(tuple(codes.names))
    stated = {item: count for item, row in rows.items() if (count := known.table.options(models[item], row))}
    if not stated:
        return {}
    highest, lowest = codes.highest[list(stated)], codes.lowest[list(stated)][codes.highest[list(stated)] != MISSING]
    is_open = lowest.all() and (highest < list(stated.values())).all()
    if is_open and FIRST_CODE not in described and chosen.model.format.first_code is None:
        raise InputError(
            f"{codes.source} has no code 0 and no item's last code, so the codes may count from 0 or from 1. "
            f"Set {FIRST_CODE}."
        )
    if len(stated) < len(models):
        read = decode(codes, chosen.model, key, described).items
        stated = {number: item.options or item.categories for number, item in enumerate(read)} | stated
    return {"options": [stated[item] for item in range(len(models))]}


def _item_names(columns: list[str]) -> set[str]:
    return {name.lower() for column in columns for name in (column, item_and_option(column)[0])}


def _model_of_data(chosen: Fit, key: Key | None, codes: Codes) -> Model:
    """Return a model that describes the items in the file, before any scoring."""
    formats: tuple[Format, ...] = (ATTEMPTS,) if chosen.attempts else ()
    if isinstance(chosen.scoring, str):
        formats = RULES[chosen.scoring].formats
    by_function = isinstance(chosen.scoring, UsersRule)
    scored_already = key is None and not chosen.attempts and codes.top <= 1
    if scored_already and (by_function or formats == (OMISSIONS,)):
        return chosen.model
    if by_function and not chosen.attempts:
        # A user's rule may score anything, so the key tells what the file holds.
        return DESCRIBERS[MTF if key and len(key.rows[0]) > 1 else NOMINAL]
    if not formats or chosen.model.format in formats or isinstance(chosen.model, Mixed):
        return chosen.model
    return DESCRIBERS[NOMINAL if NOMINAL in formats and key and len(key.rows[0]) == 1 else formats[0]]
