"""What `index --parts` asks of a kind. A file's parts are numbered from 1, the largest first."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from distsub.arrays import Array, Arrays
from distsub.kinds.base import Field, InputFile

if TYPE_CHECKING:
    from trimesh import PointCloud, Trimesh

#: What a part has beside its kind's fields.
PART_FIELDS = {
    "copies": Field((), "how often its file holds it"),
    "apart": Field((), "how many of those stand apart, and not in a larger part"),
    "share": Field((), "the share of the file's area that the copies which stand apart have"),
}
#: A query in separate pieces is matched by so many of them at most.
MOST_QUERY_PARTS = 16


class DescribedParts(NamedTuple):
    rows: list[Arrays]
    left_out: str  #: why these are not all, if they are not


class Splitter(ABC):
    @abstractmethod
    def describe(self, file: InputFile) -> DescribedParts:
        """The fields of a file's distinct parts. A file that is all one piece has none."""

    @abstractmethod
    def describe_query(self, file: InputFile) -> list[Arrays]:
        """Of those that stand apart only, up to MOST_QUERY_PARTS."""

    @abstractmethod
    def loader(self, file: InputFile) -> Callable[[int], Any]:
        """From a part's number to all that the kind's `CopyTest.match` needs of it."""

    @abstractmethod
    def mesh(self, file: InputFile, number: int, normalised: bool) -> "Trimesh | PointCloud":
        """A part's first copy, as `MeshKind.mesh` gives a file."""

    @abstractmethod
    def picture(self, fields: Arrays, file: InputFile, numbers: Sequence[int]) -> Array:
        """The file as the kind draws it with its stored fields, with all copies of these parts in colour."""
