"""Times a Python peer, and prints its answer as a line of JSON."""

import json
import statistics
import sys
import time

import numpy as np


def report(peer, fit, values, scale=1):
    """A peer that did only part of the work has a `scale`."""
    result, times = fit(), []
    while len(times) < 3 or sum(times) < 0.5:
        started = time.process_time()
        fit()
        times.append(time.process_time() - started)
    print(json.dumps({"peer": peer, "seconds": scale * statistics.median(times), "values": values(result).tolist()}))


def read_table(name, kind=int):
    return np.loadtxt(f"{sys.argv[1]}/{name}.csv", delimiter=",", skiprows=1, dtype=kind)
