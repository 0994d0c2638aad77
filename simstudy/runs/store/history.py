"""What a folder's record files say about how they were made."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.arrays import Ints
from simstudy.runs.store.files import skip_damaged, whole_files
from simstudy.runs.store.manifest import Manifest, StoredCell, records_folder


@dataclass
class Past:
    """Of one series."""

    records: list[Ints] = field(default_factory=lambda: [np.empty((0, 2), np.int64)])
    """For each file, shaped (records, 2): the replication, and its data's hash or 0 if the fit broke off."""
    read: set[tuple[str, str]] = field(default_factory=set)
    """The name and digest of each file that users' code read."""
    environments: set[str] = field(default_factory=set)

    def count(self, replications: int) -> int:
        """How many of the first so many replications have a record."""
        return int((np.unique(np.concatenate(self.records)[:, 0]) <= replications).sum())

    def first_hashes(self, count: int) -> dict[int, int]:
        rows = np.concatenate(self.records)
        rows = rows[rows[:, 1] != 0]
        return dict(rows[np.argsort(rows[:, 0])[:count]].tolist())


class History:
    """Each condition's files are read when they are first asked about."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.written: set[str] = set()
        """The files that users' code wrote, in the conditions read so far."""
        self._conditions: dict[str, defaultdict[str, Past]] = {}

    def of(self, data: str) -> defaultdict[str, Past]:
        """Return a condition's series by their keys."""
        if data not in self._conditions:
            self._conditions[data] = defaultdict(Past)
            for content in whole_files(records_folder(self.folder, data), on_damage=skip_damaged):
                self._add(self._conditions[data], pq.ParquetFile(pa.BufferReader(content)))
        return self._conditions[data]

    def done(self, cell: StoredCell, series: str) -> int:
        return self.of(cell.data)[series].count(cell.replications)

    def count(self, manifest: Manifest) -> int:
        return sum(self.done(cell, fit.series) for cell in manifest.cells for fit in cell.fits)

    def is_complete(self, manifest: Manifest) -> bool:
        return manifest.is_settled and self.count(manifest) == manifest.planned

    def environment(self, manifest: Manifest) -> dict[str, str]:
        """Return the versions and machines that made a manifest's records, such as numpy `2.1.0 and 2.2.0`."""
        pasts = (self.of(cell.data)[fit.series] for cell in manifest.cells for fit in cell.fits)
        values: dict[str, set[str]] = {}
        for environment in {text for past in pasts for text in past.environments}:
            for name, value in json.loads(environment).items():
                values.setdefault(name, set()).add(value)
        return {name: " and ".join(sorted(each)) for name, each in values.items()} or manifest.environment

    def _add(self, pasts: defaultdict[str, Past], file: pq.ParquetFile) -> None:
        metadata = file.schema_arrow.metadata or {}
        read = json.loads(metadata.get(b"read", "{}"))
        self.written.update(json.loads(metadata.get(b"written", "[]")))
        columns = file.read(["series", "replication", "data_hash"], use_threads=False)
        keys = columns["series"].combine_chunks().dictionary_encode()
        numbers, hashes = columns["replication"].to_numpy(), columns["data_hash"].to_numpy()
        for position, key in enumerate(keys.dictionary.to_pylist()):
            rows = keys.indices.to_numpy() == position
            pasts[key].records.append(np.column_stack([numbers[rows], hashes[rows]]))
            pasts[key].read.update(read.get(key, {}).items())
            pasts[key].environments.add(metadata.get(b"environment", b"{}").decode())
