"""A folder or an S3 prefix, as a place to put and get whole objects."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, S3Store

from distsub.errors import DistsubError, PassingError
from distsub.locations import Location, absolute
from distsub.store import disk, faults, s3

#: The file that makes a place an index.
MARKER = "distsub-index.json"
#: So many reads go at once, since on S3 each is a round trip.
READ_THREADS = 8
#: The item of an S3 object's metadata by which its creator knows it again.
_CREATOR = "creator"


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
        if not self.folder:
            return s3.client(self.url)
        if not self.folder.is_dir():
            raise FileNotFoundError(self.url)
        return LocalStore(self.folder)

    @contextmanager
    def explained(self, doing: str) -> Iterator[None]:
        """Turn a storage fault into one line, and into a PassingError if it is worth another try."""
        try:
            yield
        except (BaseError, OSError) as error:
            message = f"cannot {doing} {self.url}: {faults.cause(error)}"
            if faults.is_lasting(error):
                raise DistsubError(message) from None
            raise PassingError(message) from None

    def view(self, key: str) -> memoryview | None:
        """As `get`, without a copy."""
        with self.explained(f"read {key} in"):
            try:
                return memoryview(self.objects.get(key).bytes())
            except FileNotFoundError:
                return None

    def get(self, key: str) -> bytes | None:
        found = self.view(key)
        return None if found is None else found.tobytes()

    def put(self, key: str, data: bytes, only_if_absent: bool = False) -> bool:
        """Write an object whole or not at all. False if it had to be absent and was not."""
        with self.explained(f"write {key} in"):
            if self.folder:
                return disk.put(self.folder, key, data, only_if_absent)
            if only_if_absent:
                return self._create(key, data)
            self.objects.put(key, data)
            return True

    def _create(self, key: str, data: bytes) -> bool:
        """A write may land though its reply is lost. Its retry then finds the key taken, or it seems to fail."""
        creator = secrets.token_hex(16)
        try:
            self.objects.put(key, data, mode="create", attributes={_CREATOR: creator})
        except AlreadyExistsError:
            return self._creator_of(key) == creator
        except BaseError:
            if faults.briefly(partial(self._creator_of, key)) != creator:
                raise
        return True

    def _creator_of(self, key: str) -> str | None:
        with self.explained(f"tell whether this run wrote {key} in"):
            try:
                return self.objects.get(key, options={"head": True}).attributes.get(_CREATOR)
            except FileNotFoundError:
                return None

    def check_exclusive_writes(self) -> None:
        """Refuse an index where `only_if_absent` cannot keep two runs apart. Some servers just ignore it."""
        with self.explained("write to"):
            if self.folder:
                disk.check_links(self.folder, MARKER)
                return
        marker = self.get(MARKER)
        if marker is not None and self.put(MARKER, marker, only_if_absent=True):
            raise DistsubError(f"cannot write to {self.url}: {faults.NO_CONDITIONAL_WRITES}")

    def settle(self, key: str) -> None:
        """Make a local file outlast a power cut, and as private as the folder that it is in."""
        if self.folder:
            disk.settle(self.folder, key)

    def children(self, prefix: str = "") -> list[str]:
        """The names directly under a prefix, sorted."""
        with self.explained("list"):
            if self.folder:
                folder = self.folder / prefix
                return sorted(path.name for path in folder.iterdir()) if folder.is_dir() else []
            return sorted({key.rpartition("/")[2] for key in s3.list_children(self.url, prefix)} - {""})

    def sizes(self, prefix: str = "") -> dict[str, int]:
        """The size of every object under a prefix."""
        with self.explained("list"):
            if self.folder:
                return {each["path"]: each["size"] for page in self.objects.list(prefix or None) for each in page}
            return {each.key: each.size for each in s3.list_objects(self.url, prefix)}

    def remove(self, key: str) -> None:
        """Remove an object, or all under a prefix. It is no error if there is none."""
        with self.explained(f"remove {key} from"):
            if not self.folder:
                keys = [*self.sizes(key), key]
                self.objects.delete(list(filter(s3.is_addressable, keys)))  # any other key is not of our making
            elif (self.folder / key).is_dir():
                shutil.rmtree(self.folder / key)
            else:
                (self.folder / key).unlink(missing_ok=True)
