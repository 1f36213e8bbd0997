"""One file of a source, read with its side files, hashed and described. This is what runs in the sandbox."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from distsub import limits
from distsub.arrays import Array, Arrays
from distsub.errors import BadFileError, DistsubError, UnavailableFileError
from distsub.kinds.base import InputFile, Kind
from distsub.pipeline.files.source import Source
from distsub.runtime.sandbox import guarded
from distsub.store.catalog import Entry
from distsub.store.table import Table

Describe = Callable[[InputFile], Arrays]
CHANGED = "has changed since it was indexed"
_LONGEST_REASON = 500


class FileToRead(NamedTuple):
    entry: Entry  #: as the listing found it
    landmarks: tuple[float, ...] = ()


@dataclass(frozen=True)
class FilesToRead:
    """They become Python objects only a batch at a time."""

    sizes: Array
    take: Callable[[slice], list[FileToRead]]

    @classmethod
    def of(cls, models: Table, positions: Array) -> "FilesToRead":
        sizes = models.column("size")[positions]
        return cls(sizes, lambda span: list(map(FileToRead, models.entries(positions[span]))))

    def __len__(self) -> int:
        return len(self.sizes)


class Loaded(NamedTuple):
    file: InputFile
    #: As `Entry.side_files`. They are taken before the side files are read, so that no change is missed.
    side_file_stamps: str


def load(source: Source, kind: Kind, name: str, landmarks: tuple[float, ...] = ()) -> Loaded:
    data = source.read(name)
    side_files = {}
    stamps = {}
    for reference in kind.side_files(name, data):
        side_file = source.side_file_id(name, reference)
        stamps[side_file] = source.stamp(side_file)
        total_size = len(data) + sum(size for size, _ in stamps.values())
        limits.check(total_size, limits.FILE_BYTES, "bytes with its side files")
        try:
            side_files[reference] = source.read(side_file)
        except BadFileError as error:
            raise UnavailableFileError(f"its side file {side_file} {error}") from None
    return Loaded(InputFile(name, data, side_files, landmarks), json.dumps(stamps) if stamps else "")


def digest(file: InputFile) -> str:
    """SHA-256 of the file, followed by whatever else decides its fields."""
    others = list(file.side_files.values())
    if file.landmarks:
        others.append(json.dumps(file.landmarks).encode())
    total = hashlib.sha256(file.data)
    for other in others:
        total.update(hashlib.sha256(other).digest())
    return total.hexdigest()


def original(source: Source, kind: Kind, entry: Entry) -> InputFile:
    """A model's file, if it is still as it was when indexed."""
    file = load(source, kind, entry.id).file
    if digest(file) != entry.sha256:
        raise BadFileError(CHANGED)
    return file


def failed(entry: Entry, error: BadFileError) -> Entry:
    one_line = " ".join(str(error).split())
    reason = one_line[:_LONGEST_REASON].encode(errors="backslashreplace").decode()
    return entry._replace(sha256="", reason=reason, retry=isinstance(error, UnavailableFileError))


@dataclass(frozen=True)
class Reader:
    source: Source
    kind: Kind
    describe: Describe | None  #: None to hash the file only

    def __call__(self, candidate: FileToRead) -> tuple[Entry, Arrays]:
        file, stamps = load(self.source, self.kind, candidate.entry.id, candidate.landmarks)
        entry = candidate.entry._replace(side_files=stamps, sha256=digest(file))
        if self.describe is None:
            return entry, {}
        outcome = guarded(self.describe, file)
        if isinstance(outcome, BadFileError):
            # A failure keeps its side files' stamps, so that it is tried again when one of them changes.
            return failed(entry, outcome), {}
        if isinstance(outcome, DistsubError):
            raise outcome
        return entry, outcome
