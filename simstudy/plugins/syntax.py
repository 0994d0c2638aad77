"""What Python source says, apart from its comments, docstrings and layout."""

import ast
import hashlib
from collections.abc import Iterator
from typing import Any


def syntax_digest(tree: ast.AST) -> str:
    """Identify what a module does. Unlike `ast.dump`, it is the same under every version of Python."""
    return hashlib.sha256(ascii(_outline(tree)).encode()).hexdigest()


def imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    """Yield every module that the imports in a module of `package` may mean, packages before their modules."""
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        base = []
        if isinstance(node, ast.ImportFrom):
            base = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            base += (node.module or "").split(".")
        for alias in node.names:
            parts = [part for part in (*base, *alias.name.split(".")) if part]
            yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


def _outline(node: Any) -> Any:
    if isinstance(node, list):
        return [_outline(entry) for entry in node if not _does_nothing(entry)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        # Some versions of Python put empty pieces into an f-string.
        return "f", [_outline(piece) for piece in node.values if getattr(piece, "value", None) != ""]
    if isinstance(node, ast.AST):
        # Later versions add fields, which are empty in code that earlier ones can run.
        fields = ((name, _outline(value)) for name, value in sorted(ast.iter_fields(node)))
        return type(node).__name__, [(name, value) for name, value in fields if value not in (None, [])]
    return node


def _does_nothing(node: Any) -> bool:
    """Such as a docstring, or the `pass` that stands in for one."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
