"""The plain files under a folder or an S3 prefix. A listing is whole or it is an error."""

import os
import stat
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from obstore.exceptions import PermissionDeniedError, PreconditionError

from distsub import limits
from distsub.errors import BadFileError, DistsubError, PassingError, UnavailableFileError
from distsub.formats.names import format_of
from distsub.pipeline.files.clutter import is_clutter, uncluttered
from distsub.runtime.sandbox import off_the_clock
from distsub.store import faults, s3
from distsub.store.storage import MARKER, Storage

#: A file's size, and text that changes whenever its contents may have.
Stamped = tuple[int, str]
ABSENT = (0, "")
_DOWNLOAD_STEP_BYTES = 1 << 18


@dataclass(frozen=True)
class Tree(ABC):
    storage: Storage

    @property
    def url(self) -> str:
        return self.storage.url

    @abstractmethod
    def walk(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Stamped | None]]:
        """Each file's id, with its size and stamp if listing it gave those."""

    @abstractmethod
    def stamp(self, name: str) -> Stamped:
        """ABSENT if there is no such file."""

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def read_range(self, name: str, stamp: str, start: int, stop: int) -> bytes:
        """Part of a file that had this stamp a moment ago."""

    def identity(self, name: str) -> Hashable:
        """The same for two paths to one file."""
        return f"{self.url}/{name}"

    def leads_outside(self, name: str, side_file: str) -> bool:
        """Whether the side file of `name` is a link to outside both the tree and the real folder of `name`."""
        return False


@dataclass(frozen=True)
class Folder(Tree):
    def walk(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Stamped | None]]:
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
                for path, entry in self._entries(prefix):
                    if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110
                        yield path, ABSENT
                    elif not entry.is_dir():
                        yield path, None
                    elif not is_clutter(f"{path}/") and wanted(f"{path}/"):
                        queue = links if entry.is_symlink() else folders
                        queue.append(f"{path}/")

    def _entries(self, prefix: str) -> list[tuple[str, os.DirEntry[str]]]:
        """What one folder shows, by path. An index shows nothing."""
        with os.scandir(f"{self.url}/{prefix}") as found:
            entries = {prefix + entry.name: entry for entry in found}
        if prefix + MARKER in entries:
            return []
        return [(path, entries[path]) for path in sorted(entries) if not is_clutter(path)]

    def stamp(self, name: str) -> Stamped:
        try:
            found = os.stat(f"{self.url}/{name}")  # noqa: PTH116 (Path is three times slower, for every file)
        except OSError:
            return ABSENT  # reading it will give the reason
        if stat.S_ISDIR(found.st_mode):
            return ABSENT
        # The change time catches a replacement that keeps its size and modification time, as cp -p may.
        return found.st_size, f"{found.st_mtime_ns}:{found.st_ctime_ns}"

    def read(self, name: str) -> bytes:
        return self._read(name, 0, None)

    def read_range(self, name: str, stamp: str, start: int, stop: int) -> bytes:
        return self._read(name, start, stop - start)

    def _read(self, name: str, start: int, length: int | None) -> bytes:
        path = Path(self.url, name)
        try:
            found = path.stat()
            if not stat.S_ISREG(found.st_mode):
                raise BadFileError("is not a regular file")
            if length is None:
                limits.check(found.st_size, limits.FILE_BYTES, "bytes")
            with path.open("rb") as file:
                file.seek(start)
                return file.read(length)
        except OSError as error:
            raise UnavailableFileError(f"cannot be opened: {error.strerror}") from None

    def identity(self, name: str) -> Hashable:
        found = Path(self.url, name).stat()
        return (found.st_dev, found.st_ino) if found.st_ino else Path(self.url, name).resolve()

    def leads_outside(self, name: str, side_file: str) -> bool:
        homes = Path(self.url), Path(self.url, name).resolve().parent
        target = Path(self.url, side_file).resolve()
        return not any(target.is_relative_to(home) for home in homes)


@dataclass(frozen=True)
class Bucket(Tree):
    def walk(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Stamped | None]]:
        with self.storage.explained("list the source"):
            found = {each.key: (each.size, each.e_tag) for each in s3.list_objects(self.url)}
        folders = {name.rpartition("/")[0] for name in found}
        for name in uncluttered(found):
            size, _ = found[name]
            marks_folder = size == 0 and (name in folders or not format_of(name))
            if not marks_folder:
                yield name, found[name]

    def stamp(self, name: str) -> Stamped:
        if not s3.is_addressable(name):
            return ABSENT
        with self.storage.explained("read from the source"):
            try:
                found = self.storage.objects.head(name)
            except (FileNotFoundError, PermissionDeniedError):
                return ABSENT
        return found["size"], found["e_tag"] or ""

    def read(self, name: str) -> bytes:
        return self._download(name, {})

    def read_range(self, name: str, stamp: str, start: int, stop: int) -> bytes:
        return self._download(name, {"range": (start, stop), "if_match": stamp or None})

    def _download(self, name: str, options: Any) -> bytes:
        if not s3.is_addressable(name):
            raise BadFileError("has a key with a control character, or with //, /./ or /../ in it; rename it")
        with self.storage.explained("read from the source"):
            try:
                found = self.storage.objects.get(name, options=options)
            except FileNotFoundError:
                raise UnavailableFileError("cannot be opened: No such object") from None
            except PermissionDeniedError as error:
                cause = faults.explanation(error) or "Permission denied"
                raise UnavailableFileError(f"cannot be opened: {cause}") from None
            except PreconditionError:
                raise UnavailableFileError("was replaced while it was being read") from None
            if "range" not in options:
                limits.check(found.meta["size"], limits.FILE_BYTES, "bytes")
            return b"".join(off_the_clock(found.stream(_DOWNLOAD_STEP_BYTES)))
