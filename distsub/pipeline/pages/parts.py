"""Pictures of files with parts highlighted; or, where a file is not at hand, of the part alone from its fields."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from distsub.arrays import Array, Arrays, spans
from distsub.errors import BadFileError, DistsubError
from distsub.kinds.base import MeshKind
from distsub.pipeline.files.limited import is_small_and_plain, limited
from distsub.pipeline.files.read import original
from distsub.pipeline.files.source import Source
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.parts import Parts
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import Entry
from distsub.store.rows import Rows

#: A model's id, and the numbers of some of its parts.
Chosen = tuple[str, tuple[int, ...]]
_BATCH = 8
_PICTURE_SECONDS = 0.05


class _Subject(NamedTuple):
    entry: Entry
    numbers: tuple[int, ...]
    whole: Rows
    first_part: Rows


def _only_row(rows: Rows, names: Iterable[str]) -> Arrays:
    return {name: values[0] for name, values in rows.read_all(names).items()}


def _from_file(kind: MeshKind, source: Source, fields: Arrays, subject: _Subject) -> Array:
    return kind.splitter().picture(fields, original(source, kind, subject.entry), subject.numbers)


def _picture(kind: MeshKind, source: Source | None, subject: _Subject) -> Array:
    if source:
        draw = partial(_from_file, kind, source, _only_row(subject.whole, kind.picture_fields))
        with suppress(DistsubError):  # the whole source may be out of reach
            drawn = limited(draw, subject, is_small_and_plain(kind, subject.entry.id, subject.entry.size))
            if not isinstance(drawn, BadFileError):
                return drawn
    return kind.picture(_only_row(subject.first_part, kind.picture_fields), None)


def _draw(kind: MeshKind, source: Source | None, batch: list[_Subject]) -> list[Array]:
    return [_picture(kind, source, subject) for subject in batch]


def highlights(gallery: Gallery, chosen: Iterable[Chosen], cluster: Cluster) -> dict[Chosen, Array]:
    kind = gallery.mesh_kind("--parts")
    parts = Parts(gallery.snapshot)
    wanted = sorted(set(chosen))
    positions = gallery.positions(name for name, _ in wanted).tolist()
    subjects = []
    for (_, numbers), position, entry in zip(wanted, positions, gallery.entries(positions), strict=True):
        first_part = parts.rows_of(position)[numbers[0] - 1]
        subjects.append(_Subject(entry, numbers, gallery.snapshot.fields[[position]], parts.fields[[first_part]]))
    work = partial(_draw, kind, gallery.source if parts.can_split_again(kind) else None)
    batches = [subjects[span] for span in spans(len(subjects), _BATCH)]
    drawn = cluster.stage("draw parts", cluster.gather, work, batches, _PICTURE_SECONDS * len(subjects))
    return dict(zip(wanted, (picture for batch in drawn for picture in batch), strict=True))
