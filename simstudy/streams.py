"""Random streams and fingerprints that depend on content alone."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np


def fingerprint(content: Any) -> str:
    """Return 20 hexadecimal digits that identify JSON-like content. 1 and 1.0 are the same."""
    text = json.dumps(_with_whole_numbers(content), sort_keys=True, allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def stream(key: str, replication: int, purpose: str) -> np.random.Generator:
    """Return the generator for one purpose in one replication of whatever has the fingerprint `key`.

    Spawning from one seed would be positional, so a new condition would shift all the others.
    """
    digest = hashlib.sha256(f"{key} {replication} {purpose}".encode()).digest()
    return np.random.Generator(np.random.PCG64(np.frombuffer(digest, "<u4")))


def stream_of(pieces: Iterable[np.ndarray], purpose: str) -> np.random.Generator:
    """Return a generator that depends only on the bytes of these arrays, one after another."""
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(np.ascontiguousarray(piece).data)
    return stream(digest.hexdigest(), 0, purpose)


def sobol_normals(dimensions: int, count: int) -> np.ndarray:
    """Return the same evenly spread standard normal points every time. `count` is a power of 2."""
    return next(sobol_runs(dimensions, count))


def sobol_runs(dimensions: int, count: int) -> Iterator[np.ndarray]:
    """Yield the `sobol_normals`, and then the sequence's further points, `count` at a time."""
    from scipy.special import ndtri
    from scipy.stats.qmc import Sobol

    sequence = Sobol(dimensions, seed=1)
    while True:
        yield ndtri(sequence.random(count) + 2.0**-31)


def _with_whole_numbers(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _with_whole_numbers(entry) for key, entry in content.items()}
    if isinstance(content, list | tuple):
        return [_with_whole_numbers(entry) for entry in content]
    return int(content) if isinstance(content, float) and content.is_integer() else content
