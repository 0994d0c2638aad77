"""A piece of a user's Python that a spec names, and calls to it."""

from __future__ import annotations

import dataclasses
import inspect
import linecache
import re
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from numpy.random import Generator

from simstudy.errors import InputError, suggest
from simstudy.fields import Field
from simstudy.plugins.captured import Captured
from simstudy.plugins.paths import is_installed
from simstudy.plugins.reads import Reads
from simstudy.plugins.seeding import globally_seeded
from simstudy.plugins.source import Source
from simstudy.plugins.watch import watching

_REFERENCE = re.compile(r"(.+\.py)(?:::?(\w+))?", re.IGNORECASE)
_READS: dict[str, Reads] = {}
"""By the key of a holder."""
_LATEST: dict[str, Reads] = {}
"""By the path of a file, of the version that was used last."""


class CodeError(InputError):
    """A user's code raised, or returned something that cannot be used."""


def names_code(field: Field) -> bool:
    return isinstance(field.value, str) and (field.held is not None or bool(_REFERENCE.fullmatch(field.value.strip())))


@dataclass(frozen=True)
class Code:
    name: str
    """Such as `ggum.py` or `tests.py:welch`, with no folder."""
    digest: str
    place: str
    """The file's full path, if there is a file."""
    holder: Source | Captured = dataclasses.field(compare=False, repr=False)
    edition: tuple[str, int] = ("", 0)
    """Differs once the code is loaded anew, so that nothing cached about it is used again."""

    @classmethod
    def read(cls, field: Field) -> Code:
        if not names_code(field):
            field.refuse("a function in a Python file, such as mine.py:function")
        if not field.may_run_code:
            field.fail(
                f"is {field}, and a results folder is not trusted to run code. Give the study's spec with --spec."
            )
        if field.held is not None:
            try:
                held = Captured.of(field.held)
            except Exception as error:
                field.fail(f"is {field}, which cannot be sent to workers: {error}. Put it in a file, and name that.")
            return cls(str(field), held.digest, "", held).refreshed()
        written, attribute = _REFERENCE.fullmatch(field.text()).groups()  # type: ignore[union-attr]
        path = (field.folder / written).resolve()
        try:
            source = Source.read(path)
        except OSError as error:
            field.fail(f"names {path}, which cannot be read: {error.strerror}. The path is relative to the spec.")
        except (SyntaxError, ValueError, RecursionError) as error:
            raise CodeError(_located(error, str(path))) from None
        code = cls(f"{path.name}:{attribute}" if attribute else path.name, source.digest, str(path), source).refreshed()
        with code.blamed():
            defined = [name for name, value in vars(source.load()).items() if callable(value) and name[0] != "_"]
        if attribute and not hasattr(source.load(), attribute):
            field.fail(f"is {field}, but {path.name} has no {attribute}. {suggest(attribute, defined)}")
        return code

    def load(self) -> Any:
        loaded = self.reads.loaded
        if self.name not in loaded:
            with self.blamed():
                found, attribute = self.holder.load(), self.name.partition(":")[2]
            loaded[self.name] = getattr(found, attribute) if attribute and self.place else found
        return loaded[self.name]

    @property
    def reads(self) -> Reads:
        if self.holder.key not in _READS:
            if self.place in _LATEST:
                _LATEST[self.place].forget()  # So that what this version imports is seen to be opened.
            named = self.holder.named if isinstance(self.holder, Source) else []
            _READS[self.holder.key] = Reads(self.holder.imports, named, self.holder.unload)
            if self.place:
                _LATEST[self.place] = _READS[self.holder.key]
        return _READS[self.holder.key]

    def refreshed(self) -> Code:
        """Drop what was loaded from a file that has changed since, as it may between two runs in a notebook."""
        if any(reads.touched() for reads in reads_of([self])):
            self.unload()
        return dataclasses.replace(self, edition=(self.holder.key, self.reads.reloads))

    def unload(self) -> None:
        for reads in reads_of([self]):
            reads.forget()

    def fail(self, problem: str) -> NoReturn:
        raise CodeError(f"{self.name} {problem}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn whatever the user's code raises into an error that shows its line, and note the files that it uses."""
        try:
            with watching(self.reads):
                yield
        except (Exception, SystemExit) as error:
            raise CodeError(_located(error, self.name, self.holder)) from error


def reads_of(codes: Iterable[Code]) -> list[Reads]:
    """Return what these codes have used, and others that share a module with them, where it may be kept."""
    found = list(dict.fromkeys(code.reads for code in codes))
    for reads in found:
        reads.follow_imports()
    modules = {path for reads in found for path in reads.files if path.suffix == ".py"}
    sharing = (reads for reads in _READS.values() if not modules.isdisjoint(reads.files))
    return list(dict.fromkeys([*found, *sharing]))


def digests(codes: Iterable[Code]) -> dict[str, Any]:
    """Return what users' code adds to a fingerprint, which is nothing if there is none."""
    files: dict[str, dict[str, None]] = {}
    for code in codes:
        files.setdefault(code.name, {})[code.digest] = None
    return {"files": {name: " ".join(versions) for name, versions in files.items()}} if files else {}


def _located(error: BaseException, name: str, holder: Source | Captured | None = None) -> str:
    """Spell out an error with the user's own lines, the innermost first."""
    if isinstance(error, SyntaxError) and error.lineno:
        return f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}\n    {(error.text or '').strip()}"
    frames: list[tuple[str, str]] = []
    for frame, number in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if not is_installed(code.co_filename):
            known = holder.texts.get((code.co_name, code.co_firstlineno)) if isinstance(holder, Captured) else None
            path, lines = known or (code.co_filename, linecache.getlines(code.co_filename))
            frames.insert(0, (f"{path}:{number}", "".join(lines[number - 1 : number]).strip()))
    problem = f"{type(error).__name__}: {error}"
    if not frames:
        return f"{name}: {problem}"
    callers = (f"  called from {place}\n    {line}" for place, line in frames[1:6])
    return "\n".join([f"{frames[0][0]}: {problem}\n    {frames[0][1]}", *callers])


@dataclass(frozen=True)
class Call:
    """A function with its settings. It takes its main input first, and asks for anything else by name."""

    code: Code
    settings: tuple[tuple[str, Any], ...] = dataclasses.field(default=(), hash=False)

    @classmethod
    def read(cls, field: Field, offered: Collection[str], others: Collection[str] = (), key: str = "function") -> Call:
        """Read `file.py:name`, or a mapping with that under `key`, and its settings. `others` are the caller's."""
        named = field.get(key) if isinstance(field.value, dict) else field
        bare = cls(Code.read(named))
        arguments = bare.arguments(named)
        if not arguments:
            named.fail(f"is {named}, which takes no argument. It must take its input first.")
        settable = [argument for argument in arguments[1:] if argument.name not in offered]
        given = field.mapping([key, *others, *(each.name for each in settable)]) if named is not field else {}
        for argument in settable:
            if argument.name not in given and argument.default is argument.empty:
                asking = f", or ask for one of {', '.join(offered)}" if offered else ""
                example = f"{{{key}: {named}, {argument.name}: 1}}"
                named.fail(f"is {named}, which needs {argument.name}. Set it, as in {example}{asking}.")
        settings = {each.name: python_value(given[each.name]) for each in settable if each.name in given}
        return cls(bare.code, tuple(sorted(settings.items())))

    def arguments(self, origin: Field) -> list[inspect.Parameter]:
        if not callable(self.code.load()):
            origin.fail(f"is {origin}, which is not a function. Name one, as in {self.code.name}:function.")
        return self._arguments

    @cached_property
    def _arguments(self) -> list[inspect.Parameter]:
        with self.code.blamed():
            every = inspect.signature(self.code.load()).parameters.values()
        return [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]

    def __getstate__(self) -> dict[str, Any]:
        return {"code": self.code, "settings": self.settings}

    def __call__(self, first: Any, offered: Mapping[str, Callable[[], Any]], rng: Generator | None = None) -> Any:
        """What is `offered` is worked out only if the function asks for it. `rng` is offered too."""
        offered = {**offered, "rng": lambda: rng} if rng else offered
        asked = {each.name: offered[each.name]() for each in self._arguments[1:] if each.name in offered}
        function = self.code.load()
        with globally_seeded(rng) if rng else nullcontext(), self.code.blamed():
            return function(first, **asked, **deepcopy(dict(self.settings)))

    def asks_for(self, name: str) -> bool:
        return any(each.name == name for each in self._arguments[1:])

    def every_setting(self) -> dict[str, Any]:
        defaults = {
            each.name: each.default for each in self._arguments[1:] if isinstance(each.default, int | float | str)
        }
        return defaults | dict(self.settings)

    def changed_settings(self) -> dict[str, Any]:
        """A default that is written out changes no random stream."""
        defaults = {each.name: each.default for each in self._arguments if isinstance(each.default, int | float | str)}
        return {name: value for name, value in self.settings if value != defaults.get(name)}

    def content(self) -> dict[str, Any]:
        settings = self.changed_settings()
        return {"function": self.code.name} | ({"settings": settings} if settings else {})


def python_value(field: Field) -> Any:
    if isinstance(field.value, dict):
        return {key: python_value(entry) for key, entry in field.value.items()}
    if isinstance(field.value, list):
        return [python_value(entry) for entry in field.value]
    return {"true": True, "false": False}.get(field.value.lower(), field.plain())
