"""The version of the code that decides a record."""

import ast
import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from simstudy.plugins.syntax import imported_names, syntax_digest
from simstudy.streams import fingerprint

PACKAGE = Path(__file__).parents[2]
DECIDING = ("simstudy.spec.planner", "simstudy.runs.replicate.replication")
"""One makes conditions and fits of a spec, and the other makes records of those. All that they import counts too."""
CALLED_BY_USERS = ("simstudy.plugins.outside", "simstudy.api.fitting", "simstudy.api.generating")
"""These count as well for a fit that runs a user's function."""
SHOWING = ("simstudy.report", "simstudy.api.reports", "simstudy.api.saving", "simstudy.api.fit_summary")
"""These only show or save the fit that a user's function asks for."""
DIGITS = 12


@cache
def code_version(*also: str) -> str:
    """Identify the code that decides a record, and the modules named in `also`, whatever their comments say.

    Parsing it takes half a second, so the answer is kept on disk under a hash of the package's bytes.
    """
    everything = hashlib.sha256(" ".join(also).encode())
    for path in sorted(PACKAGE.rglob("*.py")):
        everything.update(path.name.encode() + path.read_bytes())
    remembered = user_cache_path("simstudy") / "versions" / everything.hexdigest()[:32]
    with suppress(OSError):
        if len(version := remembered.read_text("ascii", "ignore")) == DIGITS:
            return version
    version = fingerprint(module_digests(*DECIDING, *also))[:DIGITS]
    with suppress(OSError):
        remembered.parent.mkdir(parents=True, exist_ok=True)
        remembered.write_text(version, "ascii")
    return version


def module_digests(*modules: str) -> dict[str, str]:
    """Return the digests of these modules and of all in the package that they import, inside functions too."""
    digests: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        stem = PACKAGE.joinpath(*name.split(".")[1:])
        path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        if name.startswith("simstudy.") and not name.startswith(SHOWING) and name not in digests and _exists(path):
            tree = ast.parse(path.read_bytes())
            digests[name] = syntax_digest(tree)
            package = name if stem.is_dir() else name.rpartition(".")[0]
            imported = list(imported_names(tree, package))
            waiting += imported
            if "simstudy.registry.discover" in imported:
                waiting += [f"{package}.{file.stem}" for file in path.parent.glob("[!_]*.py")]
    return digests


def _exists(path: Path) -> bool:
    """Windows and macOS would take an imported class `Mixed` for the file mixed.py."""
    return path.is_file() and path.name in (entry.name for entry in path.parent.iterdir())
