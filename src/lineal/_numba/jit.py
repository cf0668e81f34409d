"""Decorators that compile without the GIL, and cache on disk if a directory is writable."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event, sigutils
from numba.core.ccallback import CFunc

from lineal._numba.cache import OVERLOADS, KernelCache
from lineal._utils import progress

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorize. NaN and infinity keep their meaning.
_FASTMATH = {"reassoc", "contract", "nsz"}
INLINE_OPTIONS = {"forceinline": True, "fastmath": {"contract"}, "error_model": "numpy"}


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, compile_event: Any) -> None:
        if compile_event.data["dispatcher"].py_func.__module__.startswith("lineal."):
            progress.report_progress(progress.COMPILING_TASK)

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())


def _enable_cache(compiled: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError, OSError):  # no cache directory is writable
        compiled._cache = KernelCache(function)
    return compiled


def compile_kernel(function: Function) -> Function:
    """Compile `function` on its first call with each signature."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", fastmath=_FASTMATH)
    return cast(Function, _enable_cache(dispatcher, function))


def compile_exact_kernel(function: Function) -> Function:
    """Compile `function` without fast math, so that each operation is rounded as written."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy")
    return cast(Function, _enable_cache(dispatcher, function))


def compile_inline(function: Function) -> Function:
    """Compile a helper into each kernel that calls it, without reordering its sums."""
    return cast(Function, numba.extending.register_jitable(**INLINE_OPTIONS)(function))


def compile_callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile `function` to a C function, which any kernel can call by its address."""
    options = {"fastmath": {"contract"}, "error_model": "numpy"}
    callback = CFunc(function, sigutils.normalize_signature(signature), locals={}, options=options)
    _enable_cache(callback, function).compile()
    return callback


def dispatch_by_type(stub: Callable[..., Any]) -> Callable[[Function], Function]:
    """Decorate a function that selects the body of `stub` from its arguments' Numba types."""
    options = {"fastmath": _FASTMATH, "error_model": "numpy"}

    def register_overload(select_body: Function) -> Function:
        OVERLOADS[stub] = select_body
        numba.extending.overload(stub, jit_options=options, strict=False)(select_body)
        return select_body

    return register_overload
