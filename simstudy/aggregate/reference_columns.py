"""The columns of a file of numbers to check a run against."""

import re
from difflib import get_close_matches

from simstudy.errors import InputError, suggest
from simstudy.files.table import Table
from simstudy.spec.cells import DETAIL_COLUMNS, SUMMARY_COLUMNS
from simstudy.spec.query import Vocabulary

NUMBERS = ("value", "low", "high", "mcse", "n_used", "rounding", "tolerance", "expected", "expected_mcse")
FREE_TEXT = ("source", "note")
WORDS = ("over", "versus", "contrast", "anova", "known", "skip", *FREE_TEXT)
PAIRED = ("by_replication", "data_hashes")
LIKENESS_OF_MISSPELLING = 0.75


def column_names(table: Table, headings: list[str], vocabulary: Vocabulary) -> list[str]:
    """Return each column's name as the check spells it. A column of the user's own remarks gets an empty name."""
    identity = [key for key in vocabulary.identity if key != "group" or vocabulary.labels["group"]]
    meaningful = [*vocabulary.factors, *identity, *NUMBERS, *WORDS]
    by_lower_case = {name.lower(): name for name in (*SUMMARY_COLUMNS, *DETAIL_COLUMNS, *PAIRED, *meaningful)}
    names = [by_lower_case.get(heading.lower(), "") for heading in headings]
    absent = [name for name in meaningful if name not in (*names, *FREE_TEXT)]
    for column, (heading, name) in enumerate(zip(headings, names, strict=True)):
        if not name and (advice := _why_not_remarks(heading, table.texts(column), absent, vocabulary)):
            raise InputError(
                f"{table.source} has the column {heading or '(no name)'}, which is neither a factor of this study nor "
                f"a column of a check. {advice}"
            )
        if name and name in names[:column]:
            raise InputError(f"{table.source} has two columns named {heading}. Keep one.")
    if "metric" not in names or not {"value", "low", "high"} & set(names):
        raise InputError(f"{table.source} needs the column metric, and one of value, low and high. Add them.")
    return names


def _why_not_remarks(heading: str, cells: list[str], absent: list[str], vocabulary: Vocabulary) -> str:
    """Return advice if the column may be one of the `absent` ones. To ignore it would check a row in other cells."""
    entries = {entry.strip().lower() for cell in cells for entry in cell.split("|")} - {""}
    if not entries:
        return ""
    if get_close_matches(heading.lower(), [name.lower() for name in absent], cutoff=LIKENESS_OF_MISSPELLING):
        return suggest(heading, absent)
    for name in absent:
        if entries & {str(label).lower() for label in vocabulary.labels.get(name, ())}:
            return f"It holds labels of {name}. Did you mean {name}?"
    if all(re.fullmatch(r"[-+\N{MINUS SIGN}]?[\d.,]+%?", entry) for entry in entries):
        return "It holds numbers, so it is not taken for remarks. Correct its name, or move it under note."
    return ""
