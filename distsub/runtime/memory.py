"""Memory that the C library keeps after it was freed. Over a million models, that is a third of the client's."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it, and only glibc needs it


def give_back() -> None:
    if _trim:
        _trim(0)
