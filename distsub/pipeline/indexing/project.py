"""Fields become features, on the workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distsub.arrays import Array, spans
from distsub.kinds.method import Method, Projector
from distsub.pipeline.indexing.changes import content
from distsub.pipeline.indexing.layers import LayerDraft
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import Entry
from distsub.store.groups import Group
from distsub.store.manifest import Layer
from distsub.store.rows import Rows

FEATURES = "features"
_SEGMENT_BYTES, _MOST_ROWS = 16 << 20, 4096
ROW_SECONDS = 3e-4


@dataclass(frozen=True)
class Projection:
    method: Method
    basis: Group

    @cached_property
    def projector(self) -> Projector:
        return self.method.projector(self.basis)

    def __reduce__(self) -> tuple[object, ...]:
        return Projection, (self.method, self.basis)

    def features(self, fields: Rows) -> Array:
        parts = fields.by_segment()
        blocks = [self.projector(fields[positions].read_all(self.method.inputs)) for positions in parts]
        features: Array = np.concatenate(blocks)[np.argsort(np.concatenate(parts))]
        return features

    def store(self, fields: Rows) -> str:
        dimensions = {FEATURES: ("model", *self.method.feature_dimensions)}
        return Group.write(self.basis.storage, FEATURES, {FEATURES: self.features(fields)}, dimensions).name

    def segment_rows(self) -> int:
        row_bytes = self.method.matcher(self.basis, self.method.rules[0]).row_bytes
        return min(max(_SEGMENT_BYTES // row_bytes, 16), _MOST_ROWS)


def project(
    projection: Projection, draft: LayerDraft, models: Sequence[Entry], fields: Rows, purge: bool, cluster: Cluster
) -> Layer:
    """The layer of features for these models; only contents that the draft lacks are projected."""
    missing = {key: at for at, key in enumerate(map(content, models)) if key not in draft.places}
    contents, rows = list(missing), fields[np.array(list(missing.values()), int)]
    order, full = rows.storage_order(), projection.segment_rows()
    size = min(full, max(-(-len(order) // cluster.width), 256))
    parts = [order[span] for span in spans(len(order), size)]
    names = cluster.gather(projection.store, [rows[part] for part in parts], ROW_SECONDS * len(order))
    for name, part in zip(names, parts, strict=True):
        draft.add(name, [contents[at] for at in part])
    return draft.publish(models, full, purge, cluster)
