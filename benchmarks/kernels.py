"""The three costliest kernels of the papers' studies, beside what the processor can do."""

from argparse import Namespace

import numba
import numpy as np

from benchmarks.tools import cpu_seconds, duration, markdown
from simstudy.api.generating import read_condition
from simstudy.compiled.lanes import SINGLE_LANES, aligned_empty, get, put
from simstudy.estimate.adaptive_qmc import AdaptiveQMC
from simstudy.estimate.chain_pass import ChainPass
from simstudy.estimate.parameter_table import parameter_table
from simstudy.estimate.patterns import ROUGH, Patterns, Rows

PERSONS, ITEMS, OPTIONS = 5848, 23, 5
SWEEPS = 1000


@numba.njit
def _sweep(first: np.ndarray, second: np.ndarray) -> None:
    for _ in range(SWEEPS):
        for place in range(len(first)):
            first[place] += second[place]


def peak_traffic() -> float:
    """Return the bytes a second of a loop that adds one array to another, both in the first-level cache."""
    room = np.zeros(4096 + 8)
    start = -room.ctypes.data % 64 // 8
    first, second = room[start : start + 2048], room[start + 2048 : start + 4096]
    return 3 * first.nbytes * SWEEPS / cpu_seconds(lambda: _sweep(first, second))


@numba.njit(fastmath=True)
def _multiply_and_add(values: np.ndarray) -> None:
    first, second, third, factor = get(values, 0), get(values, 1), get(values, 2), get(values, 3)
    for _ in range(100 * SWEEPS):
        first, second, third = first * factor + factor, second * factor + factor, third * factor + factor
    put(values, 0, first + second + third)


def peak_arithmetic() -> float:
    """Return the operations a second in single precision: of a loop in registers, or of a matrix product if higher.

    The loop needs the 32 registers of AVX-512, and BLAS does not use those on every processor that has them.
    """
    values, matrix = np.full(4 * SINGLE_LANES, 0.5, np.float32), np.full((2000, 2000), 0.5, np.float32)
    in_registers = 2 * 3 * SINGLE_LANES * 100 * SWEEPS / cpu_seconds(lambda: _multiply_and_add(values.copy()))
    return max(in_registers, 2 * len(matrix) ** 3 / cpu_seconds(lambda: matrix @ matrix))


def _pass_on_a_grid(responses: np.ndarray) -> tuple[float, float]:
    """For each person, bundle and node it reads a probability, and reads and writes a count, of 4 bytes each."""
    patterns, nodes = Patterns(Rows([(np.arange(ITEMS), OPTIONS)]), responses), 96
    table, weights = np.full((ITEMS * OPTIONS, nodes), 1 / OPTIONS), np.full(nodes, 1 / nodes)
    seconds = cpu_seconds(lambda: patterns.expected_counts(table, weights, ROUGH))
    return seconds, 12 * patterns._encoded[1].sum() * nodes


def _pass_of_the_chains(responses: np.ndarray) -> tuple[float, float]:
    """The same for eight chains at once."""
    chains, nodes = ChainPass(responses + OPTIONS * np.arange(ITEMS), ITEMS * OPTIONS, np.ones(PERSONS, int)), 56
    logs, weights = aligned_empty((ITEMS * OPTIONS, nodes, 8), np.float32), np.full(nodes, 1 / nodes)
    logs[:] = -np.log(OPTIONS)
    seconds = cpu_seconds(lambda: chains.visit(logs, weights, True))
    return seconds, 12 * 8 * len(chains._rows) * nodes


def _pass_on_points() -> tuple[float, float]:
    """A tetrad takes about 16 operations for each of its 24 rankings, and 100 more, at each point of each person."""
    sample = read_condition({"model": "mgppm", "N": 1000, "J": 15, "options": 4}, 1).draw(1)
    integrator = AdaptiveQMC(parameter_table(sample.bound_model), sample.data.responses)
    integrator.centre(sample.values)
    integrator.points = 128
    return cpu_seconds(lambda: integrator.persons(sample.values)), 1000 * 128 * 15 * (16 * 24 + 100)


def measure(arguments: Namespace) -> str:
    responses = np.random.default_rng(1).integers(0, OPTIONS, (PERSONS, ITEMS)).astype(np.int16)
    traffic, arithmetic = (peak_traffic(), "GB/s"), (peak_arithmetic(), "GFLOP/s")
    kernels = {
        "persons on a grid in a search, 5,848 x 23 on 96 nodes": (*_pass_on_a_grid(responses), *traffic),
        "persons for eight chains, 5,848 x 23 on 56 nodes": (*_pass_of_the_chains(responses), *traffic),
        "persons on their points, 1,000 x 15 tetrads on 128 points": (*_pass_on_points(), *arithmetic),
    }
    rows = [
        [
            name,
            duration(seconds),
            f"{work / seconds / 1e9:.0f} {unit}",
            f"{peak / 1e9:.0f} {unit}",
            f"{work / seconds / peak:.0%}",
        ]
        for name, (seconds, work, peak, unit) in kernels.items()
    ]
    return markdown(["a pass over", "time", "rate", "peak", "share"], rows)
