"""One run of a study in a folder: find what is due, run it, and look again."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from simstudy.aggregate.summary import Summariser
from simstudy.errors import InputError
from simstudy.runs.execute.backlog import Backlog
from simstudy.runs.execute.batch import edited_message
from simstudy.runs.execute.driver import Driver
from simstudy.runs.execute.jobs import Shard, Survey, survey
from simstudy.runs.execute.keeping import keep_old
from simstudy.runs.execute.precision import check_precision, current_stage
from simstudy.runs.execute.progress import progress_bar
from simstudy.runs.execute.revisions import Inspector
from simstudy.runs.execute.stopped import RunStopped
from simstudy.runs.execute.workload import find_workload
from simstudy.runs.store.files import set_aside, sweep
from simstudy.runs.store.history import History
from simstudy.runs.store.manifest import Kept, Manifest, records_folder
from simstudy.runs.store.outputs import Outputs, state_of
from simstudy.spec.study import Study

MOST_FRUITLESS_ROUNDS = 3


class Run:
    def __init__(
        self, study: Study, spec_file: str, folder: Path, shard: Shard | None, retry: bool, console: Console
    ) -> None:
        self._study, self._spec_file, self._folder = study, spec_file, folder
        self._shard, self._retry, self._console = shard, retry, console
        self._precision = study.execution.precision
        self._match_folder()
        if self._precision:
            check_precision(self._precision, self.manifest)
        self.finished = False
        """Whether the whole study is, other shards' shares included."""

    def _match_folder(self, keep: dict[str, Kept] | None = None) -> None:
        self._workload = find_workload(self._study, self._folder, self._spec_file, self._retry, keep)
        self._first_stages = self.manifest.cells
        # A cell's next stage depends on all its records, so under a target it belongs to one shard.
        shard = self._shard if self._precision else None
        self._conditions = shard.conditions(self._workload) if shard else set(self._workload.series)

    @property
    def manifest(self) -> Manifest:
        return self._workload.manifest

    def keep_old(self, driver: Driver) -> None:
        if kept := keep_old(self._workload, driver, self._study.execution.time_limit, self._console):
            self._match_folder(kept)

    def complete(self, driver: Driver, outdate: Callable[[], None]) -> None:
        """`outdate` is called when the folder's summary and report are about to be out of date."""
        started, sampled = time.perf_counter(), driver.done
        self._prepare_folder()
        found = self._survey(self._conditions, self._retry)
        if found.done and not found.any_result:
            # Nothing has ever worked here, so the cause has to be mended before any record means something.
            found = self._survey(set(), retry=True)
        self._announce(found)
        if not self.finished or Outputs(self._folder).state != state_of(self._folder, self.manifest):
            outdate()
        fruitless = 0
        while found.due:
            with progress_bar(self._console, found.due) as progress:
                driver.work_through(Backlog(found.jobs, self._study.execution.time_limit, found.any_result), progress)
            earlier, found = found, self._survey({job.folder.name for job in found.jobs if job.due.any()})
            fruitless += found.done <= earlier.done
            if found.due and fruitless >= MOST_FRUITLESS_ROUNDS:
                raise RunStopped(f"the workers' records do not arrive in {self._folder}. Check its disk.")
            if found.due and self._precision:
                self._console.print(f"{found.due:,} more fits for the target precision.")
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
            for path in (path for key in series for path in inspector.changed_files(key, data)):
                self._match_folder()
                self._prepare_folder()
                raise RunStopped(edited_message(path))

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
            f"{name}: {len(self._study.cells):,} cells, {found.due:,} fits to run, {found.done:,} done."
        )

    def _survey(self, touched: set[str], retry: bool = False) -> Survey:
        """Return this run's share of what is due. `touched` are the conditions whose stage may have changed."""
        self._restage(touched)
        found = survey(self._workload, self._set_aside, retry)
        self.finished = not found.due and self.manifest.is_settled
        if self._shard and not self._precision:
            return found._replace(jobs=self._shard.replications(found.jobs))
        jobs = [replace(job, due=job.due & (job.folder.name in self._conditions)) for job in found.jobs]
        return found._replace(jobs=jobs)

    def _restage(self, conditions: set[str]) -> None:
        if not self._precision:
            return
        folder = self._folder
        tables = Summariser(self.manifest).tables
        for cell in self._first_stages:
            if cell.data in conditions:
                stage = current_stage(folder, self.manifest, cell, self._precision, tables, self._set_aside)
                self.manifest.write_stage(folder, stage)
        self._workload = replace(self._workload, manifest=self.manifest.with_stages(folder))

    def _set_aside(self, path: Path) -> None:
        self._console.print(f"{path} is damaged. It is kept as {set_aside(path).name}, and its fits are due again.")
