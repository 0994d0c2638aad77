"""A function or class given in a script or a notebook, with all of the user's own that it refers to."""

from __future__ import annotations

import dis
import hashlib
import io
import linecache
import pickle
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from simstudy.plugins.paths import is_installed


@dataclass(frozen=True, eq=False)
class Captured:
    pickled: bytes
    digest: str
    texts: dict[tuple[str, int], tuple[str, list[str]]]
    """The file or cell of each piece of code and its lines, by name and first line, since pickling drops them."""
    imports: set[str]
    """The modules that it imports while it runs."""

    @property
    def key(self) -> str:
        return self.digest

    @classmethod
    def of(cls, value: Any) -> Captured:
        described = io.BytesIO()
        describer = _Describer(described)
        describer.dump(value)
        # Workers may be unable to import the user's modules, or may have imported an earlier version.
        modules = [sys.modules[name] for name in describer.modules - cloudpickle.list_registry_pickle_by_value()]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            digest = hashlib.sha256(described.getvalue()).hexdigest()[:12]
            return cls(cloudpickle.dumps(value), digest, describer.texts, describer.imports)
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)

    def load(self) -> Any:
        return _unpickled(self.pickled)

    def unload(self) -> None:
        _unpickled.cache_clear()


_unpickled = lru_cache(maxsize=64)(pickle.loads)


class _Describer(pickle.Pickler):
    """Writes what decides an object's behaviour. A plain pickle has only its name, or its cell and line numbers."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.modules: set[str] = set()
        self.imports: set[str] = set()
        self.texts: dict[tuple[str, int], tuple[str, list[str]]] = {}

    def reducer_override(self, value: Any) -> Any:
        value = vars(value).get("py_func", value) if type(value).__module__.startswith("numba.") else value
        parts: list[Any]
        if isinstance(value, CodeType):
            self.texts[value.co_name, value.co_firstlineno] = value.co_filename, linecache.getlines(value.co_filename)
            steps = [step for step in dis.get_instructions(value) if step.opname not in ("NOP", "EXTENDED_ARG")]
            for module in (step.argval for step in steps if step.opname == "IMPORT_NAME"):
                self.imports |= {module, *(f"{module}.{name}" for name in value.co_names)}
            parts = [[(step.opname, _operand(step, value)) for step in steps], value.co_names, value.co_varnames]
        elif isinstance(value, staticmethod | classmethod | property):
            parts = [value.fget if isinstance(value, property) else value.__func__]
        elif isinstance(value, ModuleType):
            parts = _members(value) if self._is_users(value.__name__) else [value.__name__]
        elif not isinstance(value, FunctionType | type):
            return NotImplemented
        elif not self._is_users(value.__module__):
            return (str, (value.__qualname__,)) if "<" in value.__qualname__ else NotImplemented
        elif isinstance(value, type):
            parts = [value.__bases__, *_members(value)]
        else:
            used = [value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]
        return list, (), None, iter(parts)

    def _is_users(self, name: str | None) -> bool:
        if name not in sys.modules or name == "__main__":
            return True
        path = getattr(sys.modules[name], "__file__", None)
        if path and not is_installed(path):
            self.modules.add(name)
        return name in self.modules


def _operand(step: dis.Instruction, code: CodeType) -> Any:
    """A constant counts by its value, since a docstring is one too and moves the others along."""
    if step.arg is None or step.opcode not in dis.hasconst:
        return step.arg
    constant = code.co_consts[step.arg]
    if isinstance(constant, CodeType):
        return constant
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else repr(constant)


def _members(holder: Any) -> list[Any]:
    machinery = ("__dict__", "__weakref__", "__firstlineno__", "__builtins__", "__spec__", "__loader__", "_abc_impl")
    return [
        pair
        for pair in vars(holder).items()
        if pair[0] not in machinery and not pair[0].startswith(("__datac", "__doc__"))
    ]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
