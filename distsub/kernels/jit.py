"""The options of every Numba kernel, set in one place."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math: matchers promise d(a, b) == d(b, a) to the bit, and readers rely on NaN.
_OPTIONS = {"nogil": True, "error_model": "numpy"}


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's own first imports all that it could compile, SciPy included: a third of a cold query's time.

    Our machine code needs only Numba's allocator, as long as no kernel calls BLAS.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile on first use; cache beside the source or, if that is read-only, in the user's cache."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no writable folder at all, as in a locked-down container
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A step that only kernels call, and that becomes part of their machine code."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options, **_OPTIONS)(function))
