"""An audit hook, which sees the files that users' code opens, lists, writes or hands to another program."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

from simstudy.plugins.paths import is_installed, is_users
from simstudy.plugins.reads import Reads

_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_WORDS = re.compile(r""""([^"]+)"|'([^']+)'|([^\s"'<>=;()]+)""")
_FOR_THEMSELVES = ("linecache", "importlib.metadata", "simstudy.plugins.paths")
"""These open files to show a line of a traceback, to find a package's version or to fingerprint them."""
CLOCK_SLACK_SECONDS = 0.01
"""Files' times come from a coarser clock."""

_running: list[Reads] = []
_launched: dict[Reads, float] = {}
"""When a call that is running first started another program."""


@contextmanager
def watching(reads: Reads) -> Iterator[None]:
    _install()
    _running.append(reads)
    try:
        yield
    finally:
        _launched.pop(_running.pop(), None)


@cache
def _install() -> None:
    """A hook cannot be removed, so a study with no user's code never gets one."""
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if _running and event in _LISTENERS and not _is_librarys_doing(sys._getframe(1)):
        # Whatever is wrong with a path, the call itself will say.
        with suppress(OSError, ValueError, TypeError):
            _LISTENERS[event](*arguments)


def _is_librarys_doing(frame: FrameType | None) -> bool:
    """What a library reads while it is imported, such as its settings, is not the user's input."""
    while frame and is_installed(frame.f_code.co_filename):
        module = frame.f_globals.get("__name__")
        if frame.f_code.co_name == "<module>" or module in _FOR_THEMSELVES or module == Reads.__module__:
            return True
        frame = frame.f_back
    return False


def _full(name: Any) -> Path:
    return Path(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100, as a link may later point elsewhere


def _read(name: Any, opened: bool = True) -> None:
    path = _full(name)
    if path.suffix == ".pyc":
        path = Path(source_from_cache(str(path)))
    if not is_users(path):
        return
    start = None if Path(os.fsdecode(name)).is_absolute() else Path.cwd()
    for reads in _running:
        is_new = path not in reads.files and reads in _launched and path.is_file()
        if is_new and path.stat().st_mtime > _launched[reads] - CLOCK_SLACK_SECONDS:
            reads.note_written(path)  # It is the output of a program that this call ran.
        else:
            reads.note(path, opened, start)


def _write(name: Any, within: int | None = None) -> None:
    if within in (None, -1):
        for reads in _running:
            reads.note_written(_full(name))


def _open(name: Any, _mode: str | None, flags: int) -> None:
    (_write if flags & _WRITING else _read)(name)


def _rename(source: Any, target: Any, source_within: int, target_within: int) -> None:
    _write(source, source_within)
    _write(target, target_within)


def _make_folder(name: Any, _mode: int, within: int) -> None:
    if not _full(name).exists():
        _write(name, within)


def _list_folder(name: Any) -> None:
    """Imports and wildcards list folders too, but do not depend on all that is in them."""
    caller = sys._getframe(2).f_code
    if caller.co_name in ("iterdir", "walk", "_walk") or not is_installed(caller.co_filename):
        _read(Path(os.fsdecode(name or "."), "*"))


def _launch(command: Any, folder: Any = None) -> None:
    """What another program opens cannot be seen, but the files on its command line can."""
    for argument in map(os.fsdecode, [command] if isinstance(command, str | bytes | os.PathLike) else command):
        for word in {argument, *map("".join, _WORDS.findall(argument))}:
            with suppress(OSError, ValueError):
                _read(Path(os.fsdecode(folder or ""), word), opened=False)
    for reads in _running:
        _launched.setdefault(reads, time.time())


_LISTENERS: dict[str, Callable[..., None]] = {
    "open": _open,
    "os.rename": _rename,
    "os.remove": _write,
    "os.mkdir": _make_folder,
    "os.listdir": _list_folder,
    "os.scandir": _list_folder,
    "glob.glob/2": lambda pattern, _recursive, root, _within: _read(Path(root or "", pattern)),
    "pathlib.Path.glob": lambda folder, pattern: _read(folder / pattern),
    "pathlib.Path.rglob": lambda folder, pattern: _read(folder / "**" / pattern),
    "subprocess.Popen": lambda _program, command, folder, _environment: _launch(command, folder),
    "os.system": _launch,
    "sqlite3.connect": lambda name: _read(name, opened=False),
    "ctypes.dlopen": lambda name: _read(name, opened=False),
}
