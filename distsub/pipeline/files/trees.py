"""The plain files under a folder or an S3 prefix. A listing is whole or it is an error."""

import os
import stat
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from obstore.exceptions import PermissionDeniedError, PreconditionError

from distsub import limits
from distsub.arrays import spans
from distsub.errors import BadFileError, DistsubError, PassingError, UnavailableFileError
from distsub.formats.names import format_of
from distsub.pipeline.files.clutter import indexes_among, is_clutter, uncluttered_in
from distsub.pipeline.files.exploring import in_turn
from distsub.pipeline.files.listing import ABSENT, Files, Found, Stamped
from distsub.runtime.sandbox import off_the_clock
from distsub.store import faults, s3
from distsub.store.storage import MARKER, Storage

_DOWNLOAD_STEP_BYTES = 1 << 18
_STAMPS_A_JOB = 1024


@dataclass(frozen=True)
class Tree(ABC):
    storage: Storage

    @property
    def url(self) -> str:
        return self.storage.url

    @abstractmethod
    def files(self, enters: Callable[[str], bool]) -> Files:
        """All but the clutter. It may leave out the folders that it is not told to enter."""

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


class _Seen(NamedTuple):
    """What one job saw of a folder. Paths of folders end with a slash."""

    files: list[Found]
    links: list[str]  #: to folders
    folders: Sequence[str] = ()
    unstamped: Sequence[Callable[[], "_Seen"]] = ()  #: the jobs for the rest of a large folder
    identity: Hashable = None


def _stamp_of(found: os.stat_result) -> str:
    """The change time catches a replacement that keeps its size and modification time, as cp -p may."""
    return f"{found.st_mtime_ns}:{found.st_ctime_ns}"


@dataclass(frozen=True)
class Folder(Tree):
    def files(self, enters: Callable[[str], bool]) -> Files:
        if not Path(self.url).exists():
            raise PassingError(f"the source {self.url} does not exist")
        if not Path(self.url).is_dir():
            raise DistsubError(f"the source {self.url} is not a folder")
        with self.storage.explained("list the source"):
            return Files.of(chain.from_iterable(self._walk(enters)))

    def _walk(self, enters: Callable[[str], bool]) -> Iterator[list[Found]]:
        """Linked folders wait until last, so that a folder is known by its real name. Each is entered once."""

        def is_wanted(folder: str) -> bool:
            return not is_clutter(folder) and enters(folder)

        entered = set()
        links = [(0, "")]  # the shallowest first, and then by name
        while links:
            jobs: deque[Callable[[], _Seen]] = deque([partial(self._list, heappop(links)[1])])
            for seen in in_turn(jobs):
                if seen.identity in entered:
                    continue
                if seen.identity:
                    entered.add(seen.identity)
                jobs.extend(seen.unstamped)
                jobs.extend(partial(self._list, folder) for folder in filter(is_wanted, seen.folders))
                for link in filter(is_wanted, seen.links):
                    heappush(links, (link.count("/"), link))
                yield seen.files

    def _list(self, folder: str) -> _Seen:
        """An index shows nothing."""
        names = []
        folders = []
        with os.scandir(f"{self.url}/{folder}") as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{folder}{entry.name}/")
                else:
                    names.append(entry.name)
        if MARKER in names:
            return _Seen([], [])
        names = sorted(uncluttered_in(folder, names))
        first, *others = [names[span] for span in spans(len(names), _STAMPS_A_JOB)] or [[]]
        unstamped = [partial(self._stamped, folder, some) for some in others]
        seen = self._stamped(folder, first)
        return seen._replace(folders=sorted(folders), unstamped=unstamped, identity=self.identity(folder))

    def _stamped(self, folder: str, names: list[str]) -> _Seen:
        seen = _Seen([], [])
        descriptor = os.open(f"{self.url}/{folder}", os.O_RDONLY)  # so that the system need not walk each whole path
        try:
            for name in names:
                try:
                    found = os.stat(name, dir_fd=descriptor)
                except OSError:  # reading it will give the reason
                    seen.files.append((folder + name, *ABSENT))
                    continue
                if stat.S_ISDIR(found.st_mode):
                    seen.links.append(f"{folder}{name}/")
                else:
                    seen.files.append((folder + name, found.st_size, _stamp_of(found)))
        finally:
            os.close(descriptor)
        return seen

    def stamp(self, name: str) -> Stamped:
        try:
            found = Path(self.url, name).stat()
        except OSError:
            return ABSENT  # reading it will give the reason
        return ABSENT if stat.S_ISDIR(found.st_mode) else (found.st_size, _stamp_of(found))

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


def _without_clutter(objects: Iterator[Found], folders: set[str]) -> Iterator[Found]:
    """It adds the folders of what it leaves out to `folders`."""
    for found in objects:
        if is_clutter(found[0]):
            folders.add(found[0].rpartition("/")[0])
        else:
            yield found


@dataclass(frozen=True)
class Bucket(Tree):
    def files(self, enters: Callable[[str], bool]) -> Files:
        with self.storage.explained("list the source"):
            cluttered: set[str] = set()
            files = Files.of(_without_clutter(self._walk(), cluttered))
        is_file = np.ones(len(files), bool)
        for at in np.flatnonzero(files.sizes == 0):
            name = files.ids[at]
            inside = files.under(f"{name}/")
            marks_folder = inside.stop > inside.start or name in cluttered or not format_of(name)
            is_file[at] = not marks_folder
        for index in indexes_among(files.ids[np.strings.endswith(files.ids, MARKER)]):
            is_file[files.under(index)] = False
        return files if is_file.all() else files[is_file]

    def _walk(self) -> Iterator[Found]:
        jobs: deque[Callable[[], s3.Page]] = deque([partial(s3.first_page, self.url, "")])
        for page in in_turn(jobs, remote=True):
            jobs.extend(page.further)
            yield from page.objects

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
