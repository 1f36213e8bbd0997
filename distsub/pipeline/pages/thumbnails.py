"""Pictures of indexed models: from their files where those are at hand, else from their stored fields."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from distsub.arrays import Array, Arrays, spans
from distsub.errors import BadFileError, DistsubError
from distsub.kinds.base import Kind
from distsub.pipeline.files.limited import is_small_and_plain, limited
from distsub.pipeline.files.read import original
from distsub.pipeline.files.source import Source
from distsub.pipeline.gallery import Gallery
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import Entry
from distsub.store.rows import Rows

_BATCH = 16
_PICTURE_SECONDS = 0.01


def _from_file(kind: Kind, source: Source, fields: Arrays, entry: Entry) -> Array:
    return kind.picture(fields, original(source, kind, entry))


def _picture(kind: Kind, source: Source, fields: Arrays, entry: Entry) -> Array:
    if kind.draws_from_file:
        harmless = is_small_and_plain(kind, entry.id, entry.size)
        with suppress(DistsubError):  # the whole source may be out of reach
            drawn = limited(partial(_from_file, kind, source, fields), entry, harmless)
            if not isinstance(drawn, BadFileError):
                return drawn
    return kind.picture(fields, None)


def _draw(kind: Kind, source: Source, batch: tuple[list[Entry], Rows]) -> list[Array]:
    entries, rows = batch
    stored = rows.read_all(kind.picture_fields)
    pictures = []
    for at, entry in enumerate(entries):
        fields = {name: values[at] for name, values in stored.items()}
        pictures.append(_picture(kind, source, fields, entry))
    return pictures


def thumbnails(gallery: Gallery, positions: Iterable[int], cluster: Cluster) -> dict[int, Array]:
    wanted = sorted({int(at) for at in positions})
    entries = gallery.entries(wanted)
    batches = [(entries[span], gallery.snapshot.fields[wanted[span]]) for span in spans(len(wanted), _BATCH)]
    work = partial(_draw, gallery.kind, gallery.source)
    drawn = cluster.stage("draw", cluster.gather, work, batches, _PICTURE_SECONDS * len(wanted))
    pictures = [picture for batch in drawn for picture in batch]
    return dict(zip(wanted, pictures, strict=True))
