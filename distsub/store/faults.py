"""What a storage fault means: its cause in a few words, and whether trying again may mend it."""

import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from obstore.exceptions import PermissionDeniedError, UnauthenticatedError

from distsub.errors import DistsubError, PassingError

Result = TypeVar("Result")
ARCHIVED = "it is archived, as in S3 Glacier; restore it or change its storage class"
NO_CONDITIONAL_WRITES = "the server does not support conditional writes (If-None-Match), which an index needs"
NO_HARD_LINKS = (
    "its file system has no hard links (as exFAT, FAT and some SMB mounts), which an index needs; "
    "put the index on another file system or on S3"
)
#: Lasting faults that need words of ours, by what the client's message holds.
_EXPLANATIONS = {
    r"redirect without LOCATION|<Code>(PermanentRedirect|AuthorizationHeaderMalformed|IllegalLocationConstraint)": (
        "the bucket is in another region; set AWS_REGION to its own"
    ),
    r"<Code>(ExpiredToken|InvalidToken|TokenRefreshRequired)": (
        "the session token has expired or is not valid; renew AWS_SESSION_TOKEN and its keys"
    ),
    r"<Code>InvalidObjectState": ARCHIVED,
    r"performing PUT .* 501 Not Implemented": NO_CONDITIONAL_WRITES,
    r"performing HEAD .* 400 Bad Request": "the request was refused, as for an expired token or a wrong AWS_REGION",
}
_LASTING = re.compile(r"403 Forbidden|NoSuchBucket|Permission denied|Read-only file")
_BRIEF_SECONDS = 2


def explanation(error: Exception) -> str | None:
    return next((words for pattern, words in _EXPLANATIONS.items() if re.search(pattern, str(error))), None)


def cause(error: Exception) -> str:
    """Our words, S3's error code, or the start of the message. A server's reply is left out: it may quote a key."""
    if words := explanation(error):
        return words
    if code := re.search(r"<Code>(\w+)</Code>", str(error)):
        return code[1]
    if "kind: Timeout" in str(error):
        return "the server has stopped answering"
    first_line = str(error).partition("\n")[0]
    return first_line.partition("<")[0][:300]


def is_lasting(error: Exception) -> bool:
    denied = isinstance(error, PermissionDeniedError | UnauthenticatedError | PermissionError)
    return denied or bool(explanation(error) or _LASTING.search(str(error)))


def briefly(action: Callable[[], Result]) -> Result | None:
    """The action's result, or None if it fails or is slow. A run must not wait for a frozen server twice."""
    results = []

    def attempt() -> None:
        with suppress(DistsubError, OSError):
            results.append(action())

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(_BRIEF_SECONDS)
    return results[0] if results else None


def clean_up(action: Callable[[], None]) -> None:
    """Tidy up at the end of a run, whose own error is the one to report. That may be that the storage is frozen."""
    if isinstance(sys.exception(), PassingError):
        briefly(action)
        return
    with suppress(DistsubError, OSError):
        action()
