"""Folders, files and s3:// URLs as users give them."""

import os
import re
from pathlib import Path

from distsub.errors import DistsubError

Location = str | os.PathLike[str]


def absolute(location: Location) -> str:
    """A location that means the same to every process."""
    text = os.fspath(location)
    scheme, mark, rest = text.partition("://")
    if not mark:
        return str(Path(text).expanduser().resolve())
    if scheme.lower() != "s3":
        raise DistsubError(f"{scheme}:// locations are not supported; give a folder or an s3:// URL")
    if "@" in rest.partition("/")[0] or re.match(r"[^/]*:[^@]*@", rest):
        raise DistsubError("keys do not belong in an s3:// URL; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    return f"s3://{rest.rstrip('/')}"


def anchored(location: Location) -> str:
    """As `absolute`, but links stay links, so that a later run follows them to wherever they lead by then."""
    if "://" in os.fspath(location):
        return absolute(location)
    return str(Path(location).expanduser().absolute())


def is_matrix(method: str) -> bool:
    """Whether what was given as a method is another program's file of distances."""
    return method.lower().endswith(".matrix")
