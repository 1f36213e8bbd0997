"""What every method provides."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from distsub.arrays import Array, Arrays
from distsub.matching import Matcher
from distsub.settings import Settings
from distsub.subspaces.streams import Stream

Basis = Mapping[str, Array]
Projector = Callable[[Arrays], Array]
Shared = TypeVar("Shared")


@dataclass(frozen=True)
class Training:
    fields: Stream  #: of blocks {field name: array}
    classes: Array  #: a number for each row
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, compute: Callable[[], Shared]) -> Shared:
        """A stage that several methods of one run share, such as the training poses."""
        if (len(self.classes), key) not in self.memo:
            self.memo[len(self.classes), key] = compute()
        result: Shared = self.memo[len(self.classes), key]
        return result


@dataclass(frozen=True)
class Method(Settings):
    #: Raise it whenever the same fields and basis would give other features.
    revision: ClassVar[int] = 1
    #: The ways to match that it offers, its default first.
    rules: ClassVar[tuple[str, ...]]
    feature_dimensions: ClassVar[tuple[str, ...]]

    @property
    def inputs(self) -> tuple[str, ...]:
        """The stored fields that it reads."""
        raise NotImplementedError

    def stock(self, count: int) -> int:
        """How many stock samples should join a training set of this size."""
        return 0

    def fit(self, training: Training) -> Arrays:
        raise NotImplementedError

    def projector(self, basis: Basis) -> Projector:
        """From a block of fields to its features."""
        raise NotImplementedError

    def matcher(self, basis: Basis, rule: str) -> Matcher:
        raise NotImplementedError

    def posed(self, features: Array, chosen: Array) -> Array:
        """Features as the `cpca` rule would find them if each model were in its chosen pose."""
        raise NotImplementedError
