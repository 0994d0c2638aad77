"""The examples and the papers' studies that come with simstudy."""

from pathlib import Path

from simstudy.errors import InputError, suggest

_PACKAGE = Path(__file__).parents[1]
# A wheel carries them inside the package, and a checkout beside it.
FOLDER = _PACKAGE / "studies" if (_PACKAGE / "studies").is_dir() else _PACKAGE.parent / "studies"


def shipped(suffix: str = ".yaml") -> dict[str, Path]:
    """Return each file by a name such as `examples/recovery`."""
    paths = sorted(FOLDER.rglob(f"*{suffix}"))
    return {path.relative_to(FOLDER).as_posix().removesuffix(suffix): path for path in paths}


def find_file(written: Path, suffix: str = ".yaml") -> Path:
    """Return the user's file if there is one, and otherwise the shipped one of that name.

    The folder may be left out for an example, or where the name alone tells.
    """
    if written.is_file() or written.is_absolute() or (written.exists() and not written.is_dir()):
        return written
    name, files = written.as_posix().lower(), shipped(suffix)
    if written.suffix and "/" not in name:  # A mistyped folder must not run another study in place of the user's.
        return written
    name = name.removeprefix("studies/").removesuffix(suffix)
    exact = [candidate for candidate in files if candidate.lower() in (name, f"examples/{name}")]
    found = exact or [candidate for candidate in files if name in candidate.lower().split("/")]
    if len(found) > 1:
        raise InputError(f"{written} could be any of {', '.join(found)}. Give one of them.")
    if not found and not written.suffix:
        raise InputError(f"{written} is neither a file nor one of `simstudy studies`. {suggest(name, files)}")
    return files[found[0]] if found else written
