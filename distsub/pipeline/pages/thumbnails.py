"""Pictures of indexed models: from their files where those are at hand, else from their stored fields."""

from collections.abc import Iterable
from functools import partial

from distsub.arrays import Array, spans
from distsub.errors import DistsubError
from distsub.kinds.base import InputFile, Kind
from distsub.pipeline.files.read import original
from distsub.pipeline.files.source import Source
from distsub.pipeline.gallery import Gallery
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import Entry
from distsub.store.rows import Rows

_BATCH = 16
_PICTURE_SECONDS = 0.01


def _file_at_hand(kind: Kind, source: Source, entry: Entry) -> InputFile | None:
    if not kind.draws_from_file:
        return None
    try:
        return original(source, kind, entry)
    except DistsubError:
        return None


def _draw(kind: Kind, source: Source, batch: tuple[list[Entry], Rows]) -> list[Array]:
    entries, rows = batch
    stored = rows.read_all(kind.picture_fields)
    pictures = []
    for at, entry in enumerate(entries):
        fields = {name: values[at] for name, values in stored.items()}
        pictures.append(kind.picture(fields, _file_at_hand(kind, source, entry)))
    return pictures


def thumbnails(gallery: Gallery, positions: Iterable[int], cluster: Cluster) -> dict[int, Array]:
    wanted = sorted({int(at) for at in positions})
    entries = gallery.entries(wanted)
    batches = [(entries[span], gallery.snapshot.fields[wanted[span]]) for span in spans(len(wanted), _BATCH)]
    work = partial(_draw, gallery.kind, gallery.source)
    drawn = cluster.stage("draw", cluster.gather, work, batches, _PICTURE_SECONDS * len(wanted))
    pictures = [picture for batch in drawn for picture in batch]
    return dict(zip(wanted, pictures, strict=True))
