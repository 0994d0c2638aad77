"""Which files are a user's, and what they hold. A path with a wildcard stands for the names of the files it matches."""

import ast
import glob
import hashlib
import os
import site
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_dir

from simstudy.plugins.syntax import syntax_digest

ABSENT = "absent"
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_PROGRAMS = (str(Path(root, name)) for root in (sys.prefix, sys.base_prefix) for name in ("bin", "Scripts", "share"))
_SYSTEM = tuple(
    folder + os.sep
    for folder in (
        *("/proc", "/sys", "/etc", "/bin", "/lib", "/usr/bin", "/usr/lib", "/usr/share", "/System", "/Library"),
        os.environ.get("SYSTEMROOT", "/System"),
        *_PROGRAMS,
        user_cache_dir("simstudy"),
    )
)
_KERNEL_CACHES = (".nbi", ".nbc")


def is_installed(path: str) -> bool:
    """Whether a file belongs to Python, to simstudy or to another package."""
    known = (*_INSTALLED, f"{Path(__file__).parents[1]}{os.sep}", "<frozen")
    return path.startswith(known) or f"{os.sep}site-packages{os.sep}" in path


def is_users(path: Path) -> bool:
    cached = path.suffix in _KERNEL_CACHES or "__pycache__" in path.parts
    return not (cached or is_installed(str(path)) or str(path).startswith(_SYSTEM))


def stamp(path: Path) -> object:
    """Return something cheap that changes with every write, even one that restores the content."""
    try:
        status = path.stat()
    except OSError:
        return content_digest(path)
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def content_digest(path: Path) -> str:
    with suppress(OSError):
        if path.suffix == ".py":
            with suppress(SyntaxError, ValueError, RecursionError):
                return syntax_digest(ast.parse(path.read_bytes()))[:20]
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:20]
    if glob.has_magic(str(path)):
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207, as Path.glob takes no full path
        return hashlib.sha256(ascii(sorted(each.name for each in matches if each.is_file())).encode()).hexdigest()[:20]
    return ABSENT


def is_among(path: Path, written: set[Path] | frozenset[Path]) -> bool:
    """Whether a file, or a folder around it, or a file that it matches, is one of `written`."""
    if path in written or not written.isdisjoint(path.parents):
        return True
    return glob.has_magic(str(path)) and any(each.match(str(path)) and each.is_file() for each in written)
