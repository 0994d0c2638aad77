"""The files and modules that a piece of a user's code has used in this process."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import invalidate_caches
from pathlib import Path
from typing import Any, NamedTuple

from simstudy.plugins.paths import content_digest, is_among, is_installed, is_users, stamp
from simstudy.plugins.syntax import imported_names

SCRIPTS = (".r", ".py", ".jl", ".m", ".sh", ".stan", ".do", ".sas", ".inp")


class Seen(NamedTuple):
    stamp: object
    digest: str
    certain: bool
    """False for a table that the code only names or hands to another program, and so may write and not read."""
    start: Path | None
    """The working folder, if the file was named from there."""


class Reads:
    """A file counts from its first use on, since the code may keep what it read."""

    def __init__(self, imports: Iterable[str], named: Iterable[Path], unload: Callable[[], None]) -> None:
        self.loaded: dict[str, Any] = {}
        """The code's functions by name, which are dropped with the files that they read."""
        self._unload_code = unload
        self.files: dict[Path, Seen] = {}
        self.written: set[Path] = set()
        self.unreported: set[Path] = set()
        """Those of `written` that no record file lists yet."""
        self.reloads = 0
        self._imports, self._named = set(imports), list(named)
        self._followed: set[Path] = set()
        self.follow_imports()
        if any(map(_edited_since_start, self.files)):
            _unload(self.files)
        self._note_named()

    def note(self, path: Path, opened: bool = True, start: Path | None = None) -> None:
        certain = opened or path.suffix.lower() in SCRIPTS
        if path in self.files:
            seen = self.files[path]
            self.files[path] = seen._replace(certain=seen.certain or certain, start=seen.start or start)
        elif is_users(path) and not is_among(path, self.written) and (path.is_file() or (opened and not path.exists())):
            self.files[path] = Seen(stamp(path), content_digest(path), certain, start)

    def note_written(self, path: Path) -> None:
        if is_users(path) and not is_among(path, self.written):
            self.written.add(path)
            self.unreported.add(path)
            self.files.pop(path, None)

    def follow_imports(self) -> None:
        """Note the user's modules that the code imports. One that was loaded before is not opened again."""
        count = -1
        while count != len(self._followed):
            count = len(self._followed)
            packages = {}
            for module in filter(None, map(sys.modules.get, self._imports - {"__main__"})):
                if file := vars(module).get("__file__"):
                    self.note(Path(file))
                    packages[Path(file)] = module.__package__ or ""
            for path in {path for path in self.files if path.suffix == ".py"} - self._followed:
                self._followed.add(path)
                with suppress(OSError, SyntaxError, ValueError):
                    self._imports.update(imported_names(ast.parse(path.read_bytes()), packages.get(path, "")))

    def touched(self) -> list[Path]:
        """Return the files that something else has written since the code first used them."""
        changed = (path for path, seen in self.files.items() if stamp(path) != seen.stamp)
        return [path for path in changed if not is_among(path, self.written)]

    def forget(self) -> None:
        """Have the code and its modules loaded afresh when they are next used."""
        _unload(self.files)
        self._unload_code()
        self.loaded = {}
        self.files.clear()
        self._followed.clear()
        self.reloads += 1
        self._note_named()

    def _note_named(self) -> None:
        for path in self._named:
            with suppress(OSError, ValueError):
                self.note(path, opened=False)


def _edited_since_start(path: Path) -> bool:
    """A module that a notebook imported earlier may then be older than its file."""
    import psutil

    return not path.is_file() or path.stat().st_mtime > psutil.Process().create_time()


def _unload(paths: Iterable[Path]) -> None:
    """Have the modules with these files, and the modules within those, imported afresh."""
    files = {path.resolve() for path in paths if path.suffix == ".py"}
    if not files:
        return
    loaded = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.copy().items()}
    users = {name: Path(file) for name, file in loaded.items() if file and not is_installed(file)}
    stale = tuple(f"{name}." for name, path in users.items() if name != "__main__" and path.resolve() in files)
    for name in loaded:
        if f"{name}.".startswith(stale):
            del sys.modules[name]
    invalidate_caches()
