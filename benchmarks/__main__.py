"""Run sections of the benchmarks, and write each one's results between its markers on the benchmarks page."""

import argparse
import os
import re
from importlib import import_module
from pathlib import Path

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1")

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
SECTIONS = re.findall(r"<!-- begin (\w+) -->", PAGE.read_text())

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
parser.add_argument("--conda", type=Path, help="an environment with r-mirt, r-tam and cmdstan")
parser.add_argument("--peers", type=Path, help="a virtual environment with mirt and theta-irt")
parser.add_argument("--before", type=Path, help="a virtual environment with simstudy as of commit d1ddd43")
parser.add_argument("--data", type=Path, help="a folder with <workload>.csv, to use in place of generated data")
parser.add_argument("--tasks", nargs="+", help="the files of tasks/ or goals/ to measure again; by default all")
parser.add_argument("--print", action="store_true", help="leave the page alone")
arguments = parser.parse_args()

for section in arguments.sections or SECTIONS:
    text = import_module(f"benchmarks.{section}").measure(arguments)
    print(text, flush=True)
    if not arguments.print:
        before, rest = PAGE.read_text().split(f"<!-- begin {section} -->")
        PAGE.write_text(f"{before}<!-- begin {section} -->\n{text}\n{rest[rest.index('<!-- end -->') :]}")
