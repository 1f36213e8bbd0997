"""A kind of gallery supplies a reader and its representations. All that follows is written once for every kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import ClassVar

from distsub.arrays import Array, Arrays
from distsub.errors import DistsubError
from distsub.formats.names import format_of
from distsub.labels.classes import ViewColumn
from distsub.settings import Settings

KINDS = ("shape", "face", "hand")


@dataclass(frozen=True)
class InputFile:
    name: str
    data: bytes
    side_files: Mapping[str, bytes] = field(default_factory=dict)  #: the files that it refers to
    landmarks: tuple[float, ...] = ()  #: what the operator knows about it: a face's landmarks


@dataclass(frozen=True)
class Field:
    dimensions: tuple[str, ...]
    meaning: str


@dataclass(frozen=True)
class Kind(Settings):
    name: ClassVar[str]
    #: Of the reader and the representations. Raise it whenever any file would give other fields.
    revision: ClassVar[int]
    extensions: ClassVar[frozenset[str]]
    fields: ClassVar[Mapping[str, Field]]
    picture_fields: ClassVar[tuple[str, ...]]
    default_method: ClassVar[str]
    #: Samples are people's: the index is private, and classes are persons to identify.
    biometric: ClassVar[bool] = False
    #: How often the template is improved on a sample of files; 0 if there is no template.
    template_rounds: ClassVar[int] = 0
    #: How many numbers a landmark file gives for each sample.
    landmark_numbers: ClassVar[int] = 0
    view_column: ClassVar[ViewColumn | None] = None
    #: Roughly, to describe one file.
    file_seconds: ClassVar[float]

    @property
    def batch_size(self) -> int:
        """Files to a task and to a segment."""
        return 256

    def accepts(self, name: str) -> bool:
        return format_of(name).removesuffix(".gz") in self.extensions

    def side_files(self, name: str, data: bytes) -> list[str]:
        return []

    def describe(self, file: InputFile, template: Arrays) -> Arrays:
        """One file's stored fields."""
        raise NotImplementedError

    def template(self, described: Sequence[Arrays]) -> Arrays:
        """A better template from files described with the previous one; from no files, the one to start with."""
        return {}

    def stock(self, count: int) -> list[Arrays]:
        """The fields of procedural samples, to stand in where a gallery is too small to span a subspace."""
        return []

    def picture(self, fields: Arrays, file: InputFile | None) -> Array:
        """A small uint8 grey image: from the file if it is at hand, else from its stored fields."""
        raise NotImplementedError

    def steps(self, file: InputFile, template: Arrays) -> Arrays:
        """Pictures of a file's normalisation, by name, as far as it gets."""
        return {}

    def synthesise(self, seed: int, family: int, member: int, difficulty: float) -> tuple[str, bytes]:
        """The path, with its class as the folder, and the contents of one procedural sample."""
        raise NotImplementedError


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise DistsubError(f"unknown kind {name!r}; choose from {', '.join(KINDS)}")
    kind: Kind = import_module(f"distsub.{name}s.kind").KIND
    return kind
