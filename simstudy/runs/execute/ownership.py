"""A results folder belongs to one study, which may be edited, extended or renamed."""

from pathlib import Path

from simstudy.errors import InputError
from simstudy.runs.store.history import History
from simstudy.runs.store.manifest import FILE, Manifest


def last_manifest(folder: Path) -> Manifest | None:
    if (folder / FILE).exists():
        return Manifest.read(folder)
    if folder.is_file() or ((folder / "summary.csv").exists() and not (folder / "records").is_dir()):
        raise InputError(f"{folder} holds something other than a run's results. Choose another folder.")
    return None


def refuse_another_study(last: Manifest, current: Manifest, history: History) -> None:
    """A study is known by its name, and among namesakes by its file. One that loses no cell or fit is welcome."""
    folder = history.folder
    if _fits(last) <= _fits(current):
        return
    theirs, ours = ((folder / each.spec_folder / each.spec_file).resolve() for each in (last, current))
    if theirs == ours and ours.is_file():
        return
    if last.name != current.name:
        way_out = f"If it is the same study, give it name: {last.name}."
        whose = f"the study {last.name}, not of {current.name}"
    elif theirs.is_file() and ours.is_file() and not _share_a_design(last, current):
        way_out = "If this spec replaces that one, move that one away."
        whose = f"another study called {last.name}, from {theirs}"
    else:
        return
    if last.earlier or history.count(last):
        raise InputError(f"{folder} holds the results of {whose}. Choose another folder with --out. {way_out}")


def _fits(manifest: Manifest) -> set[tuple[str, str]]:
    return {(cell.data, fit.label) for cell in manifest.cells for fit in cell.fits}


def _share_a_design(first: Manifest, second: Manifest) -> bool:
    """Whether they have a cell with the same model at the same levels."""
    ours, theirs = (
        {(str(cell.condition.get("model")), frozenset(cell.levels.items())) for cell in manifest.cells}
        for manifest in (first, second)
    )
    return bool(ours & theirs)
