"""Records as Parquet files: one file for each batch, in a folder for each condition."""

import time
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.arrays import Bools, Ints
from simstudy.errors import InputError
from simstudy.metrics.recovery import PERSON_TERMS
from simstudy.replicate.record import Columns, Record
from simstudy.store.atomic import replacing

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


def write_records(folder: Path, records: Sequence[Record]) -> None:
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
    # Names sort by time, so that a later attempt at a fit comes after an earlier one.
    with replacing(folder / f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}.parquet") as path:
        pq.write_table(pa.table(columns), path, compression="zstd", write_page_checksum=True, write_statistics=False)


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


def read_records(folder: Path, series: Iterable[str], replications: int, columns: Sequence[str]) -> dict[str, Records]:
    """Return the latest record of each of the first `replications` of each series, with these columns."""
    names = list(dict.fromkeys(["series", "replication", *columns]))
    tables = [_read(path, names) for path in sorted(folder.glob("*.parquet"))]
    types = SCALARS | {name: pa.list_(pa.struct(fields)) for name, fields in TABLES.items()}
    table = pa.concat_tables(tables) if tables else pa.schema({name: types[name] for name in names}).empty_table()
    keys = table["series"].combine_chunks().dictionary_encode()
    positions = {key: position for position, key in enumerate(keys.dictionary.to_pylist())}
    numbers = table["replication"].to_numpy()
    found = {}
    for key in series:
        rows = np.flatnonzero((keys.indices.to_numpy() == positions.get(key, -1)) & (numbers <= replications))[::-1]
        found[key] = Records(table.take(rows[np.unique(numbers[rows], return_index=True)[1]]))
    return found


def _read(path: Path, columns: list[str]) -> pa.Table:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read(columns, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is damaged ({error}). Move it away and run the study again.") from None
