"""Groups, trait distributions and scores, each beside its fastest accurate peer."""

import json
import statistics
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.tasks import Task
from benchmarks.tools import HERE, cpu_seconds, duration, markdown, peer_answers

TASKS = HERE / "tasks"


def measure(arguments: Namespace) -> str:
    """Each task's figures come from one run, and are kept beside it, so that `--tasks` can measure only some."""
    names = sorted(path.stem for path in TASKS.glob("[a-z]*.py"))
    figures = {path.stem: json.loads(path.read_text()) for path in TASKS.glob("*.json")}
    for name in arguments.tasks or names:
        figures[name] = _measure(name, import_module(f"benchmarks.tasks.{name}").task(), arguments)
        if not arguments.print:
            (TASKS / f"{name}.json").write_text(json.dumps(figures[name], indent=2) + "\n")
    rows, ratios = [], []
    for found in (figures[name] for name in names if name in figures):
        accurate = [peer for peer in found["peers"] if peer["accurate"]]
        row = [found["title"], duration(found["seconds"]), f"{found['below_best']:.3f}", "none is accurate", ""]
        if fastest := min(accurate or found["peers"], key=lambda peer: peer["seconds"], default=None):
            ratios.append(fastest["seconds"] / found["seconds"])
            shortfall = "" if accurate else f" (not accurate: {fastest['below_best']:.1f} below)"
            row[3:] = [f"{fastest['peer']}, {duration(fastest['seconds'])}{shortfall}", f"{ratios[-1]:.0f}x"]
        rows.append(row)
    table = markdown(["task", "simstudy", "below best", "fastest accurate peer", "ratio"], rows)
    return f"{table}\n\nGeometric mean: {statistics.geometric_mean(ratios):.0f}x." if ratios else table


def _measure(name: str, task: Task, arguments: Namespace) -> dict[str, Any]:
    peers = list(_peer_answers(name, task, arguments))
    seconds, quality = cpu_seconds(task.work), task.quality(task.work())
    qualities = [task.quality(peer.pop("values")) for peer in peers]
    best = max([quality, *qualities])
    for peer, reached in zip(peers, qualities, strict=True):
        peer.update(below_best=round(best - reached, 4), accurate=bool(reached > best - task.tolerance))
    return {"title": task.title, "seconds": round(seconds, 6), "below_best": round(best - quality, 4), "peers": peers}


def _peer_answers(name: str, task: Task, arguments: Namespace) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        for table, frame in task.tables.items():
            frame.to_csv(Path(folder, f"{table}.csv"), index=False)
        yield from peer_answers(arguments, f"{name}.R", f"{name}_peer.py", folder)
