"""What `duplicates` asks of a kind: which models are worth comparing, and whether two are copies."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, Protocol, TypeVar

from distsub.arrays import Array, Arrays

if TYPE_CHECKING:
    from distsub.kinds.base import InputFile


@dataclass(frozen=True)
class CopyOptions:
    mirrored: bool = False
    rescaled: bool = False
    #: In mean radii. If it is given, all that lies within it counts as a copy.
    tolerance: float | None = None


@dataclass(frozen=True)
class Match:
    """How the second of two files lies on the first."""

    is_copy: bool  #: or else only a near copy
    mirrored: bool
    scale: float  #: the second's size over the first's; exactly 1 for the same size
    deviation: float  #: in the first's mean radii
    #: Two copies of one first are surely copies of each other if their excesses add up to zero or less.
    excess: float
    distance: float  #: the deviation in the first file's numbers
    unit: str | None  #: of those numbers, if the files tell
    place: list[float]  #: where the deviation is largest, in the first file's coordinates
    transform: list[list[float]]  #: 4 x 4, from the second file's coordinates to the first's


class Weighed(Protocol):
    @property
    def nbytes(self) -> int: ...


Loaded = TypeVar("Loaded", bound=Weighed)


@dataclass(frozen=True)
class CopyTest(ABC, Generic[Loaded]):
    """Keys and signatures come from stored fields, and only propose. The files alone decide."""

    options: CopyOptions

    key_fields: ClassVar[tuple[str, ...]]
    signature_fields: ClassVar[tuple[str, ...]]
    #: Roughly, to load one file and compare it.
    file_seconds: ClassVar[float]

    @abstractmethod
    def keys(self, fields: Arrays) -> Array:
        """(model, reading, a few numbers). Near copies have readings that differ by at most 1 in every number."""

    @abstractmethod
    def signatures(self, fields: Arrays) -> Array:
        """(model, reading, many numbers). Near copies have readings within a Euclidean distance of 1."""

    @abstractmethod
    def load(self, file: "InputFile") -> Loaded:
        """All that `match` needs of a file."""

    @abstractmethod
    def match(self, first: Loaded, second: Loaded) -> Match | None:
        """None unless they are copies or near copies."""

    @abstractmethod
    def draw_difference(self, first: "InputFile", second: "InputFile", transform: Array) -> Sequence[Array]:
        """A colour picture of each, from one side, which shows where it departs from the other."""
