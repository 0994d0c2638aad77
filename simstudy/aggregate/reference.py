"""A file of numbers to check a run against: a published table, a summary or a baseline."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np

from simstudy.aggregate.reference_columns import NUMBERS, column_names
from simstudy.arrays import Floats
from simstudy.errors import InputError
from simstudy.fields import Field, Scalar
from simstudy.files.table import read_table
from simstudy.spec.query import CONTRASTS, Query, Vocabulary, parse_query

OVER = ("mean", "each", "min", "max", "replications")
MOST_ROUNDING_OF_WHOLE = 0.005
"""A rate printed as 1 or 1.0 does not mean 1 +- 0.5 or 1 +- 0.05."""


@dataclass(frozen=True, eq=False)
class Reference:
    """One statement: the result lies from `low` to `high`, give or take Monte Carlo error."""

    place: str
    written: dict[str, str]
    """The row's cells that are not empty."""
    query: Query = field(default_factory=Query)
    fit_from: str = ""
    """The factor whose level is the fit's label in each cell."""
    over: str = "mean"
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    within: tuple[float, float] | None = None
    """A range said to hold in every replication. The statement is then that the share of those in it is 1."""
    mcse: float = math.nan
    replications: float = math.nan
    tolerance: float = math.nan
    by_replication: Floats | None = None
    hashes: dict[int, int] = field(default_factory=dict)
    expected: "Reference | None" = None
    """For a known difference, the value that a run must reproduce in place of this one."""


def read_references(path: Path, vocabulary: Vocabulary) -> tuple[list[Reference], list[str]]:
    """Return the file's statements, and the names of the columns that were ignored."""
    table = read_table(path, "metric").without_empty_rows()
    lines = range(1, len(table.cells) + 1) if table.lines is None else table.lines.tolist()
    headings = [_unquoted(name) for name in table.names]
    names = column_names(table, headings, vocabulary)
    ignored = [heading for heading, name in zip(headings, names, strict=True) if heading and not name]
    texts = {name: table.texts(column) for column, name in enumerate(names) if name}
    numbers = {name: table.column(column) for column, name in enumerate(names) if name in NUMBERS}
    references: list[Reference] = []
    for row, line in enumerate(lines):
        stated = {name: float(column[row]) for name, column in numbers.items() if not math.isnan(column[row])}
        written = {name: cells[row] for name, cells in texts.items() if name in stated or name not in NUMBERS}
        written = {name: _unquoted(text) for name, text in written.items() if text}
        if "n_attempted" in names and written.get("metric") == "time":
            written["skip"] = "times depend on the machine"
        for other in _other_sides(written, vocabulary):
            statements = _statements(Reference(f"{path}:{line}", other), stated, vocabulary, "n_attempted" in names)
            references += [_with_expected(statement, stated) for statement in statements]
    return references, ignored


def _other_sides(written: dict[str, str], vocabulary: Vocabulary) -> list[dict[str, str]]:
    """A row that is compared with several fits or levels is a statement about each."""
    versus = written.get("versus", "")
    if "|" not in versus or versus in vocabulary.labels["fit"] or ";" in versus:
        return [written]
    key, equals, labels = versus.partition("=") if _names_key(versus, vocabulary) else ("", "", versus)
    return [written | {"versus": key + equals + label.strip()} for label in labels.split("|")]


def _names_key(versus: str, vocabulary: Vocabulary) -> bool:
    return "=" in versus and versus.partition("=")[0].strip().lower() in map(str.lower, vocabulary.keys)


def _unquoted(text: str) -> str:
    """Undo the apostrophe that keeps a spreadsheet from running text as a formula."""
    return text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text


def _statements(
    row: Reference, numbers: dict[str, float], vocabulary: Vocabulary, computed: bool
) -> Iterator[Reference]:
    """A row with a value and a range states both a mean and the range of its cells."""
    cells = {name: Field(text, name, row.place) for name, text in row.written.items() if name not in vocabulary.factors}
    stated = numbers.keys() & {"value", "low", "high"}
    if "skip" in cells:
        yield replace(row, value=numbers.get("value", math.nan))
        return
    if "metric" not in cells or not (stated or computed):
        raise InputError(f"{row.place}: the row needs a metric, and a value or a bound. Or say under skip why not.")
    if numbers.get("low", -math.inf) > numbers.get("high", math.inf):
        cells["low"].refuse(f"at most high, {cells['high']}")
    for name in numbers.keys() & {"mcse", "expected_mcse", "rounding", "tolerance", "n_used"}:
        if numbers[name] < 0 or (name == "n_used" and numbers[name] < 1 and stated):
            cells[name].refuse("at least 1" if name == "n_used" else "at least 0")
    row = replace(
        _with_query(row, cells, vocabulary),
        mcse=numbers.get("mcse", math.nan),
        replications=numbers.get("n_used", math.nan),
        tolerance=numbers.get("tolerance", math.nan),
    )
    over = cells["over"].choice(OVER) if "over" in cells else None
    slack = {name: numbers.get("rounding", 0.0 if computed else _rounding(row.written[name])) for name in stated}
    if over == "replications" and "value" in stated:
        cells["over"].fail("is replications, which is for a range or a bound. Give low or high, and no value.")
    if "value" in stated:
        value, half = numbers["value"], slack["value"]
        point = replace(row, over=over or "mean", value=value, low=value - half, high=value + half)
        yield _with_replications(point, cells) if "by_replication" in cells else point
    if stated - {"value"}:
        low = numbers.get("low", -math.inf) - slack.get("low", 0)
        high = numbers.get("high", math.inf) + slack.get("high", 0)
        if "value" in stated:
            yield replace(row, over="each", low=low, high=high, mcse=math.nan)
        elif over == "replications":
            yield replace(row, over=over, value=1, low=1, high=1, within=(low, high))
        else:
            yield replace(row, over=over or "each", low=low, high=high)
    if not stated:
        yield row


def _with_expected(row: Reference, numbers: dict[str, float]) -> Reference:
    """A reason alone would excuse a difference of any size."""
    needed = ("known", "expected", "expected_mcse")
    lacking = [name for name in needed if name not in row.written]
    if len(lacking) == len(needed) or "skip" in row.written:
        return row
    if lacking:
        raise InputError(
            f"{row.place}: a known difference needs its reason under known, the value that a right run gives under "
            f"expected, and that value's Monte Carlo error under expected_mcse. Add {' and '.join(lacking)}."
        )
    value, half = numbers["expected"], _rounding(row.written["expected"])
    mcse = numbers["expected_mcse"] or math.nan  # A rate of 0 or 1 shows no error, and yet is not exact.
    expected = replace(row, value=value, low=value - half, high=value + half, mcse=mcse, replications=math.nan)
    return replace(row, expected=expected)


def _rounding(printed: str) -> float:
    """Return half a unit in the last printed digit."""
    try:
        number = Decimal(printed.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except InvalidOperation:
        return 0.0
    half = 0.5 * 10.0 ** int(number.as_tuple().exponent)
    return min(half, MOST_ROUNDING_OF_WHOLE) if number == number.to_integral() else half


def _with_query(row: Reference, cells: dict[str, Field], vocabulary: Vocabulary) -> Reference:
    def listed(key: str) -> Field:
        whole = Field(row.written[key], key, row.place)
        if key == "detail" or row.written[key] in map(str, vocabulary.labels.get(key, ())):
            return whole
        return whole.holding([whole.holding(part) for part in row.written[key].split("|")])

    fit_from = next((name for name in vocabulary.factors if row.written.get("fit") == f"{{{name}}}"), "")
    given = {key: listed(key) for key in vocabulary.identity if key in cells and not (key == "fit" and fit_from)}
    given["where"] = Field({name: listed(name) for name in vocabulary.factors if name in row.written}, "", row.place)
    if "contrast" in cells:
        given["contrast"] = cells["contrast"].holding(cells["contrast"].choice(CONTRASTS))
    if "versus" in cells:
        other = given["versus"] = cells["versus"]
        if _names_key(str(other), vocabulary):
            sides = (side.partition("=") for side in str(other).split(";"))
            given["versus"] = other.holding({key.strip(): other.holding(label) for key, _, label in sides})
    return replace(row, query=parse_query(given, vocabulary), fit_from=fit_from)


def _with_replications(row: Reference, cells: dict[str, Field]) -> Reference:
    try:
        values = np.array(row.written["by_replication"].split(), float)
        words = row.written.get("data_hashes", "").split()
        hashes = {number: int(word.lstrip("#"), 16) for number, word in enumerate(words, 1) if word != "nan"}
    except ValueError:
        cells["by_replication"].fail("or data_hashes is damaged. Save the baseline again.")
    return replace(row, by_replication=values, hashes=hashes)


def describe(labels: dict[str, Scalar] | dict[str, str], keys: list[str]) -> str:
    return ", ".join(f"{key} = {labels[key]}" for key in keys if labels.get(key, "") != "")
