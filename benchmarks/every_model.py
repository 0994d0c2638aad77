"""Every model and method at one usual size, and how its time grows."""

from argparse import Namespace

from llvmlite.binding import get_host_cpu_features

from benchmarks.timed_fit import timed_fit
from benchmarks.tools import duration, markdown
from simstudy.model import MODELS

OTHER_METHODS = {"2pl": "bayes", "grm": "bayes", "nrm": "bayes", "mrm": "mml", "mrm-ld": "mml", "mgppm": "bayes"}
HAS_AVX_512 = get_host_cpu_features().get("avx512f", False)
WITHOUT_AVX_512 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}


def measure(arguments: Namespace) -> str:
    fits = [(name, model.methods[0]) for name, model in MODELS.items() if model().defaults()]
    header = ["model", "method", "draw", "fit", "standard errors", "10 x N", "10 x J", "20% missing"]
    header += ["no AVX-512"] * HAS_AVX_512
    return markdown(header, [_row(*fit) for fit in [*fits, *OTHER_METHODS.items()]])


def _row(model: str, method: str) -> list[str]:
    conditions, settings = (
        {"model": model, "N": 1000, "J": 10 if MODELS[model].format.name == "mtf" else 20},
        {"method": method},
    )
    usual = timed_fit(conditions, settings, 3)
    row = [model, method, *map(duration, usual[:3])]
    for change in ({"N": 10_000}, {"J": 10 * conditions["J"]}, {"omission_rate": 0.2}):
        row.append(duration(timed_fit(conditions | change, settings, 3 if usual.fit < 0.02 else 1, errors=False).fit))
    if HAS_AVX_512:
        row.append(duration(timed_fit(conditions, settings, 3, errors=False, **WITHOUT_AVX_512).fit))
    return row
