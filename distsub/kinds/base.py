"""A kind of gallery supplies a reader, its fields and its methods. All that follows is written once for every kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.errors import DistsubError
from distsub.evaluation.samples import Samples
from distsub.formats.names import format_of
from distsub.kinds.copies import CopyOptions, CopyTest
from distsub.kinds.method import Method, PlugIn
from distsub.labels.label import ViewColumn
from distsub.report import Section
from distsub.results.search import Overlay
from distsub.settings import Settings

if TYPE_CHECKING:
    from trimesh import PointCloud, Trimesh

    from distsub.kinds.parts import Splitter
    from distsub.kinds.study import Study

#: In a kind that has notes, the field that holds the number of a sample's note, or 0.
NOTE_FIELD = "note"


@dataclass(frozen=True)
class InputFile:
    name: str
    data: bytes
    side_files: Mapping[str, bytes] = field(default_factory=dict)  #: the files that it refers to
    landmarks: tuple[float, ...] = ()  #: from the operator's landmark file, if it has a row there


@dataclass(frozen=True)
class Field:
    dimensions: tuple[str, ...]
    meaning: str


@dataclass(frozen=True)
class Kind(Settings, ABC):
    """Its dataclass fields are its settings. docs/architecture.md says how to add one."""

    name: ClassVar[str]
    #: Of the reader and the fields. Raise it whenever any file would give other fields.
    revision: ClassVar[int]
    extensions: ClassVar[frozenset[str]]
    #: Those in which a small file cannot ask for much time or memory, as an archive or a scene of instances can.
    plain_formats: ClassVar[frozenset[str]] = frozenset()
    fields: ClassVar[Mapping[str, Field]]
    default_method: ClassVar[str]
    #: Roughly, to describe one file.
    file_seconds: ClassVar[float]

    #: The index, and all that is written from it, is readable by its owner alone.
    private: ClassVar[bool] = False
    #: No segment keeps the row of a removed file, so that pruning erases it.
    erases_removed: ClassVar[bool] = False
    #: Classes are people: `query` names one, and `verify` and `evaluate --enrol` apply.
    identifies_people: ClassVar[bool] = False
    #: `picture` does better with the file than with the stored fields alone.
    draws_from_file: ClassVar[bool] = False
    picture_fields: ClassVar[tuple[str, ...]]

    #: How often the template is improved on a sample of files; 0 if there is no template.
    template_rounds: ClassVar[int] = 0
    #: How many numbers a landmark file gives for each sample.
    landmark_numbers: ClassVar[int] = 0
    #: How many unlike views one subject has, such as a person's two hands.
    view_count: ClassVar[int] = 1
    #: The stored field that numbers a sample's view, and the label column that overrides it.
    view_field: ClassVar[str | None] = None
    view_column: ClassVar[ViewColumn | None] = None
    #: By number, from 1: what users are told about a sample that could be described only in part.
    notes: ClassVar[Mapping[int, str]] = {}

    @property
    def batch_size(self) -> int:
        """Files to a task and to a segment."""
        return 256

    @property
    @abstractmethod
    def methods(self) -> Mapping[str, Method]:
        """The built-in methods by name."""

    def plug_in_names(self) -> list[str]:
        """The methods that installed packages add."""
        return []

    def plug_in(self, name: str, form: str | None = None) -> PlugIn:
        """An installed package's method. Given the `form` that an index recorded, the package may be absent."""
        raise DistsubError(f"the kind {self.name!r} takes no plug-ins")

    def accepts(self, name: str) -> bool:
        return format_of(name).removesuffix(".gz") in self.extensions

    def side_files(self, name: str, data: bytes) -> list[str]:
        """The paths, from this file's folder, of the other files that `describe` needs."""
        return []

    @abstractmethod
    def describe(self, file: InputFile, template: Arrays) -> Arrays:
        """One file's stored fields."""

    def note(self, fields: Arrays) -> str | None:
        """On one sample."""
        return self.notes.get(int(fields.get(NOTE_FIELD, 0)))

    def template(self, described: Sequence[Arrays]) -> Arrays:
        """A better template from files described with the previous one; from no files, the one to start with."""
        return {}

    def synthetic_fields(self, count: int) -> list[Arrays]:
        """The fields of procedural samples, to fill up a training set that is too small to span a subspace."""
        return []

    @abstractmethod
    def picture(self, fields: Arrays, file: InputFile | None) -> Array:
        """A small uint8 grey image: from the file if it is at hand, else from its stored fields."""

    def steps(self, file: InputFile, template: Arrays) -> Arrays:
        """Pictures of a file's normalisation, by name, as far as it gets."""
        return {}

    def choose_views(self, samples: Samples, choice: str) -> Samples:
        """The samples of one view, or of all views side by side, as `evaluate --hands` asks."""
        raise DistsubError("--hands is for hand galleries")

    @abstractmethod
    def synthesise(self, seed: int, family: int, member: int, difficulty: float) -> tuple[str, bytes]:
        """The path, with its class as the folder, and the contents of one procedural sample.

        Consecutive members take the views in turn.
        """

    def tables(self, study: "Study") -> Iterable[Section]:
        """The thesis's tables and figures for this kind, measured on the study's gallery."""
        raise DistsubError(f"the thesis has no tables for {self.name}s")


@dataclass(frozen=True)
class PeopleKind(Kind):
    """Samples are of people."""

    private = True
    erases_removed = True
    identifies_people = True


@dataclass(frozen=True)
class MeshKind(Kind):
    """Files are surfaces, which can be laid on each other, split and deformed. Fields include `extent` and `unit`."""

    draws_from_file = True
    #: Raise it whenever any file would give other parts.
    parts_revision: ClassVar[int]

    @abstractmethod
    def splitter(self) -> "Splitter":
        """How `index --parts` finds the parts of a file."""

    @abstractmethod
    def mesh(self, file: InputFile, normalised: bool = False) -> "Trimesh | PointCloud":
        """The file's surface or points, in its own coordinates or as plug-ins see it."""

    @abstractmethod
    def compare(self, first: InputFile, second: InputFile) -> Overlay:
        """How best to lay the second surface on the first."""

    @abstractmethod
    def copy_test(self, options: CopyOptions) -> CopyTest[Any]:
        """How `duplicates` tells copies, and near copies, from other models."""

    @abstractmethod
    def deform(
        self, file: InputFile, rngs: Iterable[np.random.Generator], difficulty: float
    ) -> Iterator[tuple[str, bytes]]:
        """The extension and the contents of one deformed variant for each generator."""
