"""Commands for whole studies."""

from pathlib import Path
from typing import Annotated

import typer

import simstudy

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")]


def run(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help="The study's YAML file.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default results/<name>.")] = None,
    workers: Annotated[int | None, typer.Option(help="By default one for each CPU.")] = None,
    replications: Annotated[int | None, typer.Option(help="Overrides the spec.")] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Run a study's missing fits and print its summary."""
    print(simstudy.run(spec, out, workers=workers, replications=replications, quiet=quiet))


def status(folder: Folder) -> None:
    """Count the done, missing and failed fits. Exits with 1 if any are missing."""
    from simstudy.report.terminal import frame_text

    results = simstudy.load(folder)
    counts = results.status
    done, missing, failed = (int(counts[column].sum()) for column in ("done", "missing", "failed"))
    print(frame_text(counts, len(results.manifest.factors) + 1))
    print(f"\n{done:,} done, of which {failed:,} failed; {missing:,} missing.")
    raise typer.Exit(1 if missing else 0)


COMMANDS = (run, status)
