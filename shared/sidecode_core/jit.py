"""How kernels are compiled: serial, without the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any, cast

import numba

from sidecode_core.kernel_cache import record_source
from sidecode_core.kernel_compiler import KernelDispatcher

# No `nnan` or `ninf`: gaps are NaN, and a certain bit has an infinite likelihood ratio.
_LOOSE_ARITHMETIC = {"reassoc", "contract", "arcp", "nsz", "afn"}


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    # numba would take the last two from the first caller, and make exact arithmetic inexact.
    defaults = {"nogil": True, "error_model": "numpy", "fastmath": False, "_nrt": True}
    return cast(Function, KernelDispatcher(function, defaults | options))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """IEEE arithmetic in the order written, so that every machine gets the same bits."""
    return _compile(function)


def bare_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` that makes no arrays, so counts no references: cheap to call for each value."""
    return _compile(function, _nrt=False)


def loose_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Arithmetic may be reordered and fused. Only for what the other end never recomputes."""
    return _compile(function, fastmath=_LOOSE_ARITHMETIC)


def scalar[Function: Callable[..., Any]](function: Function) -> Function:
    """A step on plain numbers, compiled into each kernel that calls it, on any device."""
    record_source(function)
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
