"""Keeping the names of people out of Prefect's database, from which they could not be erased.

A file's id names a person, so any result or error of a verb on a private kind may do so too.
"""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from distsub.errors import DistsubError, PassingError
from distsub.report.text import printable
from distsub.settings import Json

WITHHELD = "(withheld)"
#: The arguments that name an index.
_INDEXES = ("index", "other", "basis")
#: The keys of results under which all text is ours, or the user's own options. Any other text is withheld.
_HARMLESS = {"fitted", "index", "out", "protocol", "report", "rule", "selected", "settings", "tables"}
_HARMLESS |= {"method", "first", "second"}  # the last two are the methods of a paired test
_withheld_errors: ContextVar[list[Exception] | None] = ContextVar("withheld errors", default=None)


def why_private(arguments: Json) -> str | None:
    """Why a verb with these arguments may come to name people, if it may."""
    from distsub.kinds.registry import KINDS, kind_named
    from distsub.store.storage import Storage
    from distsub.store.versions import Snapshot

    kinds = [arguments.get("kind")]
    for location in filter(None, map(arguments.get, _INDEXES)):
        try:
            latest = Snapshot.latest(Storage.at(location))
        except DistsubError as error:
            return f"the index's kind is unknown ({error})"
        if latest:
            kinds.append(latest.manifest.recipe.kind)
    if any(kind_named(kind).private for kind in kinds if kind in KINDS):
        return "it may name people"
    return None


def without_names(value: Any, key: str = "") -> Any:
    """A result of the same shape, with its numbers but only the text that cannot be a name."""
    if key in _HARMLESS:
        return value
    if key == "unsupported" and value:  # by extension, which is whatever follows the last dot of a name
        return {WITHHELD: sum(value.values())}
    if isinstance(value, dict):
        return {name: without_names(each, name) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [without_names(each) for each in value]
    if isinstance(value, str):
        return WITHHELD
    return value


def stand_in(error: Exception, reason: str) -> DistsubError:
    """What Prefect is told in place of the error. It is as passing or as lasting."""
    message = f"the cause is only on the standard error of the worker or command that ran this, since {reason}"
    if isinstance(error, PassingError):
        return PassingError(message)
    return DistsubError(message)


def tell_operator(error: Exception) -> None:
    """Give a withheld error to whoever is collecting them, or else to standard error, which Prefect does not store."""
    collected = _withheld_errors.get()
    if collected is not None:
        collected.append(error)
    elif isinstance(error, DistsubError):
        sys.stderr.write(f"error: {printable(str(error))}\n")
    else:
        sys.stderr.writelines(traceback.format_exception(error))


@contextmanager
def collecting_errors() -> Iterator[list[Exception]]:
    """The errors that are withheld from Prefect by flows that run within this block."""
    errors: list[Exception] = []
    token = _withheld_errors.set(errors)
    try:
        yield errors
    finally:
        _withheld_errors.reset(token)
