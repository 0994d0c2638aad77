"""Files that are either whole or absent."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

MOST_NAMED = 5


@dataclass
class Writes:
    done: list[Path] = field(default_factory=list)
    failed: list[OSError] = field(default_factory=list)


_writes: ContextVar[Writes | None] = ContextVar("writes", default=None)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` once it is written. An error names `path`."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with changing(path):
        refusal = _make_folder(path.parent)
        try:
            yield temporary
            temporary.replace(path)
        except OSError as error:
            raise refusal or error from None
        finally:
            with suppress(OSError):
                temporary.unlink()
        if writes := _writes.get():
            writes.done.append(path)


def _make_folder(folder: Path) -> OSError | None:
    """Return the error, which explains why the write that follows fails."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        return error
    return None


@contextmanager
def changing(path: Path) -> Iterator[None]:
    """Blame an error on `path`, or within `writing_all` note it and go on."""
    try:
        yield
    except OSError as error:
        named = OSError(error.errno, error.strerror or str(error), str(path))
        if not (writes := _writes.get()):
            raise named from None
        writes.failed.append(named)


@contextmanager
def writing_all() -> Iterator[Writes]:
    """Write every file that can be written, and only then raise an error for the others."""
    writes = Writes()
    token = _writes.set(writes)
    try:
        yield writes
    finally:
        _writes.reset(token)
    if writes.failed:
        # Of hidden files a user knows nothing.
        names = sorted({error.filename: None for error in writes.failed}, key=lambda name: Path(name).name[0] == ".")
        first = writes.failed[0]
        more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
        raise type(first)(
            f"{', '.join(names[:MOST_NAMED])}{more} cannot be written: {first.strerror}. "
            "Close any program that has it open, or make the folder writable, and repeat the command. No fit is lost."
        )
