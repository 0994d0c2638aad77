"""Records as Parquet files: one file for each batch, in a folder for each condition."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.arrays import Ints
from simstudy.estimate.result import Status
from simstudy.metrics.persons import TALLY_SUMS
from simstudy.metrics.record import DEFAULTS, Columns, Nested, Record, join_rows, row_count
from simstudy.runs.store import format_1
from simstudy.runs.store.files import OnDamage, add_file, refuse_damaged, whole_files
from simstudy.runs.store.manifest import FORMAT_VERSION, describe_environment

_TEXT, _FLOAT, _WHOLE = pa.string(), pa.float64(), pa.int32()
_COMPARED = {"true": _FLOAT, "estimate": _FLOAT, "se": _FLOAT, "flag": pa.int8()}
SCALARS = {
    "series": _TEXT,
    "replication": _WHOLE,
    "status": _TEXT,
    "message": _TEXT,
    "seconds": _FLOAT,
    "iterations": _WHOLE,
    "log_likelihood": _FLOAT,
    "n_parameters": _WHOLE,
    "n_persons": _WHOLE,
    "n_runaway": _WHOLE,
    "data_hash": pa.int64(),
    "reflected": _FLOAT,
}
TABLES = {
    "estimates": {"group": _WHOLE, "item": _WHOLE, "parameter": _TEXT, "index": _WHOLE}
    | _COMPARED
    | {"lower": _FLOAT, "upper": _FLOAT},
    "tallies": {"trait": _TEXT, "group": _WHOLE, "bands": _TEXT, "band": _WHOLE, "with_runaways": pa.bool_()}
    | dict.fromkeys(TALLY_SUMS, _FLOAT),
    "statistics": {"name": _TEXT, "part": _TEXT, "group": _WHOLE, "item": _WHOLE, "index": _WHOLE, "value": _FLOAT}
    | {"null": pa.int8(), "runaways": _WHOLE, "without_runaways": _FLOAT, "reason": _TEXT},
    "scores": {"group": _WHOLE, "person": _WHOLE, "trait": _TEXT} | _COMPARED,
}
"""Each is stored as a list of rows within its record.

A statistic's `name`, and a tally's `bands`, are the key of a need. A row with a `reason` stands for no value at all.
"""
_REPEATING = [name for name, kind in SCALARS.items() if kind != _FLOAT] + [
    f"{name}.list.element.{field}"
    for name, fields in TABLES.items()
    for field, kind in fields.items()
    if kind != _FLOAT
]
"""The columns that Parquet stores as codes. Finding the distinct ones among measured numbers would only take time."""
FAULTS = (Status.ERROR.value, Status.TIMEOUT.value, Status.CRASH.value)
"""The failures that may be the machine's or the program's, and so are worth another attempt."""


def write_records(folder: Path, records: Sequence[Record], files: dict[str, Any] | None = None) -> None:
    """`files` are those that users' code has `read`, by series, and has `written`."""
    add_file(folder, encode_records(records, files))


def encode_records(records: Sequence[Record], files: dict[str, Any] | None = None) -> bytes:
    columns = {name: pa.array([getattr(r, name) for r in records], kind) for name, kind in SCALARS.items()}
    for name in TABLES:
        tables = [record.tables.get(name) or {} for record in records]
        columns[name] = _as_lists(name, join_rows(tables), list(map(row_count, tables)))
    metadata = {"format_version": FORMAT_VERSION, "environment": describe_environment()} | (files or {})
    table = pa.table(columns, metadata={name: json.dumps(value) for name, value in metadata.items()})
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_statistics=False, use_dictionary=_REPEATING)
    return sink.getvalue().to_pybytes()


def _as_lists(name: str, rows: Columns, counts: Sequence[int] | Ints) -> pa.ListArray:
    """Return a table's rows, of which each record has its count."""
    arrays = [
        pa.array(rows[field], kind)
        if field in rows
        else pa.repeat(pa.scalar(DEFAULTS.get(field), kind), row_count(rows))
        for field, kind in TABLES[name].items()
    ]
    ends = np.cumsum([0, *counts], dtype=np.int32)
    return pa.ListArray.from_arrays(ends, pa.StructArray.from_arrays(arrays, list(TABLES[name])))


def _as_nested(column: pa.ChunkedArray) -> Nested:
    lists = column.combine_chunks()
    rows = lists.flatten()
    columns, words = {}, {}
    for field in rows.type:
        values = rows.field(field.name)
        if field.type == _TEXT:
            encoded = values.dictionary_encode()
            values, words[field.name] = encoded.indices, encoded.dictionary.to_pylist()
        columns[field.name] = values.to_numpy(zero_copy_only=False)
    return Nested(np.repeat(np.arange(len(lists)), lists.value_lengths().to_numpy()), columns, words)


class Records:
    """The records of one series, one for each replication, in order."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table
        self._nested: dict[str, Nested] = {}
        self.scalars: Columns = {
            name: table[name].to_numpy() for name in SCALARS if name in table.column_names and name != "series"
        }

    def __len__(self) -> int:
        return self._table.num_rows

    def only(self, replication: int) -> "Records":
        return Records(self._table.take(np.flatnonzero(self.scalars["replication"] == replication)))

    def nested(self, name: str) -> Nested:
        if name not in self._nested:
            self._nested[name] = _as_nested(self._table[name])
        return self._nested[name]


def read_records(
    folder: Path, series: Iterable[str], replications: int, columns: Sequence[str], on_damage: OnDamage = refuse_damaged
) -> dict[str, Records]:
    """Return one record for each of the first `replications` of each series, with these columns.

    Of several attempts at a fit the latest counts, but a fault never hides a result.
    """
    names = list(dict.fromkeys(["series", "replication", "status", *columns]))
    table = _read_folder(folder, names, on_damage)
    keys = table["series"].combine_chunks().dictionary_encode()
    positions = {key: position for position, key in enumerate(keys.dictionary.to_pylist())}
    numbers = table["replication"].to_numpy()
    statuses = table["status"].combine_chunks().dictionary_encode()
    faulty = np.isin(statuses.dictionary.to_pylist(), FAULTS)[statuses.indices.to_numpy()]
    found = {}
    for key in series:
        rows = np.flatnonzero((keys.indices.to_numpy() == positions.get(key, -1)) & (numbers <= replications))[::-1]
        rows = rows[np.argsort(faulty[rows], kind="stable")]
        found[key] = Records(table.take(rows[np.unique(numbers[rows], return_index=True)[1]]))
    del table
    pa.default_memory_pool().release_unused()  # NumPy, which works on them next, cannot reuse Arrow's memory.
    return found


def as_records(record: Record) -> Records:
    """Return a record as it would be read back."""
    return Records(pq.ParquetFile(pa.BufferReader(encode_records([record]))).read(use_threads=False))


def _read_folder(folder: Path, names: list[str], on_damage: OnDamage) -> pa.Table:
    files = (pq.ParquetFile(pa.BufferReader(content)) for content in whole_files(folder, on_damage))
    tables = []
    for is_current, alike in groupby(files, lambda file: b"format_version" in (file.schema_arrow.metadata or {})):
        read = [file.read(names, use_threads=False) for file in alike]
        tables += read if is_current else [_from_format_1(pa.concat_tables(read), names)]
    types = SCALARS | {name: pa.list_(pa.struct(fields)) for name, fields in TABLES.items()}
    return pa.concat_tables(tables) if tables else pa.schema({name: types[name] for name in names}).empty_table()


def _from_format_1(old: pa.Table, names: list[str]) -> pa.Table:
    """Files are never rewritten, so theirs are converted whenever they are read."""
    columns = {}
    for name in names:
        if name in TABLES:
            rows, records = format_1.table(name, _as_nested(old[name]))
            columns[name] = _as_lists(name, rows, np.bincount(records, minlength=len(old)))
        else:
            columns[name] = old[name] if name in old.column_names else pa.array(np.full(len(old), np.nan))
    return pa.table(columns)
