"""The options of every Numba kernel, set in one place."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from distsub.kernels.cache import KernelCache
from distsub.kernels.dependencies import note_source

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math: matchers promise d(a, b) == d(b, a) to the bit, and readers rely on NaN.
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code for later processes."""
    note_source(function)
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no writable folder at all, as in a locked-down container
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A step that only kernels call, and that becomes part of their machine code."""
    note_source(function)
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options, **_OPTIONS)(function))
