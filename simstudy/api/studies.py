"""Run a study, and open its results."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from html import escape
from os import PathLike
from pathlib import Path
from textwrap import fill
from typing import Any

import pandas as pd

from simstudy.aggregate.frames import nested_frame, replications_frame, status_frame
from simstudy.aggregate.precision import CAPPED, PrecisionStages
from simstudy.aggregate.summary import summarise_folder
from simstudy.api.notebook import summary_html
from simstudy.api.outputs import outdate, publish
from simstudy.errors import InputError, listing
from simstudy.estimate.adaptive_test import Adaptive
from simstudy.estimate.result import Status
from simstudy.fields import Field
from simstudy.plugins.used import condition_codes
from simstudy.report.solution import answers, solution_frame
from simstudy.report.summary_layout import summary_text
from simstudy.runs.batches.driver import Driver
from simstudy.runs.batches.progress import notifier
from simstudy.runs.clusters.connection import Connect, Connection
from simstudy.runs.clusters.profile import read_profile
from simstudy.runs.due import Shard
from simstudy.runs.run import Run, Stages
from simstudy.runs.store.history import History
from simstudy.runs.store.manifest import SUPERSEDED, Manifest, records_folder
from simstudy.runs.store.outputs import SOLUTION, SUMMARY
from simstudy.runs.store.records import read_records
from simstudy.spec.shipped import find_file
from simstudy.spec.study import Study

Spec = str | PathLike[str] | Mapping[str, Any] | Study
WIDTH = 110


class Results:
    """A results folder, which `run` and `load` return. Each table is read when it is first used."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self.damaged: set[Path] = set()
        """The damaged record files that `status` came across. Their fits count as missing."""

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
        return status_frame(self.folder, self.manifest, self.damaged.add)

    @property
    def solution(self) -> pd.DataFrame:
        """The answers of `solve`: for each cell of the other factors and each fit, a `value` with `low` and `high`."""
        if not self.manifest.solved:
            raise InputError(f"{self.folder} holds no solution. Run a study whose spec has solve.")
        return solution_frame(self.manifest.solved)

    @property
    def caveats(self) -> list[str]:
        """Sentences that say so if these results are unfinished or superseded."""
        return self.manifest.caveats(int(self.status["missing"].sum()))

    def __repr__(self) -> str:
        if self.manifest.solved:
            return "\n".join([*self.caveats, *(fill(line, WIDTH) for line in answers(self.manifest.solved))])
        return "\n".join([*self.caveats, summary_text(self.summary, self.manifest.factors)])

    def _repr_html_(self) -> str:
        caveats = "".join(f"<p><strong>{caveat}</strong></p>" for caveat in self.caveats)
        if self.manifest.solved:
            return caveats + "".join(f"<p>{escape(line)}</p>" for line in answers(self.manifest.solved))
        return caveats + summary_html(self.summary, self.manifest.factors)


def run(
    spec: Spec,
    out: str | PathLike[str] | None = None,
    *,
    workers: int | None = None,
    replications: int | None = None,
    cluster: str | PathLike[str] | Mapping[str, Any] | None = None,
    client: Any = None,
    shard: str | None = None,
    retry_failed: bool = False,
    keep_old: bool = False,
    quiet: bool = False,
) -> Results:
    """Run the fits of a study that `out` does not hold yet, and write `summary.csv` there.

    A study with `solve` also writes `solution.csv`, which the results have as `solution`.

    `out` is `results/<name>` by default. `workers` is the number of local Dask workers: by default one for
    each CPU, or a single process if the study is too small to repay them. In their place, `cluster` is a profile
    or a running scheduler's address, and `client` is a Dask client. `shard`, such as "3/10", runs one share of the
    study. `retry_failed` also runs the fits that raised, crashed or ran out of time. `keep_old` goes on with the
    records of an earlier version of the code, if a sample of them comes out the same.

    >>> spec = {"replications": 10, "conditions": {"model": "2pl", "N": [250, 500], "J": 10}, "metrics": "rmse"}
    >>> summary = simstudy.run(spec, out="results/demo", quiet=True).summary
    >>> summary.query("parameter == 'a'")[["N", "metric", "n_used"]].to_dict("list")
    {'N': [250, 500], 'metric': ['rmse', 'rmse'], 'n_used': [10, 10]}
    """
    places = {"workers": workers, "cluster": cluster, "client": client}
    if len(given := [name for name, place in places.items() if place is not None]) > 1:
        raise InputError(f"{' and '.join(given)} each say where the fits run. Give one of them.")
    study = read_study(spec, replications)
    folder = results_folder(study, out)
    console = notifier(quiet)
    driver = Driver(read_workers(workers), _connector(cluster, client, folder.absolute()))
    share = None if shard is None else Shard.parse(shard)
    this_run = Run(study, spec_file(spec), folder.absolute(), stages_of(study), share, retry_failed, console)
    with driver:
        if keep_old:
            this_run.keep_old(driver)
        this_run.complete(driver, partial(outdate, folder.absolute(), console))
    results = Results(folder.absolute(), this_run.manifest)
    if capped := sum(cell.target == CAPPED for cell in results.manifest.cells):
        console.print(f"{capped:,} cells reached max_replications short of the target precision. See simstudy status.")
    for message in _messages(study, results):
        console.print(message)
    if this_run.finished:
        publish(results.folder, results.manifest, lambda: results.summary, console)
        written = [SOLUTION, SUMMARY] if study.question else [SUMMARY]
        console.print(f"Wrote {listing(str(folder / name) for name in written)}.")
    else:
        console.print("This shard is done. The last to finish writes summary.csv.")
    return results


def _messages(study: Study, results: Results) -> Iterator[str]:
    """Yield for each fit the first error in a user's code, and the first adaptive test that fell short of its rules.

    The summary would explain neither.
    """
    counts: Counter[tuple[str, str]] = Counter()
    firsts: dict[tuple[str, str], str] = {}
    cells = results.manifest.cells
    for planned, cell in zip(study.at_levels([cell.levels for cell in cells]).cells, cells, strict=True):
        adaptive = {each.label for each in planned.fits if isinstance(each.fit.method, Adaptive)}
        if (
            adaptive
            or condition_codes(planned.condition)
            or any(need.codes for need in study.needs)
            or any(each.fit.codes for each in planned.fits)
        ):
            folder, series = records_folder(results.folder, cell.data), [fit.series for fit in cell.fits]
            records = read_records(folder, series, cell.replications, ["message"])
            for fit in cell.fits:
                scalars = records[fit.series].scalars
                for status, message in zip(scalars["status"], scalars["message"], strict=True):
                    if status == Status.ERROR or (message and fit.label in adaptive):
                        kind = fit.label, "raised an error" if status == Status.ERROR else "fell short of its rules"
                        counts[kind] += 1
                        firsts.setdefault(kind, message)
    for (label, what), first in firsts.items():
        yield f"{counts[label, what]:,} fits of {label} {what}. The first:\n{first}"


def stages_of(study: Study) -> Stages | None:
    if study.question:
        from simstudy.solve.stages import SolveStages

        return SolveStages(study, study.question)
    return PrecisionStages(study, study.execution.precision) if study.execution.precision else None


def read_study(spec: Spec, replications: int | None) -> Study:
    """A number of replications given here also replaces any target of precision, and limits a search."""
    study = Study.read(spec).with_replications(replications)
    if replications is None:
        return study
    question = study.question and replace(study.question, max_replications=study.replications)
    return replace(study, execution=replace(study.execution, precision=None), question=question)


def spec_file(spec: Spec) -> str:
    return find_file(Path(spec)).name if isinstance(spec, str | PathLike) else ""


def read_workers(workers: int | None) -> int | None:
    return None if workers is None else Field.of(workers, "workers").integer(1, 1024)


def results_folder(study: Study, out: str | PathLike[str] | None) -> Path:
    return Path("results", study.name) if out is None else Path(out)


def _connector(cluster: str | PathLike[str] | Mapping[str, Any] | None, client: Any, folder: Path) -> Connect | None:
    if cluster is None:
        return None if client is None else lambda: nullcontext(Connection(client, "the given Dask client"))
    from simstudy.runs.clusters.clients import running_scheduler
    from simstudy.runs.clusters.job_cluster import job_cluster

    if isinstance(cluster, str) and "://" in cluster:
        return partial(running_scheduler, cluster)
    return partial(job_cluster, read_profile(cluster), folder)


def load(folder: str | PathLike[str], *, latest: bool = False) -> Results:
    """Open the results of a run, finished or not.

    Until a run that replaces earlier results is complete, those are opened, with a warning. `latest` opens the new.

    >>> results = simstudy.load("results/recovery")
    >>> list(results.summary["fit"].unique())
    ['2pl', '1pl']
    """
    results = open_folder(Path(folder), latest)
    if results.manifest.superseded:
        warnings.warn(f"{SUPERSEDED} load(..., latest=True) opens that run.", stacklevel=2)
    return results


def open_folder(folder: Path, latest: bool) -> Results:
    manifest, history = Manifest.read(folder), History(folder)
    earlier = None if latest else manifest.earlier
    if earlier and not history.is_complete(manifest):
        manifest = (
            earlier if history.is_complete(earlier) or history.count(earlier) > history.count(manifest) else manifest
        )
    return Results(folder.absolute(), manifest)


def status(folder: str | PathLike[str]) -> pd.DataFrame:
    """Count the done, missing and failed fits of each cell of the latest run.

    >>> print(simstudy.status("results/recovery")["missing"].sum())
    0
    """
    return load(folder, latest=True).status
