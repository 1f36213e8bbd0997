"""What the reports of `split`, `clusters` and `classify` show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pages import MOST_ROWS, MOST_TABLE_ROWS, count_shown
from distsub.pipeline.pages.thumbnails import thumbnails
from distsub.report import Page, Section, Strips, Table, Thumbnail
from distsub.results.organising import Split, sides_table, split_summary
from distsub.runtime.cluster import Cluster

#: As many pictures as fit one line.
_IN_ROW = 7
_UNFOLDED_ROWS = 12


class _Shown(NamedTuple):
    id: str
    detail: str = ""
    tone: str = ""


def _strips(
    gallery: Gallery, title: str, rows: Sequence[tuple[str, Sequence[_Shown]]], note: str, cluster: Cluster
) -> list[Section]:
    """No section at all, if there is nothing to show."""
    if not rows:
        return []
    pictures = thumbnails(gallery, [gallery.position_of[each.id] for _, row in rows for each in row], cluster)
    drawn = [
        (heading, [Thumbnail(pictures[gallery.position_of[each.id]], *each) for each in row]) for heading, row in rows
    ]
    return [Strips(title, drawn, note)]


def _bounded(table: Table) -> list[Section]:
    if not table.rows:
        return []
    note = table.note
    if len(table.rows) > MOST_TABLE_ROWS:
        note += f" These are the first {MOST_TABLE_ROWS} of {len(table.rows):,}."
    return [replace(table, rows=table.rows[:MOST_TABLE_ROWS], note=note, folded=len(table.rows) > _UNFOLDED_ROWS)]


def split_page(gallery: Gallery, result: Split, side_of: dict[str, str], cluster: Cluster) -> Page:
    header = ["class", *(side["name"] for side in result["sides"])]
    by_class = Table("Classes", header, [(row["label"], *row["models"]) for row in result["classes"]])
    rows = [
        (f"{len(ids):,} models in {side_of[ids[0]]}", [_Shown(name) for name in ids[:_IN_ROW]])
        for ids in result["groups"][:MOST_ROWS]
    ]
    note = count_shown(len(result["groups"]), "groups, by size")
    sections = [
        replace(sides_table(result), title="Sides"),
        *_bounded(by_class),
        *_strips(gallery, "Kept together", rows, note, cluster),
    ]
    return Page("Split", split_summary(result), sections)
