"""A user's file as bytes or text, and its name as a spec writes it."""

import os
from pathlib import Path

from charset_normalizer import from_bytes

from simstudy.errors import InputError


def read_bytes(path: Path, most_bytes: int) -> bytes:
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            content = b"" if size > most_bytes else file.read((size or most_bytes) + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if max(size, len(content)) > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes // 10**6} MB.")
    return content


def read_text(path: Path, most_bytes: int) -> str:
    content = read_bytes(path, most_bytes)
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
