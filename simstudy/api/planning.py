"""What a study will cost, before it is run."""

from dataclasses import dataclass
from functools import partial
from os import PathLike

import pandas as pd
from rich.filesize import decimal

from simstudy.api.studies import Spec, read_study, read_workers, results_folder, spec_file, stages_of
from simstudy.report.terminal import MOST_ROWS, frame_text
from simstudy.runs.batches.pilot import estimate_run
from simstudy.runs.clusters.connection import available_cpus
from simstudy.runs.due import survey
from simstudy.runs.store.files import skip_damaged
from simstudy.runs.store.manifest import Manifest
from simstudy.runs.store.solutions import Finish, Solved
from simstudy.runs.workload import find_workload

USUAL_SEARCH, USUAL_WITHIN = 3000, 0.05
"""So many replications commonly give an interval that reaches so far."""


@dataclass(frozen=True, eq=False)
class Plan:
    """What a run would cost, which `plan` returns.

    `due` counts the fits that are still to run, and `done` those that are stored. `cpu_seconds`, `wall_seconds`,
    `worker_bytes` and `disk_bytes` are estimates for those that are due. `cells` has a row for each cell and fit.
    """

    name: str
    cells: pd.DataFrame
    """A row for each cell and fit: how many are `due`, the `seconds` of one, and whether that was `measured`."""
    n_cells: int
    due: int
    done: int
    workers: int
    cpu_seconds: float
    wall_seconds: float
    worker_bytes: int
    disk_bytes: int
    notes: list[str]

    def __repr__(self) -> str:
        shown = self.cells.head(MOST_ROWS).assign(
            seconds=lambda rows: rows["seconds"].map(_duration),
            measured=lambda rows: rows["measured"].map({True: "yes", False: "no"}),
        )
        table = frame_text(shown.rename(columns={"seconds": "time a fit"}), len(shown.columns) - 3)
        more = f"\n... and {len(self.cells) - MOST_ROWS:,} more rows" if len(self.cells) > MOST_ROWS else ""
        workers = "1 worker" if self.workers == 1 else f"{self.workers:,} workers"
        lines = [
            f"{self.name}: {self.n_cells:,} cells, {self.due:,} fits to run, {self.done:,} done.",
            f"Time:   about {_duration(self.cpu_seconds)} of CPU, or {_duration(self.wall_seconds)} on {workers}",
            f"Memory: about {decimal(self.worker_bytes, precision=0)} for each worker",
            f"Disk:   about {decimal(self.disk_bytes)}",
        ]
        return "\n".join([table + more, "", *lines, *self.notes])


def plan(
    spec: Spec, out: str | PathLike[str] | None = None, *, workers: int | None = None, replications: int | None = None
) -> Plan:
    """Count the fits that `run` would do, and estimate their cost from a short pilot. Nothing is written.

    >>> costs = simstudy.plan({"replications": 500, "conditions": {"model": "2pl", "N": [250, 500], "J": 10}})
    >>> costs.n_cells, costs.due
    (2, 1000)
    """
    study = read_study(spec, replications)
    count = read_workers(workers) or available_cpus()
    match = partial(find_workload, folder=results_folder(study, out).absolute(), spec_file=spec_file(spec))
    workload = stages.begin(match) if (stages := stages_of(study)) else match(study)
    found = survey(workload, on_damage=skip_damaged)
    estimate = estimate_run(found.jobs, study.execution.time_limit)
    due = {series.key: int(n) for job in found.jobs for series, n in zip(job.series, job.due.sum(axis=0), strict=True)}
    rows = [
        cell.levels
        | {"fit": fit.label, "due": due[fit.series], "seconds": estimate.seconds[fit.series]}
        | {"measured": fit.series in estimate.piloted}
        for cell in workload.manifest.cells
        for fit in cell.fits
    ]
    cpu = sum(due[key] * seconds for key, seconds in estimate.seconds.items())
    longest = max((seconds for key, seconds in estimate.seconds.items() if due[key]), default=0.0)
    notes = []
    if max(estimate.seconds, key=estimate.seconds.__getitem__) not in estimate.piloted:
        notes.append("The largest fits were too long for the pilot, and may need more memory.")
    if precision := study.execution.precision:
        most = sum(estimate.seconds.values()) * precision.max_replications
        notes.append(f"That is the first stage. If every cell goes to max_replications: {_duration(most)} of CPU.")
    if workload.manifest.solved and not workload.manifest.is_settled:
        notes.append(_cost_of_search(workload.manifest, workload.manifest.solved, estimate.seconds))
    if estimate.faults:
        notes.append(f"{len(estimate.faults):,} of the pilot's fits failed. The first:\n{estimate.faults[0]}")
    return Plan(
        study.name,
        pd.DataFrame(rows),
        len(workload.manifest.cells),
        found.due,
        found.done,
        count,
        cpu,
        max(cpu / count, longest),
        estimate.worker_bytes,
        round(estimate.disk_bytes),
        notes,
    )


def _cost_of_search(manifest: Manifest, solved: Solved, seconds: dict[str, float]) -> str:
    """What a search costs depends on where its answer lies, which is not known yet."""
    least = most = 0.0
    for solution in (solution for solution in solved.solutions if solution.finish is Finish.OPEN):
        cells = [cell for cell in manifest.cells if solution.levels.items() <= cell.levels.items()]
        costs = [sum(seconds[fit.series] for fit in cell.fits) for cell in cells]
        least, most = least + min(costs), most + max(costs)
    replications = round(USUAL_SEARCH * (USUAL_WITHIN / solved.within) ** 2, -2)
    return (
        f"That is one stage of the search. An answer about power or the worst item takes some {replications:,.0f} "
        f"replications, and one about a mean over items far fewer.\nThat would be {_duration(replications * least)} "
        f"to {_duration(replications * most)} of CPU, depending on where in the range of {solved.unknown} it lies."
    )


def _duration(seconds: float) -> str:
    units = ((3600.0, "h"), (60.0, "min"), (1.0, "s"))
    size, unit = next((pair for pair in units if seconds >= pair[0]), (0.001, "ms"))
    decimals = 1 if seconds < 10 * size else 0
    return f"{seconds / size:,.{decimals}f} {unit}"
