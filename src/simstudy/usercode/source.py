"""A user's file, with the modules beside it that it imports, as they were when the spec was read."""

from __future__ import annotations

import ast
import builtins
import hashlib
import importlib
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from simstudy.streams import fingerprint

SCRIPTS = (".r", ".py", ".jl", ".m", ".sh", ".stan", ".do", ".sas", ".inp")
TABLES = (".csv", ".tsv", ".json", ".yaml", ".npy", ".npz", ".rds", ".parquet")
PACKAGE = "simstudy_user_"


@dataclass(frozen=True, eq=False)
class Source:
    """Each version of the files is a package of its own, so an edit is seen without restarting Python."""

    path: Path
    modules: dict[str, tuple[Path, str]]
    """The path and the text of each, by the name under which it is imported."""
    inputs: dict[Path, str]
    """The digest of each script or table that the modules name."""

    @classmethod
    def read(cls, path: Path) -> Source:
        source = cls(path, {}, {})
        source._add(_own_name(path), path)
        return source

    @property
    def digest(self) -> str:
        texts = {name: text for name, (_, text) in self.modules.items()}
        return fingerprint([texts, list(self.inputs.values())])[:12]

    def changed_script(self) -> Path | None:
        """Return a script that is no longer the one fingerprinted. Other programs read those from the disk."""
        scripts = (path for path in self.inputs if path.suffix.lower() in SCRIPTS)
        return next((path for path in scripts if not path.is_file() or _digest(path) != self.inputs[path]), None)

    def load(self) -> ModuleType:
        if self._package not in sys.modules:
            sys.modules[self._package] = ModuleType(self._package)
            sys.modules[self._package].__path__ = []
            sys.meta_path.insert(0, self)
        return importlib.import_module(f"{self._package}.{_own_name(self.path)}")

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        package, _dot, own = name.partition(".")
        if own not in self.modules or package != self._package:
            return None
        return ModuleSpec(name, self, is_package=self.modules[own][0].name == "__init__.py")  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path, text = self.modules[module.__name__.partition(".")[2]]
        # Tracebacks then show the lines that ran, even on a worker that cannot see the file.
        linecache.cache[str(path)] = (len(text), None, text.splitlines(keepends=True), str(path))
        vars(module).update(__file__=str(path), __builtins__=vars(builtins) | {"__import__": self._import})
        exec(compile(text, str(path), "exec"), vars(module))

    @property
    def _package(self) -> str:
        return PACKAGE + fingerprint([str(self.path), self.digest])

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if level or top not in self.modules or top == _own_name(self.path):
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self._package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]

    def _add(self, name: str, path: Path) -> None:
        text = decode_source(path.read_bytes()) if path.exists() or path == self.path else ""
        self.modules[name] = path, text
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        for node in ast.walk(ast.parse(text, str(path))):
            for imported in _imported_names(node, package):
                stem = self.path.parent.joinpath(*imported.split("."))
                own = stem / "__init__.py" if (stem / "__init__.py").is_file() else stem.with_suffix(".py")
                if imported not in self.modules and own.is_file():
                    self._add(imported, own)
                    self._add_folders(imported)
            if isinstance(node, ast.Constant) and str(node.value).lower().endswith(SCRIPTS + TABLES):
                with suppress(OSError, ValueError):
                    self.inputs[path.parent / str(node.value)] = _digest(path.parent / str(node.value))

    def _add_folders(self, name: str) -> None:
        """A folder with no __init__.py is a package too."""
        while (name := name.rpartition(".")[0]) and name not in self.modules:
            self._add(name, self.path.parent.joinpath(*name.split("."), "__init__.py"))


def _own_name(path: Path) -> str:
    return path.stem.replace(".", "_")


def _imported_names(node: ast.AST, package: str) -> Iterator[str]:
    """Yield every module that an import may mean, packages before their modules."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return
    base = []
    if isinstance(node, ast.ImportFrom):
        base = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
        base += (node.module or "").split(".")
    for alias in node.names:
        parts = [part for part in (*base, *alias.name.split(".")) if part]
        yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
