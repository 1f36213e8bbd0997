"""What goes wrong inside a reader, put in words that a user can act on."""

from collections.abc import Iterator
from contextlib import contextmanager

from distsub.errors import BadFileError, DistsubError, UnavailableFileError, missing_extra


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the import of an optional library."""
    try:
        yield
    except ModuleNotFoundError:
        raise UnavailableFileError(missing_extra(extra, purpose)) from None
    except ImportError as error:
        raise UnavailableFileError(f"{purpose} needs a system library that does not load: {error}") from None


@contextmanager
def damage_reported(format_name: str) -> Iterator[None]:
    """Around code that follows a document's references on trust, as libraries do: its errors are the file's."""
    try:
        yield
    except (DistsubError, ImportError, MemoryError, OSError):
        raise
    except Exception as error:
        raise BadFileError(f"is damaged {format_name}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    match error:
        case KeyError(args=[key]):
            return f"{str(key)[:60]!r} is missing or not known"
        case IndexError():
            return "it refers to an item that it does not hold"
        case TypeError() | AttributeError():
            return "a value is missing or is of the wrong type"
        case ValueError() | ArithmeticError():
            return "a list has the wrong length, or a number is malformed"
        case RecursionError():
            return "it is nested too deeply, or contains itself"
    return "its contents do not fit together"
