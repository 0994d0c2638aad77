"""The goals for cost, each measured on today's code and on an earlier commit in one run.

Each file here has a function `rows(program, arguments)`. It is called once for each of the two programs, so what it
times must go through the public functions or the command line.
"""

import json
import subprocess
import sys
import tempfile
from argparse import Namespace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from benchmarks.tools import markdown, run_process

HERE = Path(__file__).parent
PATIENCE = 90
"""The seconds after which a workload counts as unfinished."""

TIMER = """
import json, signal, statistics, sys, time
import simstudy
signal.alarm({patience})
setup, before_each, timed = (compile(code, "workload", "exec") for code in json.loads(sys.argv[1]))
names, times = {{"simstudy": simstudy}}, []
exec(setup, names)
# A first call may compile or load a kernel that only large data need, so a median needs three.
while len(times) < 200 and sum(times) < (1 if len(times) >= 3 else 20):
    exec(before_each, names)
    started = time.process_time()
    exec(timed, names)
    times.append(time.process_time() - started)
print(statistics.median(times))
"""


class Row(NamedTuple):
    work: str
    result: str
    goal: str


class Cost(NamedTuple):
    """Both are NaN for work that was refused or did not finish."""

    seconds: float
    megabytes: float


class Program(NamedTuple):
    python: Path
    is_current: bool

    def cost(self, setup: str, timed: str, before_each: str = "") -> Cost:
        """Return the median CPU time of the code `timed`, and its process's peak memory. `setup` must warm it up."""
        script, code = TIMER.format(patience=PATIENCE), json.dumps([setup, before_each, timed])
        with tempfile.TemporaryDirectory() as elsewhere:  # In the clone, both programs would import today's code.
            try:
                usage = run_process(self.python, "-c", script, code, cwd=Path(elsewhere))
            except subprocess.CalledProcessError:
                return Cost(float("nan"), float("nan"))
        return Cost(float(usage.output.split()[-1]), usage.megabytes)


def measure(arguments: Namespace) -> str:
    """Each file's rows come from one run, and are kept beside it, so that `--tasks` can measure only some."""
    programs = [Program(Path(sys.executable), is_current=True)]
    if arguments.before:
        programs.append(Program(arguments.before.absolute() / "bin" / "python", is_current=False))
    table = []
    for name in sorted(path.stem for path in HERE.glob("[a-z]*.py")):
        kept = HERE / f"{name}.json"
        if name in (arguments.tasks or [name]):
            now, *before = (import_module(f"{__name__}.{name}").rows(program, arguments) for program in programs)
            earlier = {row.work: row.result for rows in before for row in rows}
            rows = [[row.work, earlier.get(row.work, ""), row.result, row.goal] for row in now]
            if not arguments.print:
                kept.write_text(json.dumps(rows, indent=2) + "\n")
            table += rows
        elif kept.exists():
            table += json.loads(kept.read_text())
    return markdown(["work", "commit d1ddd43", "now", "goal"], table)
