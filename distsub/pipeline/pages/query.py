"""What the report of `query` shows."""

from collections.abc import Sequence
from functools import partial

from distsub.arrays import Array, Arrays
from distsub.kinds.base import InputFile, Kind
from distsub.pipeline.files.given import GivenFile, GivenReader
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pages import MOST_IN_ROW, MOST_ROWS, MOST_TABLE_ROWS, count_shown
from distsub.pipeline.pages.thumbnails import thumbnails
from distsub.report import Page, Section, Strips, Table, Thumbnail
from distsub.results.search import Answer
from distsub.runtime.cluster import Cluster


def _picture(kind: Kind, template: Arrays, file: InputFile) -> Array:
    return kind.picture(kind.describe(file, template), file)


def query_page(
    gallery: Gallery, answers: Sequence[Answer], files: Sequence[GivenFile], reader: GivenReader, cluster: Cluster
) -> Page:
    """`files` are those of the first answers, as far as the page shows them. The other queries are by id."""
    shown = answers[:MOST_ROWS]
    ids = [answer["query"] for answer in shown[len(files) :]]
    ids += [match["id"] for answer in shown for match in answer["matches"][:MOST_IN_ROW]]
    drawn = thumbnails(gallery, (gallery.position_of[name] for name in ids), cluster)
    pictures = {gallery.ids[position]: picture for position, picture in drawn.items()}

    rows = []
    for number, answer in enumerate(shown):
        if "error" in answer:
            continue
        name = answer["query"]
        if number < len(files):
            picture = reader.apply(partial(_picture, gallery.kind, gallery.snapshot.template), files[number])
        else:
            picture = pictures[name]
        row = [Thumbnail(picture, name, "query", "query")]
        for match in answer["matches"][:MOST_IN_ROW]:
            remark = ", stale" if match.get("stale") else ""
            row.append(Thumbnail(pictures[match["id"]], match["id"], f"{match['distance']:.4f}{remark}"))
        rows.append((name, row))
    sections: list[Section] = [Strips("Matches", rows, "Nearest first, with their distances.")]
    failures = [(answer["query"], answer["error"]) for answer in answers if "error" in answer]
    if failures:
        sections.append(Table("Failed files", ["file", "reason"], failures[:MOST_TABLE_ROWS]))
    return Page("Nearest models", count_shown(len(answers), "queries"), sections)
