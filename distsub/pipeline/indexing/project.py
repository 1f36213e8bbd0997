"""Fields become features, on the workers."""

from functools import partial

import numpy as np

from distsub.arrays import ceil_div, spans
from distsub.pipeline.indexing.layers import Inputs, LayerDraft
from distsub.pipeline.projection import FEATURES, Projection
from distsub.runtime.cluster import Cluster
from distsub.store.groups import Group
from distsub.store.manifest import Layer
from distsub.store.rows import Rows

_SEGMENT_BYTES = 16 << 20
_FEWEST_ROWS = 16
_MOST_ROWS = 4096
#: Fewer rows than this are not worth a task of their own.
_LEAST_TASK = 256
_ROW_SECONDS = 3e-4


def _store(projection: Projection, fields: Rows) -> str:
    dimensions = {FEATURES: ("model", *projection.method.feature_dimensions)}
    return Group.write(fields.storage, FEATURES, {FEATURES: projection.features(fields)}, dimensions).name


def project(projection: Projection, draft: LayerDraft, inputs: Inputs, cluster: Cluster) -> Layer:
    """The layer of features. Only rows that the draft lacks are projected."""
    if not len(inputs.models):  # and perhaps no basis
        return draft.publish(inputs.models, _FEWEST_ROWS, cluster)
    positions = draft.lacking(inputs.models)
    positions = positions[inputs.rows[positions].storage_order()]
    segment_rows = int(np.clip(_SEGMENT_BYTES // projection.matcher().row_bytes, _FEWEST_ROWS, _MOST_ROWS))
    a_workers_share = max(ceil_div(len(positions), cluster.width), _LEAST_TASK)
    parts = [positions[span] for span in spans(len(positions), min(segment_rows, a_workers_share))]
    fields = [inputs.rows[part] for part in parts]
    segments = cluster.gather(partial(_store, projection), fields, _ROW_SECONDS * len(positions))
    for segment, part in zip(segments, parts, strict=True):
        draft.add(segment, inputs.models.keys(draft.key)[part])
    return draft.publish(inputs.models, segment_rows, cluster)
