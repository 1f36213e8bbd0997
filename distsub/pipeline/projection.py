"""A method with its stored basis: what turns fields into features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distsub.arrays import Array
from distsub.kinds.method import Method, Projector
from distsub.matching import Matcher
from distsub.store.groups import Group
from distsub.store.rows import Rows

#: The one array of a segment of features.
FEATURES = "features"


@dataclass(frozen=True)
class Projection:
    method: Method
    basis: Group

    def __reduce__(self) -> tuple[object, ...]:
        return Projection, (self.method, self.basis)  # a worker reads the basis itself

    @cached_property
    def projector(self) -> Projector:
        return self.method.projector(self.basis)

    def matcher(self, rule: str | None = None) -> Matcher:
        return self.method.matcher(self.basis, rule or self.method.rules[0])

    def features(self, fields: Rows) -> Array:
        """Of stored fields, read a segment at a time."""
        parts = fields.by_segment()
        blocks = [self.projector(fields[positions].read_all(self.method.inputs)) for positions in parts]
        features: Array = np.concatenate(blocks)[np.argsort(np.concatenate(parts))]
        return features
