"""What the report of `duplicates` shows."""

from collections.abc import Sequence

from distsub.arrays import Array
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pages import MOST_IN_ROW, MOST_ROWS, MOST_TABLE_ROWS, count_shown
from distsub.pipeline.pages.thumbnails import thumbnails
from distsub.report import Page, Section, Strips, Table, Thumbnail
from distsub.results.duplicates import Duplicates, Member
from distsub.runtime.cluster import Cluster


def _thumbnail(member: Member, picture: Array) -> Thumbnail:
    if member["relation"] == "first":
        return Thumbnail(picture, member["id"], "first", "query")
    if member["scale"] != 1:
        return Thumbnail(picture, member["id"], f"{member['relation']} x {member['scale']:.4g}")
    return Thumbnail(picture, member["id"], member["relation"])


def duplicates_page(galleries: Sequence[Gallery], found: Duplicates, cluster: Cluster) -> Page:
    groups = [group["members"] for group in found["details"][:MOST_ROWS]]
    shown = [member for members in groups for member in members[:MOST_IN_ROW]]
    pictures = {}
    for gallery in galleries:
        positions = [gallery.position_of[member["id"]] for member in shown if member["index"] == gallery.url]
        for position, picture in thumbnails(gallery, positions, cluster).items():
            pictures[gallery.url, gallery.ids[position]] = picture

    rows = []
    for members in groups:
        row = [_thumbnail(member, pictures[member["index"], member["id"]]) for member in members[:MOST_IN_ROW]]
        rows.append((f"{members[0]['id']}: {len(members)} files", row))
    sections: list[Section] = [Strips("Groups", rows, found["note"])]
    unchecked = [(each["id"], each["reason"]) for each in found["unchecked"][:MOST_TABLE_ROWS]]
    if unchecked:
        sections.append(Table("Not checked", ["id", "reason"], unchecked))
    return Page("Duplicates", count_shown(len(found["groups"]), "groups"), sections)
