"""The files behind a series of records, under names that survive moving the project."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simstudy.plugins.code import Code, reads_of
from simstudy.plugins.paths import content_digest, is_among, stamp
from simstudy.plugins.reads import Reads

SPEC = "<spec>"
EDITED = "edited during the run"


@dataclass(frozen=True)
class Inputs:
    """A stored name is from the working folder if the code gave it so, and otherwise from the spec's folder."""

    spec_folder: Path = Path()
    working_folder: Path = Path()
    digests: dict[Path, str] = field(default_factory=dict)
    """Of the files that the series' records have read so far."""
    written: frozenset[Path] = frozenset()
    """What the study writes, and so is no input."""

    def path(self, name: str) -> Path:
        from_spec = name.startswith(f"{SPEC}/")
        path = self.spec_folder / name.removeprefix(f"{SPEC}/") if from_spec else self.working_folder / name
        return Path(os.path.normpath(path))

    def name(self, path: Path, start: Path | None = None) -> str:
        base, prefix = (start, "") if start == self.working_folder else (self.spec_folder, f"{SPEC}/")
        if path.parts[:2] != base.parts[:2]:
            return path.as_posix()
        return prefix + Path(os.path.relpath(path, base)).as_posix()

    def read_by(self, codes: Iterable[Code]) -> dict[str, str]:
        """Return the digest of each file that these codes have used in this process."""
        return {
            self.name(path, seen.start): seen.digest
            for reads in reads_of(codes)
            for path, seen in reads.files.items()
            if not is_among(path, self.written) and not is_among(path, reads.written)
        }

    def unlike_records(self, codes: Iterable[Code]) -> list[Path]:
        """Return the files in which this process has read other content than earlier records did."""
        read = {path: seen for reads in reads_of(codes) for path, seen in reads.files.items() if seen.certain}
        return [path for path, seen in read.items() if self.digests.get(path, seen.digest) != seen.digest]

    def newly_written(self, codes: Iterable[Code]) -> list[str]:
        names = []
        for reads in reads_of(codes):
            reads.written -= {path for path in reads.unreported if not path.exists()}
            names += [self.name(path) for path in reads.unreported & reads.written]
            reads.unreported.clear()
        return sorted(names)


class Touched:
    """The files that were written while a batch ran, by the user or by a program that the user's code runs."""

    def __init__(self, codes: Collection[Code], written: frozenset[Path]) -> None:
        touched = ((reads, path) for reads in reads_of(codes) for path in reads.touched())
        self._stamps: dict[tuple[Reads, Path], Any] = {
            (reads, path): stamp(path) for reads, path in touched if not is_among(path, written)
        }

    def __bool__(self) -> bool:
        return bool(self._stamps)

    def drop_outputs(self) -> None:
        """Call this after one more replication. A file that it wrote yet again is the code's own."""
        for (reads, path), before in list(self._stamps.items()):
            if stamp(path) != before or path not in reads.files:
                reads.note_written(path)
            elif reads.files[path].certain or content_digest(path) == reads.files[path].digest:
                continue
            else:
                # Another worker may be writing it. The run decides at its end, when it knows what they all wrote.
                reads.files[path] = reads.files[path]._replace(stamp=before, digest=EDITED)
            del self._stamps[reads, path]

    def edited(self) -> list[Path]:
        return [path for reads, path in self._stamps if content_digest(path) != reads.files[path].digest]
