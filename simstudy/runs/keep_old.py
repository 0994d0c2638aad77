"""Go on with records that other code made, where a sample of them comes out the same under this code."""

import datetime
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

from simstudy.estimate.result import Status
from simstudy.plugins.plain_study import PlainCondition
from simstudy.runs.batches.backlog import Backlog, Job
from simstudy.runs.batches.driver import Driver
from simstudy.runs.batches.progress import progress_bar
from simstudy.runs.replicate.replication import Series
from simstudy.runs.revisions import Inspector, same_results
from simstudy.runs.store.files import skip_damaged
from simstudy.runs.store.history import History
from simstudy.runs.store.manifest import FILE, Kept, Manifest, StoredCell, records_folder
from simstudy.runs.store.records import FAULTS, SCALARS, TABLES, Records, read_records
from simstudy.runs.workload import Workload
from simstudy.streams import fingerprint

SAMPLED = 3
SAMPLED_WITHOUT_MODEL = 20
"""Their results may be a mere yes or no, and their data cannot be compared by a hash."""


@dataclass(frozen=True, eq=False)
class _Candidate:
    label: str
    series: Series
    """As this code would run it."""
    kept: Kept


def keep_old(workload: Workload, driver: Driver, time_limit: float | None, console: Console) -> dict[str, Kept]:
    """Fit a few stored replications of each series again, and return the series that may be kept.

    One difference condemns a fit in every cell, since the others' samples may agree by luck.
    """
    candidates = list(_candidates(workload))
    if not candidates:
        console.print("No old results differ from this study in their code alone, so there are none to keep.")
        return {}
    differing: dict[str, str] = {}
    with tempfile.TemporaryDirectory(prefix=".trial-", dir=workload.folder, ignore_cleanup_errors=True) as scratch:
        jobs = [_job(Path(scratch, str(place)), each) for place, each in enumerate(candidates)]
        count = sum(len(each.kept.compared) for each in candidates)
        with progress_bar(console, count) as progress:
            driver.work_through(Backlog(jobs, time_limit, any_result=True), progress)
        for job, each in zip(jobs, candidates, strict=True):
            if difference := _difference(each, records_folder(workload.folder, each.kept.data), job.folder):
                differing.setdefault(each.label, difference)
    for label in dict.fromkeys(each.label for each in candidates):
        if label in differing:
            console.print(f"The old results of {label} cannot be kept: {differing[label]}.")
        else:
            count = sum(len(each.kept.compared) for each in candidates if each.label == label)
            console.print(f"Kept the old results of {label}: {count:,} sampled fits came out the same.")
    return {each.series.identity: each.kept for each in candidates if each.label not in differing}


def _candidates(workload: Workload) -> Iterator[_Candidate]:
    if not (workload.folder / FILE).exists():
        return
    last, manifest, history = Manifest.read(workload.folder), workload.manifest, History(workload.folder)
    olds = [(old, {fingerprint(cell.levels): cell for cell in old.cells}) for old in filter(None, (last.earlier, last))]
    folders = [cell.data for old, _ in olds for cell in old.cells]
    inspector = Inspector(history, workload.folder / manifest.spec_folder, folders)
    for cell in manifest.cells:
        found = []
        for old, cells in olds:
            if before := cells.get(fingerprint(cell.levels)):
                found.append(list(_in_cell(workload, cell, old, before, history, inspector)))
        yield from max(found, key=len, default=[])


def _in_cell(
    workload: Workload, cell: StoredCell, old: Manifest, before: StoredCell, history: History, inspector: Inspector
) -> Iterator[_Candidate]:
    keys = {fit.label: fit.series for fit in before.fits}
    for fit in cell.fits:
        series, key = workload.series[cell.data][fit.series], keys.get(fit.label)
        if not key or history.done(before, key) <= history.done(cell, fit.series):
            continue
        then, now = old.series[key], series.content()
        same_settings = _settings(before.condition, then) == _settings(cell.condition, now)
        # A sample cannot vouch for a file, which may have changed for other replications alone.
        if not same_settings or not series.is_served_by(then["needs"]) or inspector.changed_files(key, before.data):
            continue
        if numbers := _sample(records_folder(workload.folder, before.data), key, before.replications, series):
            series = series.needing(then["needs"]).afresh()
            today = datetime.date.today().isoformat()
            yield _Candidate(
                fit.label, series, Kept(key, before.data, series.condition.key, now["code"], numbers, today)
            )


def _settings(condition: dict[str, Any], series: dict[str, Any]) -> str:
    return fingerprint(
        [condition | {"files": None}, series["fit"] | {"files": None}, series["linking"], series.get("rivals")]
    )


def _sample(folder: Path, key: str, replications: int, series: Series) -> list[int]:
    """Spread it over the stored replications, and add the hardest fits, where two versions are likeliest to part."""
    scalars = read_records(folder, [key], replications, ["iterations"], skip_damaged)[key].scalars
    sound = ~np.isin(scalars["status"], FAULTS)
    numbers, status, iterations = (scalars[name][sound] for name in ("replication", "status", "iterations"))
    if not len(numbers):
        return []
    count = SAMPLED_WITHOUT_MODEL if isinstance(series.condition, PlainCondition) else SAMPLED
    spread = numbers[np.linspace(0, len(numbers) - 1, count).astype(int)]
    return sorted(map(int, {*spread, numbers[iterations.argmax()], *numbers[status != Status.CONVERGED][:1]}))


def _job(folder: Path, candidate: _Candidate) -> Job:
    folder.mkdir()
    numbers = np.arange(1, candidate.kept.compared[-1] + 1)
    return Job(folder, [candidate.series], np.isin(numbers, candidate.kept.compared)[:, None])


def _difference(candidate: _Candidate, old_folder: Path, new_folder: Path) -> str | None:
    def records(folder: Path, key: str) -> Records:
        return read_records(folder, [key], candidate.kept.compared[-1], [*SCALARS, *TABLES], skip_damaged)[key]

    olds, news = records(old_folder, candidate.kept.series), records(new_folder, candidate.series.key)
    for number in candidate.kept.compared:
        old, new = olds.only(number), news.only(number)
        if not len(new) or new.scalars["status"][0] in FAULTS:
            return f"replication {number} fails when it is fitted again"
        hashed = not isinstance(candidate.series.condition, PlainCondition)
        if hashed and old.scalars["data_hash"][0] != new.scalars["data_hash"][0]:
            return f"replication {number} has other data"
        if not same_results(old, new):
            return f"replication {number} has other estimates"
    return None
