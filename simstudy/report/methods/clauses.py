"""What is said of each cell, merged into what is said of the study."""

from collections.abc import Sequence
from typing import NamedTuple

from simstudy.report.methods.notation import either, written
from simstudy.runs.store.manifest import StoredCell

MOST_ALTERNATIVES = 8


class Clause(NamedTuple):
    frame: str
    """With `{}` where the value goes."""
    value: str = ""


Clauses = dict[str, Clause]
"""By topic."""


def merged(described: Sequence[tuple[StoredCell, Clauses]]) -> dict[str, str]:
    """Return a text for each topic. Where cells differ, it has each alternative with the levels that it holds at."""
    cells = [cell for cell, _ in described]
    texts = {}
    for topic in dict.fromkeys(topic for _, clauses in described for topic in clauses):
        said = [clauses.get(topic) for _, clauses in described]
        frames = {clause.frame for clause in said if clause}
        if len(frames) == 1 and "{}" in (frame := frames.pop()):
            values = [clause and clause.value for clause in said]
        else:
            frame, values = "{}", [clause and clause.frame.replace("{}", clause.value) for clause in said]
        texts[topic] = _alternatives(frame, cells, values)
    return texts


def _alternatives(frame: str, cells: list[StoredCell], values: list[str | None]) -> str:
    """A value is None in a cell of which nothing is said."""
    distinct = [value for value in dict.fromkeys(values) if value is not None]
    together = frame.replace("{}", either(distinct))
    if len(set(values)) == 1:
        return together
    if len(distinct) > MOST_ALTERNATIVES:
        return frame.replace("{}", f"{distinct[0]} to {distinct[-1]}, by condition")
    for factor in cells[0].levels:
        pairs = dict.fromkeys(zip((written(cell.levels[factor]) for cell in cells), values, strict=True))
        if len(pairs) > len({level for level, _ in pairs}):
            continue  # This factor does not decide the value.
        if len(distinct) > 1 and all(value in (level, None) for level, value in pairs):
            break  # The values are its levels, and speak for themselves.
        at = {value: either(level for level, other in pairs if other == value) for value in distinct}
        if len(at) == 1:
            return f"{together} (if {factor} = {at[distinct[0]]})"
        return frame.replace("{}", either(f"{value} (if {factor} = {levels})" for value, levels in at.items()))
    return f"{together} (in some conditions)" if None in values else together
