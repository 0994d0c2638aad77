"""Commands for whole studies."""

import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import simstudy
from simstudy.cli.data import refuse_to_overwrite
from simstudy.cli.reports import Folder
from simstudy.errors import InputError, RunStopped

SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML file, or a name from `simstudy studies`.")]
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
    keep_old: Annotated[
        bool, typer.Option("--keep-old", help="Go on with older code's results if a sample comes out the same.")
    ] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Run a study's missing fits and print its summary, or the answer if it has solve."""
    with _stopping_cleanly():
        results = simstudy.run(
            spec,
            out,
            workers=workers,
            replications=replications,
            cluster=cluster,
            shard=shard,
            retry_failed=retry_failed,
            keep_old=keep_old,
            quiet=quiet,
        )
    if shard is None:
        print(results)


def plan(spec: SpecFile, out: Out = None, workers: Workers = None, replications: Replications = None) -> None:
    """Count a study's cells and fits, and estimate its time, memory and disk from a short pilot."""
    with _stopping_cleanly():
        print(simstudy.plan(spec, out, workers=workers, replications=replications))


def status(folder: Folder) -> None:
    """Count the done, missing and failed fits, and list the gaps. Exits with 1 if the run is unfinished."""
    from simstudy.report.terminal import frame_text
    from simstudy.runs.store.manifest import OPEN

    results = simstudy.load(folder, latest=True)
    counts = results.status
    done, missing, failed = (int(counts[column].sum()) for column in ("done", "missing", "failed"))
    print(frame_text(counts, len(results.manifest.factors) + 1))
    print(f"\n{done:,} done, of which {failed:,} failed; {missing:,} missing.")
    if failed:
        print("simstudy replay shows why a fit failed.")
    for path in sorted(results.damaged):
        print(f"{path} is damaged. The next run sets it aside and redoes its fits.")
    undecided = sum(cell.target == OPEN for cell in results.manifest.cells)
    if results.manifest.solved:
        print(results)
    elif undecided:
        print(f"{undecided:,} cells may need more for the target precision.")
    if results.manifest.earlier and (missing or undecided):
        print("The results that this run replaces stay readable until it is complete.")
    if kept := [each for each in results.manifest.kept.values() if each.series in results.manifest.series_in_use]:
        print(f"Results of older code were kept on {max(each.date for each in kept)}, as a sample came out the same.")
    raise typer.Exit(1 if missing or undecided else 0)


def replay(
    folder: Folder,
    cell: Annotated[list[str] | None, typer.Option(metavar="FACTOR=LEVEL", help="May be repeated.")] = None,
    fit: Annotated[str | None, typer.Option(metavar="LABEL")] = None,
    replication: Annotated[int | None, typer.Option(help="By default the first that failed.")] = None,
    data: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Save the responses.")] = None,
    truth: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Save the true parameters.")] = None,
    spec: Annotated[Path | None, typer.Option(metavar="FILE", help="The study's spec, if it names Python.")] = None,
) -> None:
    """Draw one replication's data and fit it again. Exits with 1 if the fit fails."""
    from simstudy.estimate.result import Status
    from simstudy.plugins.code import CodeError
    from simstudy.report.csv_file import write_csv

    refuse_to_overwrite(data, truth)
    again = simstudy.replay(folder, cell=_levels(cell or []), fit=fit, replication=replication, spec=spec)
    print(again, end="\n\n", flush=True)
    if (data or truth) and not isinstance(again.data, simstudy.Generated):
        raise InputError("this study has no item responses to save. In Python, simstudy.replay(...).data has its data.")
    if data:
        write_csv(again.data.responses.convert_dtypes(), data)
    if truth:
        write_csv(again.data.parameters, truth)
    if again.status in (Status.CRASH, Status.TIMEOUT):
        print("It is not fitted again here. In Python, simstudy.replay(...).fit does so.")
        raise typer.Exit(1)
    try:
        print(again.fit)
    except CodeError as error:
        print(f"Fitted again, it raised:\n{error}")
        raise typer.Exit(1) from None
    except InputError:
        raise
    except Exception:
        print(f"Fitted again, it raised:\n{traceback.format_exc()}", end="")
        raise typer.Exit(1) from None
    raise typer.Exit(0 if getattr(again.fit, "converged", True) else 1)


def _levels(assignments: list[str]) -> dict[str, str]:
    levels = {}
    for assignment in assignments:
        factor, equals, level = (part.strip() for part in assignment.partition("="))
        if not equals or factor in levels:
            raise InputError(f"--cell {assignment} must give one level of one factor, such as N=500.")
        levels[factor] = level
    return levels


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


COMMANDS = (run, plan, status, replay)
