"""A repository of files, in a folder or on S3, in which a ZIP file counts as a folder."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, spans
from distsub.errors import BadFileError, PassingError, UnavailableFileError
from distsub.formats.names import format_of
from distsub.labels.globs import chosen, matches
from distsub.locations import Location
from distsub.pipeline.files.clutter import uncluttered
from distsub.pipeline.files.listing import ABSENT, AT_ONCE, Files, Found, Listing, Stamped
from distsub.pipeline.files.trees import Bucket, Folder, Tree
from distsub.pipeline.files.zip_cache import Contents
from distsub.pipeline.files.zips import Member, is_zip, read_members, splits_at_zips
from distsub.store.catalog import Entry
from distsub.store.storage import Storage

_ZIPS_KEPT_OPEN = 32
_ZIPS_OPENED_AT_ONCE = 8


class _ZipFile(NamedTuple):
    """One state of a ZIP file. Its members share its stamp."""

    tree: Tree
    name: str
    size: int
    stamp: str

    def read_range(self, start: int, stop: int) -> bytes:
        return self.tree.read_range(self.name, self.stamp, start, stop)

    def members(self) -> dict[str, Member]:
        found = _members_or_fault(self)
        if isinstance(found, str):
            raise BadFileError(found)
        return found

    def contents(self) -> Contents | None:
        """None if it cannot be opened."""
        try:
            members = self.members()
        except BadFileError:
            return None
        return Contents(self.size, self.stamp, {path: member.size for path, member in members.items()})

    def member(self, path: str) -> Member:
        try:
            members = self.members()
        except BadFileError as error:
            raise type(error)(f"is in {self.name}, which {error}") from None
        if path not in members:
            raise UnavailableFileError(f"cannot be opened: {self.name} has no such member")
        return members[path]


@lru_cache(_ZIPS_KEPT_OPEN)
def _members_or_fault(file: _ZipFile) -> dict[str, Member] | str:
    """A process reads a directory once for all its members, even to find it damaged."""
    try:
        return read_members(file.read_range, file.size)
    except UnavailableFileError:
        raise
    except BadFileError as error:
        return str(error)


@dataclass(frozen=True)
class Source:
    tree: Tree

    @staticmethod
    def at(location: Location) -> "Source":
        storage = Storage.at(location)
        return Source(Folder(storage) if storage.folder else Bucket(storage))

    @property
    def url(self) -> str:
        return self.tree.url

    def _in_zip(self, name: str) -> tuple[_ZipFile, str] | None:
        """The ZIP file and the member that an id stands for. A plain file of that id, as S3 allows, comes first."""
        for zip_name, path in splits_at_zips(name):
            stamped = self.tree.stamp(zip_name)
            if stamped != ABSENT and self.tree.stamp(name) == ABSENT:
                return _ZipFile(self.tree, zip_name, *stamped), path
        return None

    def stamp(self, name: str) -> Stamped:
        in_zip = self._in_zip(name)
        if not in_zip:
            return self.tree.stamp(name)
        file, path = in_zip
        try:
            return file.member(path).size, file.stamp
        except BadFileError:
            return ABSENT  # reading it will give the reason

    def has(self, name: str) -> bool:
        return self.stamp(name) != ABSENT

    def read(self, name: str) -> bytes:
        in_zip = self._in_zip(name)
        if in_zip:
            file, path = in_zip
            member = file.member(path)
            if is_zip(path):
                raise BadFileError("is a ZIP file inside a ZIP file; unpack the outer one")
            return member.read(file.read_range)
        if is_zip(name) and self.has(name):
            _ZipFile(self.tree, name, *self.stamp(name)).members()  # raises if that is why the scan listed it
            raise BadFileError(f"is a ZIP file; name one of its members, as in {posixpath.basename(name)}/part.stl")
        return self.tree.read(name)

    def identity(self, name: str) -> Hashable:
        """The same for two paths to one file."""
        in_zip = self._in_zip(name)
        if not in_zip:
            return self.tree.identity(name)
        file, path = in_zip
        return self.tree.identity(file.name), path

    def side_file_id(self, name: str, reference: str) -> str:
        """The id of a file that `name` refers to, which must lie within the source, and a member's in its ZIP file."""
        joined = posixpath.join(posixpath.dirname(name), reference.replace("\\", "/"))
        side_file = posixpath.normpath(joined)
        is_url = re.match(r"[a-z][\w+.-]*:", reference, re.IGNORECASE)
        climbs_out = side_file.partition("/")[0] in ("", "..")
        if is_url or climbs_out or "\0" in side_file:
            raise BadFileError(f"refers to {reference.partition('?')[0][:200]!r}, which is outside the source")
        in_zip = self._in_zip(name)
        if in_zip:
            file, _ = in_zip
            if not side_file.startswith(f"{file.name}/"):
                raise BadFileError(f"refers to {reference[:200]!r}, which is outside its ZIP file")
        elif self.tree.leads_outside(name, side_file):
            raise BadFileError(f"refers to {reference!r}, which is a link to outside the source")
        return side_file

    def check_present(self) -> None:
        """Tell a mount that has gone from a file that has."""
        if not self.tree.storage.children():
            raise PassingError(f"the source {self.url} is missing or empty now")

    def scan(
        self,
        accepts: Callable[[str], bool],
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        models: Iterable[Entry] = (),
        known_zips: Mapping[str, Contents] | None = None,
    ) -> Listing:
        """`accepts` is asked once for each format. Only an exclusion keeps the scan out of a folder or a ZIP file.

        A ZIP file that cannot be opened is listed itself, with the `models` that it held: reading them says why.
        """

        def enters(folder: str) -> bool:
            return not exclude or not matches(folder, exclude)

        files = self.tree.files(enters)
        formats = _Formats.of(files)
        zips = {found[0]: _ZipFile(self.tree, *found) for found in files[formats.where(is_zip)] if enters(found[0])}
        opened = _contents(zips.values(), known_zips or {})
        unopened = {name: file for name, file in zips.items() if name not in opened}
        if zips:
            plain = (found for found in files if found[0] not in opened)
            with_members = Files.of(chain(plain, _members(opened), _last_members(unopened, models)))
            files = replace(with_members, misnamed=files.misnamed | with_members.misnamed)
            formats = _Formats.of(files)

        is_chosen = np.ones(len(files), bool)
        for span in spans(len(files) if include or exclude else 0, AT_ONCE):
            is_chosen[span] = chosen(files.ids[span].tolist(), include, exclude)
        is_a_zip = formats.where(is_zip)
        is_chosen[is_a_zip] = list(map(enters, files.ids[is_a_zip]))
        is_supported = formats.where(accepts) | is_a_zip
        return Listing(files, is_chosen & is_supported, formats.counts(is_chosen & ~is_supported), opened)


class _Formats(NamedTuple):
    names: list[str]
    numbers: Array  #: for each file, its format's place among the names

    @classmethod
    def of(cls, files: Files) -> "_Formats":
        number_of: defaultdict[str, int] = defaultdict(count().__next__)
        numbers = np.empty(len(files), np.int32)
        for span in spans(len(files), AT_ONCE):
            numbers[span] = [number_of[format_of(name)] for name in files.ids[span].tolist()]
        return cls(list(number_of), numbers)

    def where(self, holds: Callable[[str], bool]) -> Array:
        by_format = np.array(list(map(holds, self.names)), bool)
        return by_format.take(self.numbers)

    def counts(self, among: Array) -> Counter[str]:
        counts = np.bincount(self.numbers[among], minlength=len(self.names)).tolist()
        return Counter({name or "(none)": each for name, each in zip(self.names, counts, strict=True) if each})


def _contents(files: Iterable[_ZipFile], known: Mapping[str, Contents]) -> dict[str, Contents]:
    """By id, for those that are known to be unchanged or can be opened."""
    contents = {}
    changed = []
    for file in files:
        then = known.get(file.name)
        if then and file.stamp and (then.size, then.stamp) == (file.size, file.stamp):
            contents[file.name] = then
        else:
            changed.append(file)
    with ThreadPoolExecutor(_ZIPS_OPENED_AT_ONCE) as pool:
        for file, now in zip(changed, pool.map(_ZipFile.contents, changed), strict=True):
            if now:
                contents[file.name] = now
    return contents


def _members(zips: Mapping[str, Contents]) -> Iterator[Found]:
    for name, contents in zips.items():
        for path in uncluttered(contents.members):
            yield f"{name}/{path}", contents.members[path], contents.stamp


def _last_members(unopened: Mapping[str, _ZipFile], models: Iterable[Entry]) -> Iterator[Found]:
    """The models that these ZIP files held. They are to go stale, not to vanish."""
    if not unopened:
        return
    for entry in models:
        for name, _ in splits_at_zips(entry.id):
            if name in unopened:
                yield entry.id, entry.size, unopened[name].stamp
