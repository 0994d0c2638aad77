"""Keep a results folder's summary and report from looking current when they are not."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
from rich.console import Console

from simstudy.report.caveats import with_caveats
from simstudy.report.csv_file import write_csv
from simstudy.report.solution import solution_frame
from simstudy.runs.store.atomic import writing_all
from simstudy.runs.store.manifest import SUPERSEDED, Manifest
from simstudy.runs.store.outputs import ASIDE, SOLUTION, SUMMARY, Outputs, state_of

RUNNING = "running"


def outdate(folder: Path, console: Console) -> None:
    """Mark the summary and set the report aside. A file that is open elsewhere does not stop the fits."""
    try:
        with writing_all():
            if Outputs(folder).retire(RUNNING):
                console.print(f"The report is out of date, and is in {folder / ASIDE} until this run is complete.")
            # Another shard may replace it meanwhile, and a spreadsheet may have saved it in a form of its own.
            with suppress(FileNotFoundError, ValueError):
                summary = pd.read_csv(folder / SUMMARY, dtype=str, keep_default_na=False)
                write_csv(with_caveats(summary, [SUPERSEDED]), folder / SUMMARY)
    except OSError as error:
        console.print(f"Out of date, but not marked so: {error}")


def publish(folder: Path, manifest: Manifest, summary: Callable[[], pd.DataFrame], console: Console) -> None:
    """Write a finished run's summary, and remove a report of anything else."""
    had_report = any(place.joinpath("report.html").exists() for place in (folder, folder / ASIDE))
    with writing_outputs(folder, state_of(folder, manifest), final=True):
        write_csv(summary(), folder / SUMMARY)
        if manifest.solved:
            write_csv(solution_frame(manifest.solved), folder / SOLUTION)
    if had_report and not (folder / "report.html").exists():
        console.print("The old report was out of date. simstudy report writes a new one.")


@contextmanager
def writing_outputs(folder: Path, state: str, final: bool) -> Iterator[None]:
    """Note that the files written within show `state`. `final` results end the need for the superseded ones."""
    with writing_all() as writes:
        outputs = Outputs(folder)
        outputs.retire(state)
        if final:
            outputs.clear_superseded()
        writes.done.clear()
        try:
            yield
        finally:
            outputs.add(list(writes.done))
