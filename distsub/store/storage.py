"""A folder or an S3 prefix, as a place to put and get whole objects."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

from obstore.exceptions import AlreadyExistsError, BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import LocalStore, S3Store

from distsub.errors import DistsubError, PassingError
from distsub.locations import Location, absolute

#: The file that makes a place an index.
MARKER = "distsub-index.json"
_RETRIES: Any = {"max_retries": 6, "retry_timeout": timedelta(seconds=20)}
#: Faults that trying again will not mend, where obstore tells them only in its message.
_LASTING = re.compile(r"403 Forbidden|NoSuchBucket|Permission denied|Read-only file")


@cache
def _s3(url: str, environment: tuple[tuple[str, str], ...]) -> S3Store:
    """Each process takes its keys from its own environment, so that none travel in a task."""
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    given = dict(environment)
    endpoint = given.get("AWS_ENDPOINT_URL_S3") or given.get("AWS_ENDPOINT_URL") or given.get("AWS_ENDPOINT", "")
    options: Any = {"allow_http": endpoint.startswith("http://")}
    return S3Store(bucket, prefix=prefix or None, client_options=options, retry_config=_RETRIES)


def _cause(error: Exception) -> str:
    """S3's error code, or else the start of the message. A server's reply is left out, since it may quote a key."""
    code = re.search(r"<Code>(\w+)</Code>", str(error))
    if code:
        return code[1]
    first_line = str(error).partition("\n")[0]
    return first_line.partition("<")[0][:300]


def _is_lasting(error: Exception) -> bool:
    denied = isinstance(error, PermissionDeniedError | UnauthenticatedError | PermissionError)
    return denied or bool(_LASTING.search(str(error)))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Storage:
    url: str

    @classmethod
    def at(cls, location: Location) -> "Storage":
        return cls(absolute(location))

    @property
    def folder(self) -> Path | None:
        return None if self.url.startswith("s3://") else Path(self.url)

    @property
    def objects(self) -> LocalStore | S3Store:
        if self.folder:
            if not self.folder.is_dir():
                raise FileNotFoundError(self.url)
            return LocalStore(self.folder)
        environment = tuple((name, value) for name, value in os.environ.items() if name.startswith("AWS_"))
        return _s3(self.url, environment)

    @contextmanager
    def explained(self, doing: str) -> Iterator[None]:
        """Turn a storage fault into one line, and into a PassingError if it is worth another try."""
        try:
            yield
        except (BaseError, OSError) as error:
            message = f"cannot {doing} {self.url}: {_cause(error)}"
            if _is_lasting(error):
                raise DistsubError(message) from None
            raise PassingError(message) from None

    def get(self, key: str) -> bytes | None:
        with self.explained(f"read {key} in"):
            try:
                return bytes(self.objects.get(key).bytes())
            except FileNotFoundError:
                return None

    def put(self, key: str, data: bytes, only_if_absent: bool = False) -> bool:
        """Write an object whole or not at all. False if it had to be absent and was not."""
        with self.explained(f"write {key} in"):
            try:
                self.objects.put(key, data, mode="create" if only_if_absent else "overwrite")
            except AlreadyExistsError:
                return False
            self.settle(key)
        return True

    def settle(self, key: str) -> None:
        """Make a local file outlast a power cut, and as private as the folder that it is in."""
        if not self.folder:
            return
        path = self.folder / key
        open_to_others = self.folder.stat().st_mode & 0o077
        if not open_to_others:
            path.chmod(0o600)
        _sync(path)
        _sync(path.parent)

    def children(self, prefix: str = "") -> list[str]:
        """The names directly under a prefix, sorted."""
        with self.explained("list"):
            if self.folder:
                folder = self.folder / prefix
                return sorted(path.name for path in folder.iterdir()) if folder.is_dir() else []
            found = self.objects.list_with_delimiter(prefix or None)
            paths = [*found["common_prefixes"], *(each["path"] for each in found["objects"])]
            return sorted({path.rpartition("/")[2] for path in paths} - {""})

    def sizes(self, prefix: str = "") -> dict[str, int]:
        """The size of every object under a prefix."""
        with self.explained("list"):
            return {each["path"]: each["size"] for page in self.objects.list(prefix or None) for each in page}

    def remove(self, key: str) -> None:
        """Remove an object, or all under a prefix. It is no error if there is none."""
        with self.explained(f"remove {key} from"):
            if not self.folder:
                keys = list(self.sizes(key))
                if key:
                    keys.append(key)
                self.objects.delete(keys)
            elif (self.folder / key).is_dir():
                shutil.rmtree(self.folder / key)
            else:
                (self.folder / key).unlink(missing_ok=True)
