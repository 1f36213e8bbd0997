"""What every method provides: a basis fitted on fields, features under that basis, and a way to match them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from distsub.arrays import Array, Arrays
from distsub.matching import Matcher
from distsub.report import Strips
from distsub.settings import Settings, fingerprint
from distsub.subspaces.streams import Stream

if TYPE_CHECKING:
    from distsub.kinds.base import InputFile, Kind

Basis = Mapping[str, Array]
#: From a block of fields to its features.
Projector = Callable[[Arrays], Array]
Shared = TypeVar("Shared")
#: The rule by which labels choose each model's pose. It gives an upper bound, and is no way to search.
KNOWN_POSES = "known"
#: The one field of a method that does not read its kind's fields.
OWN_FIELD = "descriptor"


@dataclass(frozen=True)
class Training:
    fields: Stream  #: of blocks {field name: array}
    classes: Array  #: a number for each row
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, name: Hashable, compute: Callable[[], Shared]) -> Shared:
        """A stage that several methods of one run share, such as the training poses."""
        key = (len(self.classes), name)
        if key not in self.memo:
            self.memo[key] = compute()
        result: Shared = self.memo[key]
        return result


@dataclass(frozen=True)
class Method(Settings, ABC):
    """Its dataclass fields are its settings. docs/architecture.md says how to add one."""

    #: Raise it whenever the same fields and basis would give other features.
    revision: ClassVar[int] = 1
    #: The ways to match poses that it offers, its default first.
    rules: ClassVar[tuple[str, ...]]
    feature_dimensions: ClassVar[tuple[str, ...]]
    #: Its basis is fitted with class labels. It then records whom it has seen, and follows the number of classes.
    supervised: ClassVar[bool] = False
    #: None if it reads its kind's fields. Otherwise it has OWN_FIELD, and this says where that comes from.
    form: ClassVar[str | None] = None
    #: Shown at its features in the dataset.
    features_meaning: ClassVar[str] = "compare rows with distsub.feature_distances"

    @property
    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The stored fields that it reads."""

    def synthetic_count(self, count: int) -> int:
        """How many procedural samples should join a training set of this size."""
        return 0

    @abstractmethod
    def fit(self, training: Training) -> Arrays:
        """The basis."""

    @abstractmethod
    def projector(self, basis: Basis) -> Projector: ...

    @abstractmethod
    def matcher(self, basis: Basis, rule: str) -> Matcher: ...

    def unsupervised_matcher(self, basis: Basis, rule: str) -> Matcher:
        """A matcher that uses nothing learnt from labels, to score samples whose labels the basis has seen."""
        return self.matcher(basis, rule)

    def basis_pictures(self, name: str, basis: Basis) -> list[Strips]:
        """What the basis looks like, for the report of `evaluate`."""
        return []


class KnownPoses(ABC):
    """What a method with the rule KNOWN_POSES provides too."""

    @abstractmethod
    def known_poses(self, fields: Stream, classes: Array) -> Array:
        """For each row, the pose that best fits its class."""

    @abstractmethod
    def posed(self, features: Array, chosen: Array) -> Array:
        """Features as that rule's matcher would find them if each model were in its chosen pose."""


@dataclass(frozen=True)
class PlugIn(Method):
    """A method from an installed package, which describes each file by itself."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return (OWN_FIELD,)

    @property
    @abstractmethod
    def release(self) -> str:
        """Changes whenever the package may describe a file differently. Raises if the package is absent."""

    def identity(self, kind: "Kind") -> str:
        """Of the fields that it gives for files that this kind reads."""
        return fingerprint(kind.name, kind.revision, self.form, self.release)

    @abstractmethod
    def describe(self, file: "InputFile") -> Arrays:
        """One file's OWN_FIELD."""

    def synthetic_fields(self, count: int) -> list[Arrays]:
        """As the kind's method of this name."""
        return []
