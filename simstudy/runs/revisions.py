"""Whether stored records are still what their settings and code would give."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.plugins.code import CodeError
from simstudy.plugins.inputs import Inputs
from simstudy.plugins.paths import content_digest, is_among
from simstudy.plugins.plain_study import PlainCondition
from simstudy.runs.replicate.replication import Series, replication_of
from simstudy.runs.store.files import skip_damaged
from simstudy.runs.store.history import History, Past
from simstudy.runs.store.manifest import records_folder
from simstudy.runs.store.records import SCALARS, TABLES, Records, as_records, read_records

TOLERANCE = 1e-6
"""Two estimates are the same within this, relative or absolute, since processors round differently."""
COMPARED = ("status", "log_likelihood", "n_parameters", "n_persons", "n_runaway")
MOST_ANALYSED, ENOUGH_OUTCOMES = 50, 3
OTHER_DATA = "the data that the same seeds draw"


class Inspector:
    def __init__(self, history: History, spec_folder: Path, conditions: Iterable[str]) -> None:
        """`conditions` are the folders of records in which users' code may have written something."""
        self._history = history
        for data in conditions:
            history.of(data)
        inputs = Inputs(spec_folder.resolve(), Path.cwd())
        results = {history.folder, history.folder.resolve()}
        self._inputs = replace(inputs, written=frozenset(map(inputs.path, history.written)) | results)
        self._digest = cache(content_digest)
        self._hashes: dict[tuple[str, int], int | None] = {}

    def with_inputs(self, series: Series, data: str) -> Series:
        """Tell workers what the series' files hold, so that they notice an edit."""
        if not series.codes:
            return series
        read = self._files([*self._history.of(data)[series.key].read, *self._inputs.read_by(series.codes).items()])
        return replace(series, inputs=replace(self._inputs, digests={path: self._digest(path) for path, _ in read}))

    def changed_files(self, key: str, data: str) -> list[Path]:
        read = self._files(self._history.of(data)[key].read)
        return sorted({path for path, digest in read if self._digest(path) != digest})

    def objections(self, series: Series, data: str, redraw: bool) -> list[str]:
        """Name what has changed since the series' records were made."""
        if series.codes and (changed := self.changed_files(series.key, data)):
            return [f"the file {self._inputs.name(path, Path.cwd())}" for path in changed[:3]]
        if redraw and not self._draws_the_same(series, data, self._history.of(data)[series.key]):
            return [OTHER_DATA]
        return []

    def _files(self, read: Iterable[tuple[str, str]]) -> list[tuple[Path, str]]:
        files = ((self._inputs.path(name), digest) for name, digest in read)
        return [(path, digest) for path, digest in files if not is_among(path, self._inputs.written)]

    def _draws_the_same(self, series: Series, data: str, past: Past) -> bool:
        hashes = past.first_hashes(MOST_ANALYSED)
        numbers = list(hashes)
        if not numbers or self._hash(series, numbers[0]) == hashes[numbers[0]]:
            return True
        return isinstance(series.condition, PlainCondition) and self._analyses_the_same(series, data, numbers)

    def _hash(self, series: Series, number: int) -> int | None:
        key = series.condition.key, number
        if key not in self._hashes:
            try:
                self._hashes[key] = series.condition.draw(number).checksum
            except CodeError:
                self._hashes[key] = None
        return self._hashes[key]

    def _analyses_the_same(self, series: Series, data: str, numbers: list[int]) -> bool:
        """Such data are hashed as a pickle, which also varies with the last bit of a float or the order of a set."""
        folder = records_folder(self._history.folder, data)
        stored = read_records(folder, [series.key], numbers[-1], [*SCALARS, *TABLES], skip_damaged)[series.key]
        outcomes = set()
        for number in numbers:
            again = as_records(replication_of(series.condition, number).record(series))
            if not same_results(stored.only(number), again):
                return False
            # A result of yes or no would often agree by chance.
            outcomes.add(
                (again.nested("estimates")["estimate"].tobytes(), again.nested("statistics")["value"].tobytes())
            )
            if len(outcomes) == ENOUGH_OUTCOMES:
                break
        return True


def same_results(first: Records, second: Records) -> bool:
    pairs = [(first.scalars[name], second.scalars[name]) for name in COMPARED]
    for table in TABLES:
        pairs += zip(_in_order(first, table), _in_order(second, table), strict=True)
    return all(
        one.shape == other.shape
        and (np.allclose(one, other, TOLERANCE, TOLERANCE, True) if one.dtype.kind == "f" else (one == other).all())
        for one, other in pairs
    )


def _in_order(records: Records, table: str) -> list[Any]:
    """Return a table's columns. The order in which the needs were met says nothing."""
    columns = records.nested(table).texts()
    need = columns.get("name", columns.get("bands"))
    order = slice(None) if need is None else np.argsort(need, kind="stable")
    return [column[order] for column in columns.values()]
