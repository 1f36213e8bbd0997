"""The field of a method that does not read its kind's: described by a plug-in, or given as vectors."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from distsub.arrays import positions_in, spans
from distsub.errors import DistsubError
from distsub.kinds.method import OWN_FIELD, PlugIn
from distsub.pipeline.files.read import CHANGED, FilesToRead
from distsub.pipeline.indexing.describe import Describer, Destination
from distsub.pipeline.indexing.layers import LayerDraft
from distsub.pipeline.indexing.vectors import VectorFile
from distsub.store import coverage
from distsub.store.catalog import Entry, content, id_and_content
from distsub.store.groups import Group
from distsub.store.receipts import read_receipts
from distsub.store.storage import Storage
from distsub.store.table import Table
from distsub.store.versions import Snapshot

#: Rows of a segment: at most 64 MB, since a row has at most 65,536 numbers.
SEGMENT_ROWS = 256
_VECTOR_SEGMENT_BYTES = 16 << 20


@dataclass(frozen=True)
class Drafted:
    draft: LayerDraft
    missing: list[Entry]  #: the models without a row, each with its reason
    receipts: set[str]  #: the segments whose receipts were taken up or written


def _without_row(model: Entry, reason: str) -> Entry:
    return Entry(model.id, model.size, stamp="", reason=reason)


def _inherit(draft: LayerDraft, previous: Snapshot | None, name: str) -> Table:
    """The models whose rows were inherited."""
    if not previous or name not in previous.manifest.methods:
        return Table([])
    models = coverage.covered_models(previous, previous.manifest.methods[name])
    draft.inherit(previous.manifest.inputs_of(name), models, previous.damaged)
    return models.where(draft.has(models))


def _check_one_shape(name: str, storage: Storage, segments: Iterable[str]) -> None:
    shapes = {Group(storage, segment).array(OWN_FIELD).shape[1:] for segment in segments}
    if len(shapes) > 1:
        raise DistsubError(f"the plug-in {name} must give all files one shape of array, but gave {sorted(shapes)[:2]}")


def from_plug_in(
    name: str, plug_in: PlugIn, models: Table, previous: Snapshot | None, storage: Storage, describer: Describer
) -> Drafted:
    """Describe the models that have no row yet. Those that failed before are among them."""
    draft = LayerDraft(storage, plug_in.identity(describer.kind))
    _inherit(draft, previous, name)
    oldest = [segment for segment in draft.sizes if previous and segment not in previous.damaged][:1]
    segments = [draft.take_up(receipt) for receipt in read_receipts(storage, draft.identity)]
    tried = draft.lacking(models)
    destination = Destination(storage, draft.identity, {})
    reasons: dict[str, str] = {}
    for receipt, failures in describer.store(plug_in.describe, FilesToRead.of(models, tried), destination):
        if receipt:
            segments.append(draft.take_up(receipt))
        reasons |= {failure.id: failure.reason for failure in failures}
    _check_one_shape(name, storage, [*segments, *oldest])

    missing = []
    reason_by_content: dict[Hashable, str] = {}
    for model in models.where(~draft.has(models)):  # of a file's copies, the first is the one that was tried
        reason = reason_by_content.setdefault(content(model), reasons.get(model.id, CHANGED))
        missing.append(_without_row(model, reason))
    return Drafted(draft, missing, set(segments))


def _add_vectors(draft: LayerDraft, given: VectorFile, models: Table) -> None:
    is_given = np.fromiter((name in given.row_of for name in models.all_ids()), bool, len(models))
    lacking = np.flatnonzero(is_given & ~draft.has(models))
    for span in spans(len(lacking), max(_VECTOR_SEGMENT_BYTES // given.row_bytes, SEGMENT_ROWS)):
        segment = Group.write(draft.storage, "fields", {OWN_FIELD: given.rows(models.ids(lacking[span]))})
        draft.add(segment.name, models.keys(draft.key)[lacking[span]])


def _follow_moves(draft: LayerDraft, inherited: Table, models: Table) -> None:
    gone = inherited.where(positions_in(models.keys(draft.key), inherited.keys(draft.key)) < 0)
    if len(gone):
        origins = positions_in(gone.keys(content), models.keys(content))
        has_moved = origins >= 0
        draft.share(models.keys(draft.key)[has_moved], gone.keys(draft.key)[origins[has_moved]])


def from_vectors(
    name: str, given: VectorFile | None, models: Table, previous: Snapshot | None, storage: Storage, erase: bool
) -> Drafted:
    """A new file replaces all rows. With none, a model keeps its row until its contents change, even if it moves."""
    if given:
        identity = given.identity
    else:
        assert previous is not None
        identity = previous.manifest.inputs_of(name).identity
    # Users give vectors by id, so two copies of one file may have different ones.
    draft = LayerDraft(storage, identity, id_and_content, erase)
    inherited = _inherit(draft, previous, name)
    if given:
        _add_vectors(draft, given, models)
    if inherited is not models:
        _follow_moves(draft, inherited, models)
    missing = [_without_row(model, "has no vector") for model in models.where(~draft.has(models))]
    return Drafted(draft, missing, set())
