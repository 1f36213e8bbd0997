"""One file at a time within a reader's limits, for verbs that must answer faster than a child process starts."""

from collections.abc import Callable
from typing import Any, TypeVar

from distsub.errors import BadFileError, DistsubError
from distsub.formats.names import format_of
from distsub.kinds.base import Kind
from distsub.runtime.sandbox import Allowance, guarded, run_each

Result = TypeVar("Result")
#: A plain file of this size takes a few seconds and a few hundred megabytes at the very worst.
_SMALL_BYTES = 1 << 20


def is_small_and_plain(kind: Kind, name: str, size: int) -> bool:
    """Whether a file is harmless: it cannot come near the default limits, whatever it holds."""
    return format_of(name) in kind.plain_formats and size <= _SMALL_BYTES


def limited(
    function: Callable[[Any], Result], item: Any, harmless: bool, allowance: Allowance | None = None
) -> Result | BadFileError:
    """The function's result, or the error that is the file's fault. Only a harmless file is read in this process."""
    allowance = allowance or Allowance()
    if not harmless or allowance != Allowance():
        [outcome] = run_each(function, [item], allowance)
        return outcome
    here = guarded(function, item)
    if isinstance(here, DistsubError) and not isinstance(here, BadFileError):
        raise here
    return here
