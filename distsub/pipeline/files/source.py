"""A repository of files, in a folder or on S3. A listing is whole or it is an error."""

import os
import posixpath
import re
import stat
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from obstore.exceptions import PermissionDeniedError

from distsub import limits
from distsub.errors import BadFileError, DistsubError, PassingError, UnavailableFileError
from distsub.formats.names import format_of
from distsub.locations import Location
from distsub.store.storage import MARKER, Storage

Stamped = tuple[int, str]
_ABSENT = (0, "")


def _hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


@dataclass
class Listing:
    files: dict[str, Stamped] = field(default_factory=dict)  #: id -> size and stamp
    others: dict[str, Stamped] = field(default_factory=dict)  #: of any other files that the scan learnt for free
    unsupported: Counter[str] = field(default_factory=Counter)  #: by extension
    dangling: list[str] = field(default_factory=list)  #: links that lead nowhere


@dataclass(frozen=True)
class Source(ABC):
    storage: Storage

    @staticmethod
    def at(location: Location) -> "Source":
        storage = Storage.at(location)
        return Folder(storage) if storage.folder else Bucket(storage)

    @property
    def url(self) -> str:
        return self.storage.url

    @abstractmethod
    def _walk(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Stamped | None]]:
        """Each file's id, with its size and stamp if listing it gave those."""

    @abstractmethod
    def stamp(self, name: str) -> Stamped:
        """A file's size, and text that changes whenever its contents may have."""

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    def has(self, name: str) -> bool:
        return self.stamp(name) != _ABSENT

    def identity(self, name: str) -> Hashable:
        """The same for two paths to one file."""
        return f"{self.url}/{name}"

    def check_present(self) -> None:
        """Tell a mount that has gone from a file that has."""
        if not self.storage.children():
            raise PassingError(f"the source {self.url} is missing or empty now")

    def scan(self, accepts: Callable[[str], bool], wanted: Callable[[str], bool] = lambda _: True) -> Listing:
        listing = Listing()
        for name, stamped in self._walk(wanted):
            if stamped is _ABSENT:
                listing.dangling.append(name)
            if wanted(name) and accepts(name):
                listing.files[name] = stamped or self.stamp(name)
                continue
            if wanted(name):
                listing.unsupported[format_of(name).encode(errors="replace").decode() or "(none)"] += 1
            if stamped:
                listing.others[name] = stamped
        return listing

    def side_file_id(self, name: str, reference: str) -> str:
        """The id of a file that `name` refers to, which must lie within the source."""
        joined = posixpath.join(posixpath.dirname(name), reference.replace("\\", "/"))
        side_file = posixpath.normpath(joined)
        is_url = re.match(r"[a-z][\w+.-]*:", reference, re.IGNORECASE)
        climbs_out = side_file.partition("/")[0] in ("", "..")
        if is_url or climbs_out or "\0" in side_file:
            raise BadFileError(f"refers to {reference.partition('?')[0][:200]!r}, which is outside the source")
        return side_file


@dataclass(frozen=True)
class Folder(Source):
    def _walk(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Stamped | None]]:
        if not Path(self.url).exists():
            raise PassingError(f"the source {self.url} does not exist")
        if not Path(self.url).is_dir():
            raise DistsubError(f"the source {self.url} is not a folder")
        # Linked folders wait until last, so that a folder is known by its real name; each is entered once.
        folders = [""]
        links = deque[str]()
        entered = set()
        with self.storage.explained("list the source"):
            while folders or links:
                prefix = folders.pop() if folders else links.popleft()
                identity = self.identity(prefix)
                if identity in entered:
                    continue
                entered.add(identity)
                for name, entry in self._entries(prefix):
                    if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110
                        yield prefix + name, _ABSENT
                    elif not entry.is_dir():
                        yield prefix + name, None
                    elif name != "lost+found" and wanted(f"{prefix}{name}/"):
                        queue = links if entry.is_symlink() else folders
                        queue.append(f"{prefix}{name}/")

    def _entries(self, prefix: str) -> list[tuple[str, os.DirEntry[str]]]:
        """What one folder shows, by name. An index shows nothing."""
        with os.scandir(f"{self.url}/{prefix}") as found:
            entries = {entry.name: entry for entry in found if not _hidden(entry.name)}
        return [] if MARKER in entries else sorted(entries.items())

    def stamp(self, name: str) -> Stamped:
        try:
            found = os.stat(f"{self.url}/{name}")  # noqa: PTH116 (Path is three times slower, for every file)
        except OSError:
            return _ABSENT  # reading it will give the reason
        # The change time catches a replacement that keeps its size and modification time, as cp -p may.
        return found.st_size, f"{found.st_mtime_ns}:{found.st_ctime_ns}"

    def identity(self, name: str) -> Hashable:
        found = Path(self.url, name).stat()
        return (found.st_dev, found.st_ino) if found.st_ino else Path(self.url, name).resolve()

    def side_file_id(self, name: str, reference: str) -> str:
        side_file = super().side_file_id(name, reference)
        homes = Path(self.url), Path(self.url, name).resolve().parent
        target = Path(self.url, side_file).resolve()
        if not any(target.is_relative_to(home) for home in homes):
            raise BadFileError(f"refers to {reference!r}, which is a link to outside the source")
        return side_file

    def read(self, name: str) -> bytes:
        path = Path(self.url, name)
        try:
            found = path.stat()
            if not stat.S_ISREG(found.st_mode):
                raise BadFileError("is not a regular file")
            limits.check(found.st_size, limits.FILE_BYTES, "bytes")
            return path.read_bytes()
        except OSError as error:
            raise UnavailableFileError(f"cannot be opened: {error.strerror}") from None


@dataclass(frozen=True)
class Bucket(Source):
    def _walk(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Stamped | None]]:
        with self.storage.explained("list the source"):
            pages = self.storage.objects.list(chunk_size=1000)
            found = {each["path"]: (each["size"], each["e_tag"] or "") for page in pages for each in page}
        indexes = tuple(name.removesuffix(MARKER) for name in found if posixpath.basename(name) == MARKER)
        for name, stamped in found.items():
            is_folder = stamped[0] == 0 and not format_of(name)
            if not (is_folder or name.startswith(indexes) or any(map(_hidden, name.split("/")))):
                yield name, stamped

    def stamp(self, name: str) -> Stamped:
        with self.storage.explained("read from the source"):
            try:
                found = self.storage.objects.head(name)
            except (FileNotFoundError, PermissionDeniedError):
                return _ABSENT
        return found["size"], found["e_tag"] or ""

    def read(self, name: str) -> bytes:
        with self.storage.explained("read from the source"):
            try:
                found = self.storage.objects.get(name)
            except (FileNotFoundError, PermissionDeniedError) as error:
                cause = "No such object" if isinstance(error, FileNotFoundError) else "Permission denied"
                raise UnavailableFileError(f"cannot be opened: {cause}") from None
            limits.check(found.meta["size"], limits.FILE_BYTES, "bytes")
            return bytes(found.bytes())
