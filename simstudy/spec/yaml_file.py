"""YAML as fields with line numbers. Scalars stay text, since YAML 1.1 reads `no` and `1e-5` wrongly."""

from itertools import compress, pairwise
from pathlib import Path
from typing import Any

import yaml

from simstudy.errors import InputError
from simstudy.fields import DEEPEST, Field, join
from simstudy.files.text import read_text

MOST_BYTES = 1_000_000
MOST_VALUES = 100_000
_LOADER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_yaml(path: Path) -> Field:
    return parse_yaml(read_text(path, MOST_BYTES), str(path), path.parent)


def parse_yaml(text: str, source: str, folder: Path = Path(), path: str = "") -> Field:
    """Parse `text`. With no `source`, as for a command's argument, errors give no place."""
    text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{MINUS SIGN}", "-").expandtabs(2)
    walk = _Walk(source, folder)
    try:
        walk.check_depth(text)
        root = yaml.compose(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        opened = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise InputError(
            f"{walk.place(error.problem_mark) or text}: this is not valid YAML: {error.problem}{opened}. "
            "Check the indentation, colons and brackets."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"{source or text}: this is not valid YAML: {str(error).splitlines()[0]}.") from None
    if root is None:
        raise InputError(f"{source or path} is empty.")
    return walk.field(root, path, root.start_mark, 0)


def _check_decimal_commas(node: yaml.Node, field: Field) -> None:
    """In [0,8, 1,5] some commas have a space after them, and the others may be decimal ones."""
    if not all(isinstance(entry, yaml.ScalarNode) and entry.value.lstrip("+-").isdecimal() for entry in node.value):
        return
    neighbours = [(left, right) for left, right in pairwise(node.value) if left.end_mark.line == right.start_mark.line]
    tight = [right.start_mark.column - left.end_mark.column == 1 for left, right in neighbours]
    if all(tight) or any(map(all, pairwise(tight))):
        return
    for left, right in compress(neighbours, tight):
        if right.value.isdecimal() and len(right.value) <= 3:
            field.fail(
                f"has {left.value},{right.value}, which may be one number or two. Write a decimal point and no comma "
                "between thousands, or put a space after every comma."
            )


class _Walk:
    def __init__(self, source: str, folder: Path) -> None:
        self.source, self.folder = source, folder
        self.values = 0

    def place(self, mark: Any) -> str:
        return f"{self.source}:{mark.line + 1}" if self.source and mark else self.source

    def check_depth(self, text: str) -> None:
        """Composing is recursive, so look at the flat events first."""
        depth = 0
        for number, event in enumerate(yaml.parse(text, _LOADER)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            self._check_size(event.start_mark, depth, number // 3)

    def field(self, node: yaml.Node, path: str, mark: Any, depth: int) -> Field:
        self.values += 1
        self._check_size(mark, depth, self.values)
        here = Field("", path, self.place(mark), self.folder)
        if isinstance(node, yaml.SequenceNode):
            _check_decimal_commas(node, here)
            return here.holding([self.field(entry, path, entry.start_mark, depth + 1) for entry in node.value])
        if not isinstance(node, yaml.MappingNode):
            return here.holding(node.value)
        merged: dict[str, Field] = {}
        entries: dict[str, Field] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                here.fail("has a list or a mapping as a key. Use a name.")
            if key.value == "<<":
                for other in self.field(value, path, key.start_mark, depth + 1).entries():
                    merged = other.named() | merged
                continue
            entry = self.field(value, join(path, key.value), key.start_mark, depth + 1)
            if key.value in entries:
                entry.fail("is given twice. Remove one.")
            entries[key.value] = entry
        return here.holding(merged | entries)

    def _check_size(self, mark: Any, depth: int, values: int) -> None:
        if depth > DEEPEST or values > MOST_VALUES:
            raise InputError(
                f"{self.place(mark)}: a spec may hold {MOST_VALUES:,} values, nested {DEEPEST} deep. "
                "Put long lists in a table: {file: items.csv}."
            )
