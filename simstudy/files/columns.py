"""Which columns of a data file are items, which name or count persons, and which are neither."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress

import numpy as np

from simstudy.arrays import Bools
from simstudy.errors import InputError, listing
from simstudy.files.choices import Choices, as_setting, one_column, select_columns
from simstudy.files.codes import Codes, family
from simstudy.files.table import Table

_ID = re.compile(
    r"(?i:unnamed: 0|row ?names?|index|(person|subject|student|respondent|participant|examinee|case|row)[ _.]?(id)?|"
    r"(.*[ _.])?id)|.*[a-z]I[Dd]"
)
_COUNT = re.compile(r"freq(uency|uencies|s)?|counts?|n|obs(erved)?", re.IGNORECASE)
_BACKGROUND = re.compile(r"gender|sex|age|group|grade|education|country|time|wave|total|score", re.IGNORECASE)
_GROUPING = re.compile(r"gender|sex|group|grade|country|wave", re.IGNORECASE)
SAMPLE = 2000
"""The rows on which a column's part is judged. Every cell of an item is checked afterwards."""


@dataclass
class Roles:
    """Columns by their numbers from 0."""

    items: list[int]
    ids: list[int]
    counts: int | None = None
    left_out: dict[int, str] = field(default_factory=dict)
    """With the reason for each."""

    def leave_out(self, columns: list[int], reason: str) -> None:
        self.left_out |= dict.fromkeys(columns, reason)
        self.items = [column for column in self.items if column not in self.left_out]


@lru_cache(maxsize=4096)
def names_persons(name: str) -> bool:
    return _ID.fullmatch(name) is not None


def stated_roles(table: Table, choices: Choices, background: list[int]) -> Roles:
    """Return what the settings and the header tell. So far, any other column outside the `background` is an item."""
    counts = None if choices.counts is None else one_column(table, choices.counts)
    chosen = choices.items and not choices.all_items and select_columns(table, choices.items)
    if choices.id:
        ids = select_columns(table, choices.id)
    else:
        row_names = [0] if not table.names[0] and any(table.names) else []
        ids = row_names + [column for column, name in enumerate(table.names) if names_persons(name)]
        ids = [column for column in ids if column != counts and column not in (*(chosen or ()), *background)]
    taken = {*ids, counts, *background}
    if chosen and choices.items and (twice := [column for column in chosen if column in taken]):
        other = "group or covariates" if twice[0] in background else "id or counts"
        choices.items.fail(f"includes {table.label(twice[0])}, which {other} names too.")
    roles = Roles([column for column in range(len(table.names)) if column not in taken], ids, counts)
    if chosen:
        roles.leave_out(sorted(set(roles.items) - set(chosen)), "not among the items")
        roles.items = chosen
    return roles


def find_items(table: Table, codes: Codes, roles: Roles, choices: Choices) -> None:
    """Take from `roles.items` the columns that cannot be items, and refuse those that may not be.

    `codes` has every column of the table.
    """
    keyed = [column for column in roles.items if table.names[column].lower() in choices.keyed] if choices.keyed else []
    if len(roles.items) in (1, len(keyed), choices.item_count):
        return
    have_same_codes = not np.count_nonzero(codes.invalid) and len(set(codes.highest.tolist())) == 1
    if have_same_codes and None not in map(family, table.names):
        return  # The usual file, in which every column is numbered and has the same codes.
    if roles.counts is None:
        _find_counts(table, codes, roles)
    if not roles.ids:
        roles.ids = [column for column in roles.items if _all_differ(table, codes, column)][:1]
        roles.items = [column for column in roles.items if column not in roles.ids]
    _leave_out_other_values(table, codes, roles, keyed)
    roles.leave_out(_totals(codes, roles.items), "a sum of the items")
    if len(roles.items) in (0, choices.item_count):
        return
    doubts = {column: doubt for column, doubt in _doubts(codes, roles.items).items() if column not in keyed}
    if keyed:
        roles.leave_out(list(doubts), "not in the key")
    elif doubts:
        _ask(table, roles, doubts)


def _find_counts(table: Table, codes: Codes, roles: Roles) -> None:
    """A table of patterns has no two rows alike in its other columns, where persons' rows would recur."""
    named = [column for column in roles.items if _COUNT.fullmatch(table.names[column])]
    rows = len(table.cells)
    ends = [column for column in (roles.items[-1], roles.items[0]) if family(table.names[column]) is None]
    for column in named or ends:
        others = [other for other in roles.items if other != column]
        if not others:
            return
        has_blanks = codes.tally.sum(axis=1) < rows
        possible = math.prod((codes.used.sum(axis=1) + has_blanks)[others[:64]].tolist())
        crowded = possible <= 4 * rows if named else rows >= 16 and possible <= 2 * rows
        beyond = named and (codes.invalid[column] or codes.highest[column] > codes.highest[others].max())
        if not (crowded or beyond):
            continue
        filled = table.cells[:, others][~table.blank[table.cells[:, column]]]
        if len(filled) < 4 or len(np.unique(filled, axis=0)) < len(filled) or table.holds_text(column):
            continue
        if named and crowded:
            roles.counts, roles.items = column, others
            return
        if named or not _all_differ(table, codes, column) or (column and table.names[column]):
            raise InputError(
                f"{table.source}: no two rows have the same responses, so {table.label(column)} may count the persons "
                f"with each pattern. Set counts={as_setting(table, [column])} if so, items={as_setting(table, others)} "
                "to leave it out, or items=all if it is an item."
            )


def _all_differ(table: Table, codes: Codes, column: int) -> bool:
    """Whether every row has another name or whole number."""
    if not codes.invalid[column] and codes.highest[column] < 15:
        return False
    cells = table.cells[:SAMPLE, column]
    filled = cells[~table.blank[cells]]
    whole = not (table.numbers[filled] % 1 > 0).any()
    return whole and len(filled) > max(15, len(cells) // 2) and len(np.unique(filled)) == len(filled)


def _leave_out_other_values(table: Table, codes: Codes, roles: Roles, keyed: list[int]) -> None:
    """Text, dates and measurements are no items. Where they are named like the items, their cells are refused later."""
    others = [column for column in roles.items if codes.invalid[column] and _mostly_invalid(table, codes, column)]
    empty = [column for column in roles.items if not codes.invalid[column] and codes.highest[column] < 0]
    if not others and not empty:
        return
    families = Counter(family(codes.names[column]) for column in set(roles.items) - set(others))
    numbered = sum(count for name, count in families.items() if name is not None)
    if len(others) >= families.total() and numbered < 3:
        return  # The responses themselves are not codes.
    families.pop(None, None)
    unlike = {column for column in roles.items if family(codes.names[column]) not in families} - set(keyed)
    roles.leave_out([column for column in others if column in unlike], "not response codes")
    roles.leave_out([column for column in empty if column in unlike], "empty")


def _mostly_invalid(table: Table, codes: Codes, column: int) -> bool:
    """Whether most cells, and most of the distinct values, are no codes. An item may have many cells of -99."""
    invalid_words = len(np.unique(table.cells[codes.invalid_rows(column), column]))
    return bool(codes.invalid[column] > codes.tally[column].sum() and invalid_words > codes.used[column].sum())


def _totals(codes: Codes, columns: list[int]) -> list[int]:
    """Return the columns that are the sum of those with one naming, or of all the others."""
    if len(columns) < 4 or len(codes.values) < 10 or np.ptp(codes.highest[columns]) == 0:
        return []
    scores = np.maximum(codes.values[:SAMPLE], 0)
    namings: dict[str | None, list[int]] = {}
    for column in columns:
        namings.setdefault(family(codes.names[column]), []).append(column)
    totals: list[int] = []
    for group in (*namings.values(), columns):
        parts = [column for column in group if column not in totals]
        if len(parts) < 3:
            continue
        whole, usual = scores[:, parts].sum(axis=1), np.median(codes.highest[parts])
        for column in (column for column in columns if codes.highest[column] > usual and column not in totals):
            given = codes.values[:SAMPLE, column] >= 0
            rest = whole - scores[:, column] if column in parts else whole
            if given.sum() >= 10 and codes.used[column].sum() > 2 and (rest == scores[:, column])[given].all():
                totals.append(column)
    return totals


def _doubts(codes: Codes, columns: list[int]) -> dict[int, str]:
    """Return the columns that do not share the others' naming or codes, with what sets each apart."""
    names = [codes.names[column] for column in columns]
    numbered = np.array([family(name) is not None for name in names])
    alike = numbered if numbered.sum() >= 3 else _share_a_prefix(names)
    background = np.array([_BACKGROUND.fullmatch(name) is not None for name in names])
    by_codes = _odd_codes(codes, columns, numbered)
    # Where most names are words, a word is no sign by itself.
    naming_tells = alike.sum() >= 3 and (2 * alike.sum() >= len(names) or (background | by_codes).any())
    by_name = (~alike & naming_tells) | background
    if not (background | by_codes).any() and _behave_as_items(codes, columns, by_name):
        return {}
    doubts = np.where(by_name, "named", "coded")
    return {columns[n]: str(doubts[n]) for n in np.flatnonzero(by_name | by_codes)}


def _behave_as_items(codes: Codes, columns: list[int], unlike: Bools) -> bool:
    """Whether the columns with `unlike` names have the others' codes, and correlate with the rest as the others do."""
    if not unlike.any():
        return True
    ranges = list(zip(codes.lowest[columns].tolist(), codes.highest[columns].tolist(), strict=True))
    if not set(compress(ranges, unlike)) <= set(compress(ranges, ~unlike)):
        return False
    given = np.ma.masked_less(codes.values[:SAMPLE, columns], 0)
    scores = np.ma.filled(given - given.mean(axis=0), 0.0)
    rest = scores[:, ~unlike].sum(axis=1, keepdims=True) - scores * ~unlike
    spread = np.sqrt((scores**2).sum(axis=0) * (rest**2).sum(axis=0))
    correlations = np.abs((scores * rest).sum(axis=0)) / np.maximum(spread, 1e-9)
    return bool(correlations[unlike].min() > max(np.median(correlations[~unlike]) / 2, 2 / np.sqrt(len(scores))))


def _share_a_prefix(names: list[str]) -> Bools:
    prefixes = [name.partition("_")[0] if "_" in name else None for name in names]
    counts = Counter(prefixes)
    return np.array([prefix is not None and counts[prefix] > 1 for prefix in prefixes])


def _odd_codes(codes: Codes, columns: list[int], numbered: Bools) -> Bools:
    """Numbered items may have any number of categories, so they are odd only if they share no code at all."""
    if len(columns) < 4:
        return np.zeros(len(columns), bool)
    lowest, highest, count = codes.lowest[columns], codes.highest[columns], codes.used[columns].sum(axis=1)
    ordered = np.sort(highest)
    apart = lowest > max(ordered[-2], 1) + 1
    far_higher = highest > 2 * max(ordered[-1 - len(columns) // 4], 1) + 3
    far_fewer = (count <= 2) & (np.sort(count)[1] >= 4)
    odd = apart | ((far_higher | far_fewer) & ~numbered)
    # Once a file holds more than items, any word with higher codes than most is in doubt too.
    return odd | (odd.any() & (highest > np.median(highest)) & ~numbered)


def _ask(table: Table, roles: Roles, doubts: dict[int, str]) -> None:
    one, rest = len(doubts) == 1, [column for column in roles.items if column not in doubts]
    groupings = [column for column in doubts if _GROUPING.fullmatch(table.names[column])]
    how = " or ".join(sorted(set(doubts.values()), reverse=True))
    raise InputError(
        f"{table.source}: {listing(map(table.label, doubts))} {'is' if one else 'are'} not {how} like the other "
        f"columns. Which are the items? Set items={as_setting(table, rest)} to leave {'it' if one else 'them'} out, "
        f"or items={as_setting(table, roles.items) if roles.left_out else 'all'} to fit {'it' if one else 'them'} too."
        + "".join(f" To compare groups, set group={as_setting(table, [column])}." for column in groupings[:1])
    )
