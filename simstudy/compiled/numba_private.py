"""Every use of a part of Numba that its documentation does not promise. If an upgrade breaks something, look here."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core import cgutils, event
from numba.core.registry import cpu_target
from numba.core.runtime.nrt import rtsys

_config: Any = numba.config

HELPER_OPTIONS: Any = {"_nrt": False, "no_cpython_wrapper": True}
"""For a function that only kernels call. Without reference counting, passing an array costs no atomic operation."""


def target_settings() -> tuple[object, ...]:
    """Return the user's settings that change the machine code."""
    return _config.CPU_NAME, _config.CPU_FEATURES, _config.BOUNDSCHECK


def users_cache_folder() -> str:
    """Return NUMBA_CACHE_DIR, which is empty if it is not set."""
    return _config.CACHE_DIR


def cache_in(compiled: Any, folder: str) -> None:
    """Keep one function's machine code in `folder`. Numba itself has one folder for all functions."""
    earlier, _config.CACHE_DIR = _config.CACHE_DIR, folder
    try:
        compiled.enable_caching()
        compiled._cache.load_overload = partial(_load_without_compiler, compiled._cache)
    except RuntimeError:
        pass  # No folder is writable, so each process compiles for itself.
    finally:
        _config.CACHE_DIR = earlier


def set_up_numba() -> None:
    """Do now the slow part of loading the first kernel, which processes would otherwise take turns at."""
    rtsys.initialize(cpu_target.target_context)


def _load_without_compiler(cache: Any, signature: Any, context: Any) -> Any:
    """Numba would first import all that it can compile, and SciPy too. Machine code needs only its runtime."""
    set_up_numba()
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)
    return None


def around_compiling(before: Callable[[], None], after: Callable[[], None]) -> None:
    """Have these called around each compiling or loading of a kernel. Such calls nest."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            before()

        def on_end(self, _: Any) -> None:
            after()

    event.register("numba:compiler_lock", Listener())


def array_address(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """Within an intrinsic, return the pointer to an array's first element."""
    return context.make_array(array_type)(context, builder, array).data


def no_result(context: Any) -> Any:
    """Return what an intrinsic of the type void must return."""
    return context.get_dummy_value()


def llvm_function(builder: Any, function_type: Any, name: str) -> Any:
    """Within an intrinsic, declare one of LLVM's built-in functions."""
    return cgutils.get_or_insert_function(builder.module, function_type, name)
