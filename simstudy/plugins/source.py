"""A user's file, with the modules beside it that it imports, as they were when the spec was read."""

from __future__ import annotations

import ast
import builtins
import importlib
import linecache
import os
import sys
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from simstudy.plugins.reads import SCRIPTS
from simstudy.plugins.syntax import imported_names, syntax_digest
from simstudy.streams import fingerprint

TABLES = (".csv", ".tsv", ".json", ".yaml", ".npy", ".npz", ".rds", ".parquet")
PACKAGE = "simstudy_user_"


@dataclass(frozen=True, eq=False)
class Source:
    """Each version of the files is a package of its own, so an edit is seen without restarting Python."""

    path: Path
    modules: dict[str, tuple[Path, str]]
    """The path and the text of each, by the name under which it is imported."""
    digests: dict[str, str]
    imports: set[str]
    """The other modules that they import."""
    named: list[Path]
    """The scripts and tables whose names they hold. Compiled code and other programs open those unseen."""

    @classmethod
    def read(cls, path: Path) -> Source:
        source = cls(path, {}, {}, set(), [])
        source._add(_module_name(path), path)
        return source

    @property
    def digest(self) -> str:
        return fingerprint(self.digests)[:12]

    @cached_property
    def key(self) -> str:
        """The package's name. A new comment counts here, so that an error shows the right line."""
        return PACKAGE + fingerprint([str(self.path), [text for _, text in self.modules.values()]])

    def load(self) -> ModuleType:
        if self.key not in sys.modules:
            sys.modules[self.key] = ModuleType(self.key)
            sys.modules[self.key].__path__ = []
            sys.meta_path.insert(0, self)
        return importlib.import_module(f"{self.key}.{_module_name(self.path)}")

    def unload(self) -> None:
        for name in [name for name in sys.modules.copy() if name.startswith(self.key)]:
            del sys.modules[name]

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        package, _dot, module = name.partition(".")
        if module not in self.modules or package != self.key:
            return None
        return ModuleSpec(name, self, is_package=self.modules[module][0].name == "__init__.py")  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path, text = self.modules[module.__name__.partition(".")[2]]
        # Tracebacks then show the lines that ran, even on a worker that cannot see the file.
        linecache.cache[str(path)] = (len(text), None, text.splitlines(keepends=True), str(path))
        vars(module).update(__file__=str(path), __builtins__=vars(builtins) | {"__import__": self._import})
        exec(compile(text, str(path), "exec"), vars(module))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if level or top not in self.modules or top == _module_name(self.path):
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.key}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self.key}.{top}"]

    def _add(self, name: str, path: Path) -> None:
        text = decode_source(path.read_bytes()) if path.exists() or path == self.path else ""
        self.modules[name] = path, text
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        tree = ast.parse(text, str(path))
        self.digests[name] = syntax_digest(tree)
        for imported in imported_names(tree, package):
            stem = self.path.parent.joinpath(*imported.split("."))
            file = stem / "__init__.py" if (stem / "__init__.py").is_file() else stem.with_suffix(".py")
            if imported not in self.modules and file.is_file():
                self._add(imported, file)
                self._add_folders(imported)
            elif imported.partition(".")[0] not in self.modules:
                self.imports.add(imported)
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and str(node.value).lower().endswith(SCRIPTS + TABLES):
                self.named.append(Path(os.path.normpath(path.parent / str(node.value))))

    def _add_folders(self, name: str) -> None:
        """A folder with no __init__.py is a package too."""
        while (name := name.rpartition(".")[0]) and name not in self.modules:
            self._add(name, self.path.parent.joinpath(*name.split("."), "__init__.py"))


def _module_name(path: Path) -> str:
    return path.stem.replace(".", "_")
