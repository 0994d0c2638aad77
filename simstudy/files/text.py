"""A user's file as text, and its name as a spec writes it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simstudy.errors import InputError


def check_size(path: Path, most_bytes: int, read: int = 0) -> int:
    """Return the file's size. That of a pipe shows only in what was `read`."""
    with _opening(path):
        size = path.stat().st_size
    if max(size, read) > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes // 10**6} MB.")
    return size


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def read_text(path: Path, most_bytes: int) -> str:
    size = check_size(path, most_bytes)
    with _opening(path), path.open("rb") as file:
        content = file.read((size or most_bytes) + 1)
    check_size(path, most_bytes, len(content))
    if content.isascii() and b"\0" not in content:
        return content.decode("ascii")
    from charset_normalizer import from_bytes

    decoded = from_bytes(content, cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text, such as CSV.")
    return str(decoded).removeprefix("\ufeff")


def path_from(folder: Path, path: Path) -> Path:
    """Return `path` relative to `folder`, or in full if it is on another Windows drive."""
    try:
        return Path(os.path.relpath(path, folder))
    except ValueError:
        return path.absolute()
