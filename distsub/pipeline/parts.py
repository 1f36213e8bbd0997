"""The parts of an open index: whose each is, and where its rows are."""

from functools import cached_property

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.kinds.base import MeshKind
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pairs.tiles import ModelSet
from distsub.settings import fingerprint
from distsub.store.manifest import Layer
from distsub.store.rows import Rows
from distsub.store.versions import Snapshot


def parts_identity(kind: MeshKind, fields: Layer) -> str:
    """Of the parts' fields, beside this layer of whole models."""
    return fingerprint(fields.identity, "parts", kind.parts_revision)


class Parts:
    """They lie model by model, and within a model by their numbers. A part's place in that order is its row."""

    def __init__(self, snapshot: Snapshot) -> None:
        assert snapshot.manifest.parts
        self._snapshot = snapshot
        self._stored = snapshot.manifest.parts
        counts = snapshot.group(self._stored.counts)["counts"]
        #: (model + 1,) the row of each model's first part.
        self.starts: Array = np.append(0, np.cumsum(counts))
        #: (part,) the position of each part's model.
        self.owners: Array = np.arange(len(counts)).repeat(counts)

    def __len__(self) -> int:
        return len(self.owners)

    def rows_of(self, position: int) -> Array:
        return np.arange(self.starts[position], self.starts[position + 1])

    def number(self, row: int) -> int:
        return int(row - self.starts[self.owners[row]]) + 1

    @cached_property
    def fields(self) -> Rows:
        return Rows.of(self._snapshot.storage, self._stored.fields)

    def features(self, method: str) -> ModelSet:
        return ModelSet.of(Rows.of(self._snapshot.storage, self._stored.features[method]))

    def can_split_again(self, kind: MeshKind) -> bool:
        """Whether this release would find the same parts in a file, under the same numbers."""
        manifest = self._snapshot.manifest
        is_same_reader = manifest.description.revision == kind.revision
        return is_same_reader and self._stored.fields.identity == parts_identity(kind, manifest.fields)


def current_parts(gallery: Gallery) -> Parts:
    """For work that splits the files again."""
    if not gallery.manifest.parts:
        raise DistsubError(f"{gallery.url} has no parts; run distsub index on it with --parts")
    parts = Parts(gallery.snapshot)
    if not parts.can_split_again(gallery.mesh_kind("--parts")):
        raise DistsubError(f"{gallery.url} has parts from another distsub release; run distsub index on it again")
    return parts


def check_part(gallery: Gallery, position: int, number: int) -> None:
    count = len(current_parts(gallery).rows_of(position))
    if not 1 <= number <= count:
        raise DistsubError(f"{gallery.ids_at([position])[0]} has {count} parts, so no part {number}")
