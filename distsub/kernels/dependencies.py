"""A digest of all our code that goes into a kernel. Numba itself looks only at the kernel's own file."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted

#: This package's options, vector types and operators reach a kernel without being named in it.
_PACKAGE = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_sources: dict[Callable[..., Any], bytes] = {}


def note_source(function: Callable[..., Any]) -> None:
    """Called on import, since an upgrade may replace the file before a long-lived process compiles from it."""
    _sources[function] = hashlib.sha256(Path(inspect.getfile(function)).read_bytes()).digest()


def digest(kernel: Callable[..., Any]) -> bytes:
    """Of the modules of the kernel and of all that it calls, and of the constants that they use, from any module."""
    total = hashlib.sha256(_PACKAGE)
    for part in _function_parts(kernel, set()):
        total.update(hashlib.sha256(part).digest())
    return total.digest()


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that the code uses."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _named_values(namespace: dict[str, Any], names: list[str], entered: set[ModuleType]) -> Iterator[Any]:
    """Also those that are reached through a module, as in `limits.FACES`."""
    for value in (namespace[name] for name in names if name in namespace):
        if not isinstance(value, ModuleType):
            yield value
        elif value not in entered:
            entered.add(value)
            yield from _named_values(vars(value), names, entered)


def _function_parts(function: Any, seen: set[Any]) -> Iterator[bytes]:
    yield f"{function.__module__}.{function.__qualname__}".encode()
    if function in seen:
        return
    seen.add(function)
    yield _sources.get(function, b"")
    named = _named_values(function.__globals__, list(_names(function.__code__)), set())
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    for value in (*named, *enclosed, function.__defaults__):
        yield from _value_parts(value, seen)


def _value_parts(value: Any, seen: set[Any]) -> Iterator[bytes]:
    if is_jitted(value):
        yield from _function_parts(value.py_func, seen)
    elif isinstance(value, np.ndarray | np.generic):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, tuple):
        yield f"{getattr(value, '_fields', '')}{len(value)}".encode()
        for item in value:
            yield from _value_parts(item, seen)
    elif callable(value):  # a library's function, an intrinsic, a type or a named tuple's class
        yield f"{getattr(value, '__name__', value)}{getattr(value, '_fields', '')}".encode()
    else:
        yield repr(value).encode()
