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
from distsub.results.search import Answer, Match, part_text
from distsub.runtime.cluster import Cluster


def _picture(kind: Kind, template: Arrays, file: InputFile) -> Array:
    return kind.picture(kind.describe(file, template), file)


def _subject(match: Match) -> tuple[str, tuple[int, ...]]:
    """Its id, and the numbers of the parts that matched."""
    if "part" not in match:
        return match["id"], ()
    return match["id"], tuple(match.get("parts", [match["part"]]))


def _detail(match: Match) -> str:
    details = [f"{match['distance']:.4f}"]
    if "part" in match:
        details.append(part_text(match))
    if match.get("stale"):
        details.append("stale")
    if "duplicates" in match:
        details.append(f"{1 + len(match['duplicates']):,} files")
    return ", ".join(details)


def query_page(
    gallery: Gallery, answers: Sequence[Answer], files: Sequence[GivenFile], reader: GivenReader, cluster: Cluster
) -> Page:
    """`files` are those of the first answers, as far as the page shows them. The other queries are by id."""
    shown = answers[:MOST_ROWS]
    ids = [answer["query"] for answer in shown[len(files) :]]
    matches = [match for answer in shown for match in answer["matches"][:MOST_IN_ROW]]
    ids += [match["id"] for match in matches if "part" not in match]
    drawn = thumbnails(gallery, gallery.positions(ids), cluster)
    pictures: dict[tuple[str, tuple[int, ...]], Array] = {
        (name, ()): each for name, each in zip(gallery.ids_at(list(drawn)), drawn.values(), strict=True)
    }
    note = "Nearest first, with their distances."
    if by_parts := [_subject(match) for match in matches if "part" in match]:
        from distsub.pipeline.pages.parts import highlights

        pictures |= highlights(gallery, by_parts, cluster)
        note += " Where a part of a file matched, its copies are orange."

    rows = []
    for number, answer in enumerate(shown):
        if "error" in answer:
            continue
        name = answer["query"]
        if number < len(files):
            picture = reader.apply(partial(_picture, gallery.kind, gallery.snapshot.template), files[number])
        else:
            picture = pictures[name, ()]
        row = [Thumbnail(picture, name, "query", "query")]
        for match in answer["matches"][:MOST_IN_ROW]:
            row.append(Thumbnail(pictures[_subject(match)], match["id"], _detail(match)))
        rows.append((name, row))
    sections: list[Section] = [Strips("Matches", rows, note)]
    failures = [(answer["query"], answer["error"]) for answer in answers if "error" in answer]
    if failures:
        sections.append(Table("Failed files", ["file", "reason"], failures[:MOST_TABLE_ROWS]))
    return Page("Nearest models", count_shown(len(answers), "queries"), sections)
