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


@cache
def _s3(url: str, environment: tuple[tuple[str, str], ...]) -> S3Store:
    """Each process takes its keys from its own environment, so that none travel in a task."""
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    given = dict(environment)
    endpoint = given.get("AWS_ENDPOINT_URL_S3") or given.get("AWS_ENDPOINT_URL") or given.get("AWS_ENDPOINT", "")
    options: Any = {"allow_http": endpoint.startswith("http://")}
    return S3Store(bucket, prefix=prefix or None, client_options=options, retry_config=_RETRIES)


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
        return _s3(self.url, tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))

    @contextmanager
    def explained(self, doing: str) -> Iterator[None]:
        """Turn a storage fault into one line. A server's reply is left out, since it may quote a key."""
        try:
            yield
        except (BaseError, OSError) as error:
            text = str(error).partition("\n")[0]
            code = re.search(r"<Code>(\w+)</Code>", str(error))
            cause = code[1] if code else text.partition("<")[0][:300]
            denied = isinstance(error, PermissionDeniedError | UnauthenticatedError | PermissionError)
            lasting = denied or re.search(r"403 Forbidden|NoSuchBucket|Permission denied|Read-only file", str(error))
            raise (DistsubError if lasting else PassingError)(f"cannot {doing} {self.url}: {cause}") from None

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
        if self.folder:
            path = self.folder / key
            if not self.folder.stat().st_mode & 0o077:
                path.chmod(0o600)
            for each in (path, path.parent):
                descriptor = os.open(each, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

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
                self.objects.delete([*self.sizes(key), *([key] if key else [])])
            elif (self.folder / key).is_dir():
                shutil.rmtree(self.folder / key)
            else:
                (self.folder / key).unlink(missing_ok=True)
