"""Files of records. Each is written once, and its name ends in a checksum of all its bytes."""

import re
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from simstudy.errors import InputError
from simstudy.runs.store.atomic import replacing

OnDamage = Callable[[Path], None]
ABANDONED_SECONDS = 3600
_NAME = re.compile(r"\d{20}-[0-9a-f]{8}-[0-9a-f]{8}")


def add_file(folder: Path, content: bytes) -> None:
    # Names sort by time, so that a later attempt at a fit comes after an earlier one.
    name = f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}-{checksum(content)}.parquet"
    with replacing(folder / name) as path:
        path.write_bytes(content)


def record_files(folder: Path) -> dict[str, list[Path]]:
    """Return each file by the name that it was given, oldest first, with any copies such as `NAME (1).parquet`."""
    found: dict[str, list[Path]] = {}
    for path in folder.glob("[!.]*.parquet"):
        if name := _NAME.search(path.name):
            found.setdefault(name[0], []).append(path)
    return dict(sorted(found.items()))


def whole_files(folder: Path, on_damage: OnDamage) -> Iterator[bytes]:
    """Yield the content of each undamaged file once, oldest first. One whole copy of a file is enough."""
    for name, copies in record_files(folder).items():
        damaged = []
        for path in copies:
            try:
                content = path.read_bytes()
            except FileNotFoundError:
                continue  # Another run has just set it aside.
            if name.endswith(checksum(content)):
                yield content
                break
            damaged.append(path)
        else:
            for path in damaged:
                on_damage(path)


def refuse_damaged(path: Path) -> None:
    raise InputError(f"{path} is damaged. Run the study again: it sets the file aside and redoes its fits.")


def skip_damaged(path: Path) -> None:
    """Its fits count as missing. The next run that looks for what is due sets it aside."""


def set_aside(path: Path) -> Path:
    aside = path.with_suffix(".damaged")
    with suppress(FileNotFoundError):
        path.replace(aside)
    return aside


def sweep(folder: Path) -> None:
    """Remove the half-written files that killed processes left. A recent one may belong to a live run."""
    for path in folder.glob(".*.tmp"):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                path.unlink()


def checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"
