"""Commands for whole studies."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import simstudy
from simstudy.execute.stopped import RunStopped

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")]
SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", help="The study's YAML file.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="By default results/<name>.")]
Workers = Annotated[int | None, typer.Option(help="By default one for each CPU.")]
Replications = Annotated[int | None, typer.Option(help="Overrides the spec, and any target of precision.")]


def run(
    spec: SpecFile,
    out: Out = None,
    workers: Workers = None,
    replications: Replications = None,
    cluster: Annotated[str | None, typer.Option(metavar="PROFILE", help="A profile, or a scheduler's address.")] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Run share I of N, from 1.")] = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Redo errors, crashes and timeouts.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Run a study's missing fits and print its summary."""
    with _stopping_cleanly():
        results = simstudy.run(
            spec,
            out,
            workers=workers,
            replications=replications,
            cluster=cluster,
            shard=shard,
            retry_failed=retry_failed,
            quiet=quiet,
        )
    if shard is None:
        print(results)


def status(folder: Folder) -> None:
    """Count the done, missing and failed fits, and list the gaps. Exits with 1 if the run is unfinished."""
    from simstudy.report.terminal import frame_text
    from simstudy.store.manifest import OPEN

    results = simstudy.load(folder)
    counts = results.status
    done, missing, failed = (int(counts[column].sum()) for column in ("done", "missing", "failed"))
    print(frame_text(counts, len(results.manifest.factors) + 1))
    print(f"\n{done:,} done, of which {failed:,} failed; {missing:,} missing.")
    for path in sorted(results.damaged):
        print(f"{path} is damaged. The next run sets it aside and redoes its fits.")
    if undecided := sum(cell.target == OPEN for cell in results.manifest.cells):
        print(f"{undecided:,} cells may need more for the target precision.")
    raise typer.Exit(1 if missing or undecided else 0)


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, so that jobs are cancelled and keys removed."""
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. The finished fits are kept, and the same command resumes.", file=sys.stderr)
        raise typer.Exit(1) from None
    except RunStopped as stopped:
        print(f"error: {stopped}", file=sys.stderr)
        raise typer.Exit(1) from None
    finally:
        signal.signal(signal.SIGTERM, earlier)


COMMANDS = (run, status)
