"""Records as Parquet files: one file for each batch, in a folder for each condition."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.arrays import Bools, Ints
from simstudy.estimate.result import Status
from simstudy.metrics.recovery import PERSON_TERMS
from simstudy.runs.replicate.record import Columns, Record
from simstudy.runs.store.files import OnDamage, add_file, refuse_damaged, whole_files
from simstudy.runs.store.manifest import describe_environment

_TEXT, _FLOAT = pa.string(), pa.float64()
_COMPARED = {"true": _FLOAT, "estimate": _FLOAT, "se": _FLOAT, "flag": pa.int8()}
SCALARS = {
    "series": _TEXT,
    "replication": pa.int32(),
    "status": _TEXT,
    "message": _TEXT,
    "seconds": _FLOAT,
    "iterations": pa.int32(),
    "log_likelihood": _FLOAT,
    "n_parameters": pa.int32(),
    "n_persons": pa.int32(),
    "n_runaway": pa.int32(),
    "data_hash": pa.int64(),
}
TABLES = {
    "estimates": {"item": pa.int32(), "parameter": _TEXT, "index": pa.int32()}
    | _COMPARED
    | {"lower": _FLOAT, "upper": _FLOAT},
    "tallies": {"trait": _TEXT, "bands": _TEXT, "band": pa.int32(), "with_runaways": pa.bool_()}
    | dict.fromkeys(("n", "dropped", "median", *PERSON_TERMS), _FLOAT),
    "statistics": {"name": _TEXT, "item": pa.int32(), "value": _FLOAT},
    "scores": {"person": pa.int32(), "trait": _TEXT} | _COMPARED,
}
"""Each is stored as a list of rows within its record."""
FAULTS = (Status.ERROR.value, Status.TIMEOUT.value, Status.CRASH.value)
"""The failures that may be the machine's or the program's, and so are worth another attempt."""


def write_records(folder: Path, records: Sequence[Record], files: dict[str, Any] | None = None) -> None:
    """`files` are those that users' code has `read`, by series, and has `written`."""
    add_file(folder, encode_records(records, files))


def encode_records(records: Sequence[Record], files: dict[str, Any] | None = None) -> bytes:
    columns = {name: pa.array([getattr(r, name) for r in records], kind) for name, kind in SCALARS.items()}
    for name, fields in TABLES.items():
        tables = [record.tables.get(name) or {} for record in records]
        ends = np.cumsum([0] + [len(next(iter(table.values()), ())) for table in tables], dtype=np.int32)
        filled = [table for table in tables if table]
        arrays = [
            pa.array(np.concatenate([table[field] for table in filled]) if filled else [], kind)
            for field, kind in fields.items()
        ]
        columns[name] = pa.ListArray.from_arrays(ends, pa.StructArray.from_arrays(arrays, list(fields)))
    metadata = {"environment": describe_environment()} | (files or {})
    table = pa.table(columns, metadata={name: json.dumps(value) for name, value in metadata.items()})
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_statistics=False)
    return sink.getvalue().to_pybytes()


@dataclass(frozen=True, eq=False)
class Nested:
    """The rows of one table from many records. A text column holds positions in `words`."""

    record: Ints
    columns: Columns
    words: dict[str, list[str]]

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def equals(self, name: str, word: str) -> Bools:
        return self.columns[name] == (self.words[name].index(word) if word in self.words[name] else -1)

    def texts(self) -> Columns:
        spelled = {name: np.array(words, dtype=object)[self.columns[name]] for name, words in self.words.items()}
        return self.columns | spelled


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
            lists = self._table[name].combine_chunks()
            rows = lists.flatten()
            columns, words = {}, {}
            for field, kind in TABLES[name].items():
                column = rows.field(field)
                if kind == _TEXT:
                    encoded = column.dictionary_encode()
                    column, words[field] = encoded.indices, encoded.dictionary.to_pylist()
                columns[field] = column.to_numpy(zero_copy_only=False)
            record = np.repeat(np.arange(len(lists)), lists.value_lengths().to_numpy())
            self._nested[name] = Nested(record, columns, words)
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
    tables = [file.read(names, use_threads=False) for file in files]
    types = SCALARS | {name: pa.list_(pa.struct(fields)) for name, fields in TABLES.items()}
    return pa.concat_tables(tables) if tables else pa.schema({name: types[name] for name in names}).empty_table()
