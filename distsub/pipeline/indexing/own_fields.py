"""The field of a method that does not read its kind's: described by a plug-in, or given as vectors."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import islice

from distsub.arrays import spans
from distsub.errors import DistsubError
from distsub.kinds.method import OWN_FIELD, PlugIn
from distsub.pipeline.files.read import CHANGED, Candidate
from distsub.pipeline.indexing.describe import Describer, Destination
from distsub.pipeline.indexing.layers import LayerDraft
from distsub.pipeline.indexing.vectors import VectorFile
from distsub.store import coverage
from distsub.store.catalog import Entry, content
from distsub.store.groups import Group
from distsub.store.receipts import read_receipts
from distsub.store.storage import Storage
from distsub.store.versions import Snapshot

#: Rows of a segment: at most 64 MB, since a row has at most 65,536 numbers.
SEGMENT_ROWS = 256
_VECTOR_SEGMENT_BYTES = 16 << 20


def _id_and_content(model: Entry) -> Hashable:
    """Users give vectors by id, so two copies of one file may have different ones."""
    return model.id, model.sha256


@dataclass(frozen=True)
class Drafted:
    draft: LayerDraft
    missing: list[Entry]  #: the models without a row, each with its reason
    receipts: set[str]  #: the segments whose receipts were taken up or written


def _without_row(model: Entry, reason: str) -> Entry:
    return Entry(model.id, model.size, stamp="", reason=reason)


def _inherit(draft: LayerDraft, previous: Snapshot | None, name: str) -> list[Entry]:
    """The models whose rows were inherited."""
    if not previous or name not in previous.manifest.methods:
        return []
    models = coverage.covered_models(previous, previous.manifest.methods[name])
    draft.inherit(previous.manifest.inputs_of(name), models, previous.damaged)
    return [model for model in models if draft.has(model)]


def _check_one_shape(name: str, draft: LayerDraft, new_segments: Sequence[str]) -> None:
    oldest = [segment for segment, _ in islice(draft.places.values(), 1)]
    segments = [*new_segments, *oldest]
    shapes = {Group(draft.storage, segment).array(OWN_FIELD).shape[1:] for segment in segments}
    if len(shapes) > 1:
        raise DistsubError(f"the plug-in {name} must give all files one shape of array, but gave {sorted(shapes)[:2]}")


def from_plug_in(
    name: str,
    plug_in: PlugIn,
    models: Sequence[Entry],
    previous: Snapshot | None,
    storage: Storage,
    describer: Describer,
) -> Drafted:
    """Describe the models that have no row yet. Those that failed before are among them."""
    draft = LayerDraft(storage, plug_in.identity(describer.kind))
    _inherit(draft, previous, name)
    receipts = read_receipts(storage, draft.identity)
    for receipt in receipts:
        draft.add(receipt.segment, receipt.entries)
    lacking = {content(model): model for model in models if not draft.has(model)}
    candidates = [Candidate(model) for model in lacking.values()]
    written, failures = describer.store(plug_in.describe, candidates, Destination(storage, draft.identity, {}))
    for receipt in written:
        draft.add(receipt.segment, receipt.entries)
    segments = [receipt.segment for receipt in (*receipts, *written)]
    _check_one_shape(name, draft, segments)

    reasons = {failure.id: failure.reason for failure in failures}
    missing = []
    for model in models:
        if not draft.has(model):
            tried = lacking[content(model)]
            missing.append(_without_row(model, reasons.get(tried.id, CHANGED)))
    return Drafted(draft, missing, set(segments))


def from_vectors(
    name: str,
    given: VectorFile | None,
    models: Sequence[Entry],
    previous: Snapshot | None,
    storage: Storage,
    erase: bool,
) -> Drafted:
    """A new file replaces all rows. With none, a model keeps its row until its contents change, even if it moves."""
    if given:
        identity = given.identity
    else:
        assert previous is not None
        identity = previous.manifest.inputs_of(name).identity
    draft = LayerDraft(storage, identity, _id_and_content, erase)
    inherited = _inherit(draft, previous, name)
    if given:
        lacking = [model for model in models if model.id in given.row_of and not draft.has(model)]
        for span in spans(len(lacking), max(_VECTOR_SEGMENT_BYTES // given.row_bytes, SEGMENT_ROWS)):
            segment = Group.write(storage, "fields", {OWN_FIELD: given.rows(lacking[span])})
            draft.add(segment.name, lacking[span])
    present = set(map(draft.key, models))
    moved = {content(model): draft.places[draft.key(model)] for model in inherited if draft.key(model) not in present}
    for model in models:
        if content(model) in moved:
            draft.places.setdefault(draft.key(model), moved[content(model)])
    missing = [_without_row(model, "has no vector") for model in models if not draft.has(model)]
    return Drafted(draft, missing, set())
