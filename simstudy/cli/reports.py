"""Commands that report on results and check them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simstudy.fields import Field

if TYPE_CHECKING:
    from simstudy.api.studies import Results

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")]
Latest = Annotated[bool, typer.Option("--latest", help="Use an unfinished run, not the results that it replaces.")]
_AGAINST = "A published table or a shipped study's name, a summary or a baseline."


def report(
    folder: Folder,
    against: Annotated[Path | None, typer.Option(metavar="FILE.csv", help=_AGAINST)] = None,
    formats: Annotated[
        list[str] | None, typer.Option("--format", metavar="pdf|svg|png", help="Of the figures; may be repeated.")
    ] = None,
    latest: Latest = False,
) -> None:
    """Write DIR/report.html, tables and figures, and rewrite summary.csv from the records."""
    from simstudy.api import reports

    reports.write_report(_opened(folder, latest), against=against and _published(against), formats=formats or "pdf")
    print(f"Wrote {folder / 'report.html'}.")


def table(
    folder: Folder,
    name: Annotated[str | None, typer.Argument(help="A table of the spec, or a metric. By default all tables.")] = None,
    style: Annotated[str, typer.Option("--format", metavar="text|markdown|latex|csv")] = "text",
    latest: Latest = False,
) -> None:
    """Print a run's tables."""
    from simstudy.api import analysis, reports
    from simstudy.report.defaults import presentation_of
    from simstudy.report.tables import Table, lay_out

    writers = {"text": Table.__repr__, "markdown": Table.markdown, "latex": Table.latex, "csv": Table.csv}
    write = writers[Field.of(style, "--format").choice(writers)]
    results = _opened(folder, latest)
    findings = analysis.findings_of(results)
    tables = (
        [reports.table(results, name)] if name else [lay_out(findings, s) for s in presentation_of(findings).tables]
    )
    print("\n\n".join(write(each).rstrip("\n") for each in tables))


def check(
    folder: Folder,
    against: Annotated[Path, typer.Option(metavar="FILE.csv", help=_AGAINST)],
    strict: Annotated[bool, typer.Option("--strict", help="Fail inconclusive rows too.")] = False,
    tolerance: Annotated[float | None, typer.Option(help="For the rows that state none.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Save every verdict.")] = None,
) -> None:
    """Compare a run with other numbers, within Monte Carlo error. Exits with 1 if they differ or it is too small."""
    from simstudy.api import checking
    from simstudy.api.studies import load

    result = checking.check(load(folder, latest=True), _published(against), strict=strict, tolerance=tolerance)
    if out:
        result.save(out)
    print(result)
    raise typer.Exit(0 if result else 1)


def baseline(folder: Folder, out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to save it.")]) -> None:
    """Save a run as a baseline, against which check pairs later runs on the same data."""
    from simstudy.api.checking import save_baseline
    from simstudy.api.studies import load

    save_baseline(load(folder, latest=True), out)
    print(f"Wrote {out}.")


def _opened(folder: Path, latest: bool) -> "Results":
    from simstudy.api.studies import open_folder

    results = open_folder(folder, latest)
    for caveat in results.caveats:
        print(caveat, file=sys.stderr)
    return results


def _published(against: Path) -> Path:
    from simstudy.spec.shipped import find_file

    return find_file(against, ".published.csv")


COMMANDS = (report, table, check, baseline)
