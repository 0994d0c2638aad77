"""Thin commands over the API. Each imports what it needs, so that help is quick."""

import atexit
import gc
import io
import os
import sys

import typer

from simstudy.cli import data, reports, specs, studies
from simstudy.errors import InputError

app = typer.Typer(
    help="Monte Carlo studies of item response models.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (*studies.COMMANDS, *reports.COMMANDS, *data.COMMANDS, *specs.COMMANDS):
    app.command()(command)


def main() -> None:
    # Idle BLAS threads spin, and the matrices here are too small to gain from them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting garbage among the libraries' objects slows both start-up and exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Windows gives redirected output a code page that lacks Greek letters and the minus sign.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="simstudy")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
