"""Pictures of indexed models: from their files where those are at hand, else from their stored fields."""

from collections.abc import Iterable
from functools import partial

from distsub.arrays import Array, spans
from distsub.errors import BadFileError, DistsubError
from distsub.kinds.base import Kind
from distsub.pipeline.files.read import original
from distsub.pipeline.files.source import Source
from distsub.pipeline.gallery import Gallery
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import Entry, from_columns
from distsub.store.rows import Rows


def _draw(kind: Kind, source: Source, job: tuple[list[Entry], Rows]) -> list[Array]:
    entries, rows = job
    fields, pictures = rows.read_all(kind.picture_fields), []
    for at, entry in enumerate(entries):
        try:
            file = None if kind.biometric else original(source, kind, entry)
        except (BadFileError, DistsubError):
            file = None
        pictures.append(kind.picture({name: values[at] for name, values in fields.items()}, file))
    return pictures


def thumbnails(gallery: Gallery, positions: Iterable[int], cluster: Cluster) -> dict[int, Array]:
    wanted = sorted({int(at) for at in positions})
    entries = from_columns(
        {name: values[wanted] for name, values in gallery.snapshot.group(gallery.manifest.models).items()}
    )
    jobs = [(entries[span], gallery.snapshot.fields[wanted[span]]) for span in spans(len(wanted), 16)]
    drawn = cluster.stage(
        "draw", cluster.gather, partial(_draw, gallery.kind, gallery.source), jobs, 0.01 * len(wanted)
    )
    return dict(zip(wanted, (picture for batch in drawn for picture in batch), strict=True))
