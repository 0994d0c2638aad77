"""How kernels are compiled and cached. Kernels live in files whose names end in `kernels.py`."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from platformdirs import user_cache_path

from simstudy.compiled.numba_private import HELPER_OPTIONS, cache_in, target_settings, users_cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])
_ARITHMETIC: Any = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the result on disk.

    Sums may be reordered, so that they vectorise. Checks for NaN still work.
    """
    compiled = numba.njit(nogil=True, **_ARITHMETIC)(function)
    caches = Path(users_cache_folder() or user_cache_path("simstudy"))
    cache_in(compiled, str(caches / _cache_name(inspect.getfile(function))))
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a kernel's helper into each of its callers. It may not allocate arrays."""
    return cast(Function, numba.njit(forceinline=True, **HELPER_OPTIONS, **_ARITHMETIC)(function))


@cache
def _cache_name(file: str) -> str:
    # Numba misses edits to a kernel's callees, and unlike processors can corrupt a shared cache.
    # A kernel calls only what is in its own file or in this package.
    sources = sorted({*Path(__file__).parent.glob("*.py"), Path(file)})
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    target = (llvm.get_host_cpu_name(), *target_settings())
    digest.update(repr((target, numba.__version__)).encode())
    return digest.hexdigest()[:16]


# Freeing one large block teaches glibc to keep freed memory. Otherwise it returns each fit's work arrays to the
# system, and faulting them in again takes a quarter of a small fit's time.
np.empty(30 << 20, np.uint8)
