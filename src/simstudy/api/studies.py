"""Run a study, and open its results."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from simstudy.aggregate.frames import nested_frame, replications_frame, status_frame
from simstudy.aggregate.summary import summarise_folder
from simstudy.errors import InputError
from simstudy.execute.backlog import Backlog
from simstudy.execute.driver import work_through
from simstudy.execute.progress import notifier, progress_bar
from simstudy.execute.workload import find_workload
from simstudy.fields import Field
from simstudy.report.csv_file import write_csv
from simstudy.report.terminal import summary_text
from simstudy.spec.study import Study
from simstudy.store.manifest import Manifest


class Results:
    """A results folder. Each table is read when it is first used."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each cell, fit, parameter and metric, with its Monte Carlo error."""
        return summarise_folder(self.folder, self.manifest)

    @cached_property
    def replications(self) -> pd.DataFrame:
        """A row for each cell, fit and replication."""
        return replications_frame(self.folder, self.manifest)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Every item estimate beside its true value."""
        return nested_frame(self.folder, self.manifest, "estimates")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Every person's score beside the true value, if the spec says `keep_scores: true`."""
        scores = nested_frame(self.folder, self.manifest, "scores")
        if scores.empty:
            raise InputError(f"{self.folder} holds no scores. Run the study with keep_scores: true.")
        return scores

    @cached_property
    def status(self) -> pd.DataFrame:
        """The done, missing and failed fits of each cell."""
        return status_frame(self.folder, self.manifest)

    def __repr__(self) -> str:
        return summary_text(self.summary, self.manifest.factors)


def run(
    spec: str | PathLike[str] | Mapping[str, Any] | Study,
    out: str | PathLike[str] | None = None,
    *,
    workers: int | None = None,
    replications: int | None = None,
    client: Any = None,
    quiet: bool = False,
) -> Results:
    """Run the fits of a study that `out` does not hold yet, and write `summary.csv` there.

    `out` is `results/<name>` by default. `workers` is the number of local Dask workers: by default one for
    each CPU, or none if the study is too small to repay them. `client` is a Dask client to use instead.
    """
    started = time.perf_counter()
    if workers is not None:
        workers = Field.of(workers, "workers").integer(1, 1024)
    study = Study.read(spec).with_replications(replications)
    folder = Path(out) if out is not None else Path("results", study.name)
    console = notifier(quiet)
    workload = find_workload(study, folder.absolute())
    try:
        workload.manifest.write(folder)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Choose another folder.") from None
    if workload.changes and workload.missing:
        console.print(f"Changed since the last run: {', '.join(workload.changes)}. The old records are kept apart.")
    done = workload.total - workload.missing
    console.print(f"{study.name}: {len(study.cells):,} cells, {workload.missing:,} fits to run, {done:,} done.")
    if workload.missing:
        with progress_bar(console, workload.missing) as progress:
            where = work_through(Backlog(workload.jobs), workers, client, progress)
        console.print(f"Ran {workload.missing:,} fits on {where} in {time.perf_counter() - started:.1f} s.")
    results = Results(folder.absolute(), workload.manifest)
    write_csv(results.summary, folder / "summary.csv")
    console.print(f"Wrote {folder / 'summary.csv'}.")
    return results


def load(folder: str | PathLike[str]) -> Results:
    """Open the results of a run, finished or not."""
    return Results(Path(folder).absolute(), Manifest.read(Path(folder)))


def status(folder: str | PathLike[str]) -> pd.DataFrame:
    """Count the done, missing and failed fits of each cell."""
    return load(folder).status
