"""One run of a study in a folder: find what is due, run it, and look again."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from rich.console import Console

from simstudy.errors import InputError, RunStopped
from simstudy.runs.batches.backlog import Backlog
from simstudy.runs.batches.batch import edited_message
from simstudy.runs.batches.driver import Driver
from simstudy.runs.batches.progress import progress_bar
from simstudy.runs.due import Shard, Survey, survey
from simstudy.runs.keep_old import keep_old
from simstudy.runs.revisions import Inspector
from simstudy.runs.store.files import OnDamage, set_aside, sweep
from simstudy.runs.store.history import History
from simstudy.runs.store.manifest import Kept, Manifest, records_folder
from simstudy.runs.store.outputs import Outputs, state_of
from simstudy.runs.workload import Workload, find_workload
from simstudy.spec.study import Study

MOST_FRUITLESS_ROUNDS = 3


class Stages(Protocol):
    """What decides, from the records so far, which fits a study needs next."""

    purpose: str
    """Completes "So many more fits for ..."."""

    def begin(self, match: Callable[[Study], Workload]) -> Workload:
        """Start afresh, and write nothing. `match` finds what the folder holds of a study's cells."""

    def advance(self, workload: Workload, changed: set[str], on_damage: OnDamage) -> Workload:
        """Return the study as far as its records decide it. This run has added only to the conditions `changed`."""

    def conditions_of(self, shard: Shard, workload: Workload) -> set[str]:
        """Return a shard's conditions. A stage depends on all the records before it, so shards share none."""


class Run:
    """A study without `stages` has one: the replications that its spec gives."""

    def __init__(
        self,
        study: Study,
        spec_file: str,
        folder: Path,
        stages: Stages | None,
        shard: Shard | None,
        retry: bool,
        console: Console,
    ) -> None:
        self._study, self._spec_file, self._folder = study, spec_file, folder
        self._stages, self._shard, self._retry, self._console = stages, shard, retry, console
        self._kept: dict[str, Kept] = {}
        self._begin()
        self.finished = False
        """Whether the whole study is, other shards' shares included."""

    def _match(self, study: Study) -> Workload:
        return find_workload(study, self._folder, self._spec_file, self._retry, self._kept)

    def _begin(self) -> None:
        self._workload = self._stages.begin(self._match) if self._stages else self._match(self._study)

    @property
    def manifest(self) -> Manifest:
        return self._workload.manifest

    @property
    def _conditions(self) -> set[str]:
        """Those in which this run may make records."""
        if self._stages and self._shard:
            return self._stages.conditions_of(self._shard, self._workload)
        return set(self._workload.series)

    def keep_old(self, driver: Driver) -> None:
        workload = self._workload
        if self._study.question and (earlier := self.manifest.earlier):
            workload = self._match(self._study.at_levels([cell.levels for cell in earlier.cells]))
        if kept := keep_old(workload, driver, self._study.execution.time_limit, self._console):
            self._kept = kept
            self._begin()

    def complete(self, driver: Driver, outdate: Callable[[], None]) -> None:
        """`outdate` is called when the folder's summary and report are about to be out of date."""
        started, sampled = time.perf_counter(), driver.done
        self._prepare_folder()
        found, retries = self._survey(self._conditions, self._retry), self._retry
        if found.done and not found.any_result:
            # Nothing has ever worked here, so the cause has to be mended before any record means something.
            found, retries = self._survey(set(), retry=True), True
        self._announce(found)
        if not self.finished or Outputs(self._folder).state != state_of(self._folder, self.manifest):
            outdate()
        fruitless = 0
        while found.due:
            with progress_bar(self._console, found.due) as progress:
                driver.work_through(Backlog(found.jobs, self._study.execution.time_limit, found.any_result), progress)
            changed = {job.folder.name for job in found.jobs if job.due.any()}
            if retries and self._stages:
                # The stages so far were decided by records that have just been replaced.
                self._begin()
                changed, retries = self._conditions, False
            earlier, found = found, self._survey(changed)
            if found.done <= earlier.done:
                fruitless += 1
            if found.due and fruitless >= MOST_FRUITLESS_ROUNDS:
                raise RunStopped(f"the workers' records do not arrive in {self._folder}. Check its disk.")
            if found.due and self._stages:
                self._console.print(f"{found.due:,} more fits for {self._stages.purpose}.")
                self._prepare_folder()
        if count := driver.done - sampled:
            self._console.print(f"Ran {count:,} fits on {driver.where} in {time.perf_counter() - started:.1f} s.")
            self._review_records()
        if self.finished:
            self._reclaim_manifest()

    def _review_records(self) -> None:
        """Note the versions that made them, and make sure that they all read the files as those are now."""
        history = History(self._folder)
        self._workload = replace(
            self._workload, manifest=replace(self.manifest, environment=history.environment(self.manifest))
        )
        inspector = Inspector(history, self._study.execution.folder, self._workload.series)
        for data, series in self._workload.series.items():
            if edited := [path for key in series for path in inspector.changed_files(key, data)]:
                self._begin()
                self._prepare_folder()
                raise RunStopped(edited_message(edited[0]))

    def _prepare_folder(self) -> None:
        folder = self._folder
        try:
            # Made here, since over NFS a folder that a worker makes can stay unseen for a minute.
            for data in self._conditions:
                records_folder(folder, data).mkdir(parents=True, exist_ok=True)
            self.manifest.write(folder)
        except OSError as error:
            raise InputError(f"{folder} cannot be written: {error.strerror}. Choose another folder.") from None
        for data in self._conditions:
            sweep(records_folder(folder, data))

    def _reclaim_manifest(self) -> None:
        """Another spec may have run here meanwhile. The manifest must describe the summary that comes next."""
        series = Manifest.read(self._folder).series | self.manifest.series
        self._workload = replace(self._workload, manifest=replace(self.manifest, series=series, earlier=None))
        self.manifest.write(self._folder)

    def _announce(self, found: Survey) -> None:
        if self._workload.changes and not self.finished:
            changes = ", ".join(self._workload.changes)
            self._console.print(f"Changed since the last run: {changes}. The old records are kept apart.")
            if all(change.startswith(("the numerical code", "the code of")) for change in self._workload.changes):
                self._console.print("With --keep-old, a run goes on with them if a sample comes out the same.")
        name = self._study.name + (f", shard {self._shard.number} of {self._shard.of}" if self._shard else "")
        self._console.print(
            f"{name}: {len(self.manifest.cells):,} cells, {found.due:,} fits to run, {found.done:,} done."
        )

    def _survey(self, touched: set[str], retry: bool = False) -> Survey:
        """Return this run's share of what is due. `touched` are the conditions whose stage may have changed."""
        if self._stages:
            self._workload = self._stages.advance(self._workload, touched, self._set_aside)
        found = survey(self._workload, self._set_aside, retry)
        self.finished = not found.due and self.manifest.is_settled
        if self._shard and not self._stages:
            return found._replace(jobs=self._shard.replications(found.jobs))
        conditions = self._conditions
        jobs = [replace(job, due=job.due & (job.folder.name in conditions)) for job in found.jobs]
        return found._replace(jobs=jobs)

    def _set_aside(self, path: Path) -> None:
        self._console.print(f"{path} is damaged. It is kept as {set_aside(path).name}, and its fits are due again.")
