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

Function = TypeVar("Function", bound=Callable[..., Any])
_config: Any = numba.config
_ARITHMETIC: Any = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the result on disk.

    Sums may be reordered, so that they vectorise. Checks for NaN still work.
    """
    compiled = numba.njit(nogil=True, **_ARITHMETIC)(function)
    chosen_by_user = _config.CACHE_DIR
    _config.CACHE_DIR = str(
        Path(chosen_by_user or user_cache_path("simstudy")) / _cache_name(inspect.getfile(function))
    )
    try:
        cast(Any, compiled).enable_caching()
    except RuntimeError:
        pass  # No folder is writable, so each process compiles for itself.
    finally:
        _config.CACHE_DIR = chosen_by_user
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a kernel's helper into each of its callers. It may not allocate arrays."""
    # Without reference counting, passing an array costs no atomic operation.
    options: Any = {"_nrt": False, "no_cpython_wrapper": True} | _ARITHMETIC
    return cast(Function, numba.njit(forceinline=True, **options)(function))


@cache
def _cache_name(file: str) -> str:
    # Numba misses edits to a kernel's callees, and unlike processors can corrupt a shared cache.
    # A kernel calls only what is in its own file or in this package.
    sources = sorted({*Path(__file__).parent.glob("*.py"), Path(file)})
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    target = (llvm.get_host_cpu_name(), _config.CPU_NAME, _config.CPU_FEATURES, _config.BOUNDSCHECK)
    digest.update(repr((target, numba.__version__)).encode())
    return digest.hexdigest()[:16]


# Freeing one large block teaches glibc to keep freed memory. Otherwise it returns each fit's work arrays to the
# system, and faulting them in again takes a quarter of a small fit's time.
np.empty(30 << 20, np.uint8)
