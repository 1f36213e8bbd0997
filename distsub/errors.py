"""Every error that distsub raises on purpose. Each message is one line that a user can act on."""

import re

# The parts of a URL that may hold a key: user:password@ and a signed query.
_SECRETS = re.compile(r"(?<=:/)(/?)[^\s/:@]+:[^\s@]+@|(https?:/[^\s?]+)\?\S+", re.IGNORECASE)


class DistsubError(Exception):
    """A request that cannot be carried out, however often it is tried."""

    def __init__(self, message: str) -> None:
        super().__init__(_SECRETS.sub(r"\1\2", message))


class PassingError(DistsubError):
    """A fault of the surroundings (storage, network, a rival run): the same request may work later."""

    #: A command's exit status for it: sysexits.h's EX_TEMPFAIL.
    status = 75


class DamagedIndexError(DistsubError):
    """A stored file is missing or not as it was written. `index` with `repair` rebuilds it."""


class WorkingFileGoneError(DistsubError):
    """A file that this run, or the one that it resumes, had set aside is no longer there."""


class BadFileError(DistsubError):
    """One input file is unusable. The message gives the cause; whoever opened the file adds its name."""


class UnavailableFileError(BadFileError):
    """One input file failed for a cause outside its bytes, so that the next run should try it again."""


def missing_extra(extra: str, purpose: str) -> str:
    return f"{purpose} needs the '{extra}' extra: run pip install '.[{extra}]' in the distsub checkout"
