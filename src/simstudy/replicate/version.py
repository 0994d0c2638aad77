"""The version of the code that decides a record."""

import hashlib
from functools import cache
from pathlib import Path

NUMERICAL_PARTS = (
    "distributions.py",
    "streams.py",
    "compiled",
    "model",
    "simulate",
    "estimate",
    "diagnose",
    "metrics",
    "own",
    "replicate",
)


@cache
def code_version() -> str:
    """Identify the source of everything that decides a record."""
    digest = hashlib.sha256()
    for part in (Path(__file__).parents[1] / name for name in NUMERICAL_PARTS):
        for source in sorted(part.glob("*.py")) if part.is_dir() else [part]:
            digest.update(source.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]
