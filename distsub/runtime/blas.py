"""Our tasks are the whole budget of threads, so BLAS gets one each. The limit lasts only while a task runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_users = 0
#: By path: each native library that we have limited, and the number of threads that it had.
_limited: dict[str, tuple[Any, int]] = {}


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit holds for the whole process, so of overlapping tasks only the last may lift it."""
    global _users
    libraries = ThreadpoolController().lib_controllers
    with _lock:
        _users += 1
        for library in libraries:
            _limited.setdefault(library.filepath, (library, library.num_threads))
            library.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                for library, threads in _limited.values():
                    library.set_num_threads(threads)
                _limited.clear()
