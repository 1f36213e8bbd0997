"""One file of a source, read with its side files, hashed and described. This is what runs in the sandbox."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from distsub import limits
from distsub.arrays import Arrays
from distsub.errors import BadFileError, DistsubError, UnavailableFileError
from distsub.kinds.base import InputFile, Kind
from distsub.locations import Location, absolute
from distsub.pipeline.files.source import Source
from distsub.runtime.sandbox import guarded
from distsub.store.catalog import Entry


class Candidate(NamedTuple):
    entry: Entry  #: as the listing found it
    landmarks: tuple[float, ...] = ()


def load(source: Source, kind: Kind, name: str, landmarks: tuple[float, ...] = ()) -> tuple[InputFile, str]:
    """A file, and the stamps of its side files from before they were read."""
    data, sides, stamps = source.read(name), {}, {}
    for reference in kind.side_files(name, data):
        side = source.side_id(name, reference)
        stamps[side] = source.stamp(side)
        limits.check(
            len(data) + sum(size for size, _ in stamps.values()), limits.FILE_BYTES, "bytes with its side files"
        )
        try:
            sides[reference] = source.read(side)
        except BadFileError as error:
            raise UnavailableFileError(f"its side file {side} {error}") from None
    return InputFile(name, data, sides, landmarks), json.dumps(stamps) if stamps else ""


def digest(file: InputFile) -> str:
    """SHA-256 of the file, followed by whatever else decides its fields."""
    total = hashlib.sha256(file.data)
    for part in (*file.side_files.values(), *([json.dumps(file.landmarks).encode()] if file.landmarks else [])):
        total.update(hashlib.sha256(part).digest())
    return total.hexdigest()


def original(source: Source, kind: Kind, entry: Entry) -> InputFile:
    """A model's file, if it is still as it was when indexed."""
    file = load(source, kind, entry.id)[0]
    if digest(file) != entry.sha256:
        raise BadFileError("has changed since it was indexed")
    return file


def failed(entry: Entry, error: BadFileError) -> Entry:
    reason = " ".join(str(error).split())[:500].encode(errors="backslashreplace").decode()
    return entry._replace(sha256="", reason=reason, retry=isinstance(error, UnavailableFileError))


@dataclass(frozen=True)
class Reader:
    source: Source
    kind: Kind
    template: Arrays | None  #: None to hash the file only

    def __call__(self, candidate: Candidate) -> tuple[Entry, Arrays]:
        file, sides = load(self.source, self.kind, candidate.entry.id, candidate.landmarks)
        entry, template = candidate.entry._replace(side_files=sides, sha256=digest(file)), self.template
        fields = {} if template is None else guarded(lambda each: self.kind.describe(each, template), file)
        # A failure keeps its side files' stamps, so that it is tried again when one of them changes.
        return (failed(entry, fields), {}) if isinstance(fields, BadFileError) else (entry, fields)  # type: ignore[return-value]


def open_file(location: Location, kind: Kind, home: str = "", landmarks: tuple[float, ...] = ()) -> InputFile:
    """A file that a user names. Its side files may lie in its folder, or anywhere in `home` if it is in there."""
    text = str(location)
    path = absolute(text) if "://" in text else f"{absolute(Path(text).parent)}/{Path(text).name}"
    root = home if home and path.startswith(f"{home}/") else path.rpartition("/")[0] or "/"
    return load(Source.at(root), kind, path.removeprefix(root).lstrip("/"), landmarks)[0]


def describe_file(location: Location, kind: Kind, template: Arrays, home: str = "") -> Arrays:
    fields = guarded(lambda each: kind.describe(open_file(each, kind, home), template), location)
    if isinstance(fields, DistsubError):
        raise type(fields)(f"{location}: {fields}")
    return fields
