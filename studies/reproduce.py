"""Rerun the studies of the five papers and of other authors, and write each one's results to results/<paper>/<study>/.

The runs themselves, with their records and report.html, are kept in results/raw/, where a stopped run resumes.
"""

import argparse
import json
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import psutil
import yaml

import simstudy

STUDIES = Path(__file__).resolve().parent
PAPERS = ("multiple-attempts", "multiple-response", "omissions", "forced-choice", "sequential-choice", "other-authors")
KEPT = ("summary.csv", "cost.json", "check.csv", "check.md", "check.svg", "anova.md", "tables/*.md", "figures/*.svg")


def run_measured(arguments):
    """Run a simstudy command, and return the time and peak memory of all its processes together."""
    started, seconds, peak = time.monotonic(), {}, 0
    command = psutil.Popen([sys.executable, "-m", "simstudy", *map(str, arguments)], stdout=DEVNULL)
    while command.poll() is None:
        with suppress(psutil.Error):  # A process may end while it is being read.
            processes = [command, *command.children(recursive=True)]
            seconds |= {process.pid: sum(process.cpu_times()[:2]) for process in processes}
            peak = max(peak, sum(process.memory_info().rss for process in processes))
        time.sleep(0.5)
    if command.returncode:
        sys.exit(command.returncode)
    cost = {"cpu_seconds": sum(seconds.values()), "wall_seconds": time.monotonic() - started, "peak_mb": peak / 1e6}
    return {name: round(value) for name, value in cost.items()}


def run(spec, raw, workers, replications):
    """Only a run that starts from nothing is timed, and its cost then stands until the folder is deleted."""
    fresh = not raw.exists()
    options = {"--out": raw, "--workers": workers, "--replications": replications}
    cost = run_measured(["run", spec, *(part for option in options.items() if option[1] for part in option)])
    if fresh:
        size = {"replications": simstudy.load(raw).manifest.replications, "workers": workers}
        (raw / "cost.json").write_text(json.dumps(size | cost, indent=2) + "\n")


def publish(spec, raw, folder):
    """Report on a run, copy what is kept to `folder`, and return whether nothing failed its check."""
    published, results = spec.with_suffix(".published.csv"), simstudy.load(raw)
    simstudy.write_report(results, against=published if published.exists() else None, formats="svg")
    for pattern in KEPT:
        for stale in folder.glob(pattern):
            stale.unlink()
        for path in raw.glob(pattern):
            copy = folder / path.relative_to(raw)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    ran, stated = results.manifest.replications, yaml.safe_load(spec.read_bytes())["replications"]
    (folder / "SHORTENED.md").unlink(missing_ok=True)
    if ran < stated:
        (folder / "SHORTENED.md").write_text(f"These results rest on {ran} of the study's {stated} replications.\n")
    if not published.exists():
        return True
    check = simstudy.check(results, published)
    print(f"{folder}: {check.tally} {check.conclusion}", flush=True)
    return check.passed


def published_studies():
    """Return their specs by name. A spec that solves for N has no published replications to repeat."""
    specs = {f"{paper}/{spec.stem}": spec for paper in PAPERS for spec in sorted((STUDIES / paper).glob("*.yaml"))}
    return {name: spec for name, spec in specs.items() if "solve" not in yaml.safe_load(spec.read_bytes())}


def main():
    specs = published_studies()
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The studies are {', '.join(specs)}.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="a paper or a study; by default all")
    parser.add_argument("--workers", type=int, default=2, help="by default 2")
    parser.add_argument("--replications", type=int, help="in place of the published number")
    parser.add_argument("--out", type=Path, default=STUDIES.parent / "results", help="in place of results/")
    given = parser.parse_args()
    names = [name.rstrip("/") for name in given.names or PAPERS]
    if unknown := [name for name in names if name not in (*PAPERS, *specs)]:
        parser.error(f"there is no paper or study {unknown[0]}. Choose from {', '.join(specs)}.")
    agreed = []
    for name, spec in specs.items():
        if name in names or spec.parent.name in names:
            run(spec, given.out / "raw" / name, given.workers, given.replications)
            agreed.append(publish(spec, given.out / "raw" / name, given.out / name))
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
