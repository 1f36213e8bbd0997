"""Opening and committing versions. A commit is one create-if-absent, so of two racing runs only one wins."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property

from distsub.arrays import Array, Arrays
from distsub.errors import DamagedIndexError, DistsubError, PassingError, WorkingFileGoneError
from distsub.locations import Location
from distsub.store.catalog import Entry, from_columns
from distsub.store.damage import REMEDY, damaged
from distsub.store.faults import clean_up
from distsub.store.groups import Group
from distsub.store.layout import DATA, LEASES, PENDING, SPARE_MANIFEST, VERSIONS
from distsub.store.manifest import FORMAT, Manifest, check_format
from distsub.store.rows import Rows
from distsub.store.storage import MARKER, Storage
from distsub.store.table import Part, Table

MARKER_TEXT = json.dumps({"format": FORMAT}).encode()
#: What may lie in a folder that still counts as empty.
_HARMLESS = {"lost+found", ".DS_Store", ".gitkeep"}


def manifest_key(version: int) -> str:
    return f"{VERSIONS}/{version:08d}.json"


def is_index(storage: Storage) -> bool:
    text = storage.get(MARKER)
    if text is None:
        if version_numbers(storage):
            raise DamagedIndexError(f"the index is damaged: {storage.url}/{MARKER} is missing{REMEDY}")
        return False
    try:
        check_format(json.loads(text)["format"], storage.url)
    except (ValueError, KeyError, TypeError):
        raise damaged(storage, MARKER, "does not give a format") from None
    return True


def existing_index(location: Location) -> Storage:
    storage = Storage.at(location)
    if not is_index(storage):
        raise DistsubError(f"there is no distsub index at {storage.url}")
    return storage


def check_usable(storage: Storage) -> None:
    """Refuse a place that holds anything but an index."""
    if storage.folder and storage.folder.exists() and not storage.folder.is_dir():
        raise DistsubError(f"{storage.url} is a file, not a folder for an index")
    others = [name for name in storage.children() if name not in _HARMLESS and not name.startswith(MARKER)]
    if not is_index(storage) and others:
        raise DistsubError(f"{storage.url} is not a distsub index and is not empty: it holds {others[0]!r}")


@contextmanager
def claimed(storage: Storage, private: bool) -> Iterator[None]:
    """Mark the place as an index. If the first run is refused before it has described a file, unmark it."""
    unmarked = not is_index(storage)
    folder = storage.folder
    folder_is_new = folder is not None and not folder.exists()
    if folder and (unmarked or not version_numbers(storage)):
        with storage.explained("create"):
            folder.mkdir(parents=True, exist_ok=True)
            if private:
                folder.chmod(0o700)
    marked_by_this_run = unmarked and storage.put(MARKER, MARKER_TEXT, only_if_absent=True)
    try:
        storage.check_exclusive_writes()
        yield
    except DistsubError:
        if marked_by_this_run:
            clean_up(lambda: _unmark_if_unused(storage, folder_is_new))
        raise


def _unmark_if_unused(storage: Storage, remove_folder: bool) -> None:
    if any(storage.children(prefix) for prefix in (VERSIONS, PENDING, LEASES)):
        return
    for key in (DATA, LEASES, MARKER):
        storage.remove(key)
    if remove_folder and storage.folder:
        storage.folder.rmdir()


def version_numbers(storage: Storage) -> list[int]:
    """In ascending order."""
    names = storage.children(VERSIONS)
    return [int(name.removesuffix(".json")) for name in names if re.fullmatch(r"\d{8}\.json", name)]


def latest_number(storage: Storage) -> int:
    """0 if there is no version."""
    return max(version_numbers(storage), default=0)


def read_manifest(storage: Storage, version: int) -> Manifest:
    text = storage.get(manifest_key(version))
    if text is None:
        kept = version_numbers(storage)
        if not kept:
            raise damaged(storage, manifest_key(version), "is missing")
        raise DistsubError(f"{storage.url} has no version {version}; it has {kept[0]} to {kept[-1]}")
    try:
        return Manifest.from_json(text, storage.url)
    except ValueError:
        raise damaged(storage, manifest_key(version), "fails its checksum") from None


def sound_manifest(storage: Storage, key: str) -> Manifest | None:
    """None if it is missing or damaged."""
    with suppress(ValueError):
        return Manifest.from_json(storage.get(key) or b"", storage.url)
    return None


def check_latest_remains(storage: Storage) -> None:
    """Without its latest manifest, an index would pass for an earlier version of itself."""
    spare = sound_manifest(storage, SPARE_MANIFEST)
    if spare and spare.version > latest_number(storage):
        raise damaged(storage, manifest_key(spare.version), "is missing")


@dataclass(frozen=True)
class Snapshot:
    """One version. Nothing that it refers to ever changes, so it stays consistent while others write."""

    storage: Storage
    manifest: Manifest
    #: The groups that a repair has found it cannot use.
    damaged: frozenset[str] = frozenset()

    @classmethod
    def latest(cls, storage: Storage) -> "Snapshot | None":
        """The newest version, if the place is an index and has one."""
        if not is_index(storage):
            return None
        check_latest_remains(storage)
        versions = version_numbers(storage)
        if not versions:
            return None
        return cls(storage, read_manifest(storage, versions[-1]))

    @classmethod
    def open(cls, location: Location, at: int | None = None) -> "Snapshot":
        storage = existing_index(location)
        versions = version_numbers(storage)
        if not versions:
            check_latest_remains(storage)
            raise DistsubError(f"{storage.url} has no finished version yet; run distsub index")
        version = versions[-1] if at is None else at
        return cls(storage, read_manifest(storage, version))

    def group(self, name: str) -> Group:
        return Group(self.storage, name, self.manifest.row_counts.get(name))

    def table(self, name: str) -> list[Entry]:
        return from_columns(self.group(name))

    @cached_property
    def ids(self) -> Array:
        """Sorted. A model's position here is its row in every layer."""
        return self.models.column("id")

    @cached_property
    def models(self) -> Table:
        return Table([Part(self.group(part.group), part.rows, part.first) for part in self.manifest.models])

    @cached_property
    def failures(self) -> list[Entry]:
        return self.table(self.manifest.failures)

    @cached_property
    def fields(self) -> Rows:
        return Rows.of(self.storage, self.manifest.fields)

    @cached_property
    def template(self) -> Arrays:
        name = self.manifest.description.template
        return dict(self.group(name)) if name else {}


def _overtaken(storage: Storage, after: int) -> PassingError:
    return PassingError(
        f"another run committed version {after + 1} of {storage.url} first, so this one committed nothing; run it again"
    )


@contextmanager
def explained_if_overtaken(storage: Storage, after: int) -> Iterator[None]:
    """A run that commits removes all working files, and any other run then fails for want of its own."""
    try:
        yield
    except WorkingFileGoneError:
        if latest_number(storage) != after:
            raise _overtaken(storage, after) from None
        raise


def commit(storage: Storage, manifest: Manifest, after: int) -> Snapshot:
    """Publish the manifest as the version that follows `after`."""
    manifest = replace(manifest, version=after + 1, created=datetime.now(UTC).isoformat(timespec="seconds"))
    text = manifest.to_json()
    overtaken = latest_number(storage) != after
    if overtaken or not storage.put(manifest_key(manifest.version), text, only_if_absent=True):
        raise _overtaken(storage, after)
    with suppress(DistsubError):  # the version stands without it
        storage.put(SPARE_MANIFEST, text)
    return Snapshot(storage, manifest)
