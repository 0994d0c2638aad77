"""Progress and notices, on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib.util import find_spec

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn
from rich.progress import Progress as Bar

from simstudy.runs.batches.driver import Progress

LOG_EVERY_SECONDS = 30


def notifier(quiet: bool) -> Console:
    return Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar(console: Console, total: int) -> Iterator[Progress]:
    """Show a bar on a terminal or in a notebook, and an occasional line in a log."""
    # In a notebook Rich draws it with ipywidgets, and warns if that is missing.
    live = (bool(find_spec("ipywidgets")) if console.is_jupyter else console.is_terminal) and not console.quiet
    columns = (BarColumn(), MofNCompleteColumn(), TextColumn("fits, {task.description}"))
    with Bar(*columns, console=console, transient=True, disable=not live, refresh_per_second=2) as bar:
        task = bar.add_task("starting", total=total)
        logged_at = time.monotonic()

        def advance(fits: int, seconds_left: float | None) -> None:
            nonlocal logged_at
            left = "waiting for workers" if seconds_left is None else f"{timedelta(seconds=round(seconds_left))} left"
            bar.update(task, advance=fits, description=left)
            if not live and time.monotonic() > logged_at + LOG_EVERY_SECONDS:
                console.print(f"{bar.tasks[0].completed:,.0f} of {total:,} fits, {left}")
                logged_at = time.monotonic()

        yield advance
