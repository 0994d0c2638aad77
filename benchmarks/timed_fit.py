"""Time one workload in a process of its own, so that its memory and its processor features are its own too."""

import json
import statistics
import sys
import time
from itertools import pairwise
from typing import Any, NamedTuple

import simstudy
from benchmarks.tools import HERE, run_process


class Timing(NamedTuple):
    generate: float
    fit: float
    se: float
    converged: str
    megabytes: float = 0.0


def timed_fit(
    conditions: dict[str, Any], settings: dict[str, Any], sets: int, errors: bool = True, **environment: str
) -> Timing:
    """Return median CPU times over `sets` data sets."""
    workload = json.dumps([conditions, settings, sets, errors])
    usage = run_process(sys.executable, "-m", __name__, workload, cwd=HERE.parent, **environment)
    return Timing(*json.loads(usage.output), usage.megabytes)


def _time(conditions: dict[str, Any], settings: dict[str, Any], sets: int, errors: bool) -> list[Any]:
    model, times, converged = settings.pop("model", conditions["model"]), [], 0
    small = simstudy.generate(**conditions | {"N": 300, "J": min(conditions["J"], 30)})
    short = {"method": "mml"} if settings.get("method") == "bayes" else {}
    simstudy.fit(small.responses, model, key=small.key, max_iterations=2, **short).parameter_rows()
    for seed in range(1, sets + 1):
        marks = [time.process_time()]
        data = simstudy.generate(**conditions, seed=seed)
        marks.append(time.process_time())
        fit = simstudy.fit(data.responses, model, key=data.key, **settings)
        marks.append(time.process_time())
        if errors:
            fit.parameter_rows()
        marks.append(time.process_time())
        times.append([after - before for before, after in pairwise(marks)])
        converged += fit.converged
    return [*map(statistics.median, zip(*times, strict=True)), f"{converged}/{sets}"]


if __name__ == "__main__":
    print(json.dumps(_time(*json.loads(sys.argv[1]))))
