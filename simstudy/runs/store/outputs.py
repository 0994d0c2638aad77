"""The summary, tables, figures and page in a results folder, and which records they show."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from simstudy.runs.store.atomic import changing, replacing
from simstudy.runs.store.files import checksum, record_files
from simstudy.runs.store.manifest import Manifest, records_folder
from simstudy.streams import fingerprint

LEDGER = ".outputs.json"
SUMMARY = "summary.csv"
SOLUTION = "solution.csv"
ASIDE = "superseded"
_UNLISTED = ("report.html", "anova.*", "check.*", "tables/*.*", "figures/*.*")
_SUFFIXES = (".html", ".csv", ".md", ".tex", ".pdf", ".svg", ".png")


def state_of(folder: Path, manifest: Manifest) -> str:
    """Identify a study and the records that it has so far."""
    names = [list(record_files(records_folder(folder, cell.data))) for cell in manifest.cells]
    return fingerprint([_study(manifest), [cell.replications for cell in manifest.cells], names])


def is_same_study(first: Manifest, second: Manifest) -> bool:
    return _study(first) == _study(second)


def _study(manifest: Manifest) -> str:
    """Leave out where the study ran, and how far it has got."""
    cells = [replace(cell, replications=0, target="") for cell in manifest.cells]
    elsewhere: dict[str, Any] = {"environment": {}, "series": {}, "spec_folder": "", "spec_file": "", "kept": {}}
    return json.dumps(replace(manifest, cells=cells, earlier=None, **elsewhere).stored())


class Outputs:
    """A ledger holds the checksum of each file that simstudy wrote, so that a user's own are never deleted."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            ledger = json.loads((folder / LEDGER).read_bytes())
            self.state: str = ledger["state"]
            self._files: dict[str, str] = dict(ledger["files"])
        except (OSError, ValueError, KeyError, TypeError):
            # With no ledger, a report's files are known only by their names. They are moved but never deleted.
            found = (path for name in _UNLISTED for path in folder.glob(name) if path.suffix in _SUFFIXES)
            self.state = ""
            self._files = {self._name(path): "" for path in found} if (folder / "report.html").exists() else {}

    def add(self, paths: Iterable[Path]) -> None:
        written = [path for path in paths if path.name != SUMMARY or path.parent != self._folder]
        self._files |= {self._name(path): checksum(path.read_bytes()) for path in written}
        self._save()

    def retire(self, state: str) -> bool:
        """Move a report that does not show `state` into the folder `superseded`, and return whether there was one."""
        if state == self.state:
            return False
        names = [name for name in self._files if not name.startswith(f"{ASIDE}/") and self._holds(name)]
        for name in names:
            with changing(self._folder / name):
                self._set_aside(name)
        # A file that another program holds open has not moved, and is tried again next time.
        self.state = "" if any(name in self._files for name in names) else state
        self._save()
        return bool(names)

    def clear_superseded(self) -> None:
        """Delete the retired files that nobody has edited."""
        for name in [name for name in self._files if name.startswith(f"{ASIDE}/") and self._holds(name)]:
            with suppress(OSError):
                if self._is_unedited(name):
                    (self._folder / name).unlink()
                del self._files[name]
        for name in (f"{ASIDE}/tables", f"{ASIDE}/figures", ASIDE):
            with suppress(OSError):
                (self._folder / name).rmdir()
        self._save()

    def _set_aside(self, name: str) -> None:
        path, first_choice = self._folder / name, self._folder / ASIDE / name
        others = (first_choice.with_stem(f"{path.stem}-{number}") for number in count(2))
        target = next(each for each in others if not each.exists()) if first_choice.exists() else first_choice
        with suppress(FileNotFoundError):  # Another shard may have been quicker.
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
            self._files[self._name(target)] = self._files[name]
        del self._files[name]

    def _holds(self, name: str) -> bool:
        """A ledger that came with someone's folder must not reach outside it."""
        return ".." not in Path(name).parts and not Path(name).anchor and (self._folder / name).is_file()

    def _is_unedited(self, name: str) -> bool:
        return checksum((self._folder / name).read_bytes()) == self._files[name]

    def _name(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()

    def _save(self) -> None:
        with replacing(self._folder / LEDGER) as path:
            path.write_text(json.dumps({"state": self.state, "files": self._files}), encoding="utf-8")
