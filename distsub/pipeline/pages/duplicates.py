"""What the report of `duplicates` shows: every group and all near copies, on as many pages as they need."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from distsub.arrays import Array, spans
from distsub.errors import BadFileError
from distsub.kinds.base import Kind
from distsub.kinds.copies import CopyOptions, CopyTest
from distsub.pipeline.files.outputs import writing
from distsub.pipeline.files.read import original
from distsub.pipeline.files.source import Source
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pages import MOST_IN_ROW, MOST_ROWS, write_page
from distsub.pipeline.pages.thumbnails import thumbnails
from distsub.report import Page, Section, Strips, Table, Thumbnail
from distsub.results.duplicates import (
    Contained,
    Duplicates,
    Member,
    NearCopies,
    by_inner_file,
    deviation_text,
    holding_text,
    relation_text,
    summary,
)
from distsub.runtime.cluster import Cluster
from distsub.runtime.sandbox import Allowance, run_each
from distsub.store.catalog import Entry

_NEAR_NOTE = (
    "These are not the same part. Red marks where each departs from the other, and a ring marks the largest "
    "deviation, which may be hidden from this side."
)
_CONTAINED_NOTE = (
    "The first of each row is a part of the others, where its copies are orange. These are not duplicates."
)
_PAIRS_A_TASK = 4
_PAIR_SECONDS = 0.1
_Pair = tuple[list[tuple[Source, Entry]], Array]


def write_duplicates_report(path: Path, galleries: Sequence[Gallery], found: Duplicates, cluster: Cluster) -> None:
    report = _Report({gallery.url: gallery for gallery in galleries}, found, cluster)
    rows = max(1, len(found["details"]), len(found["near"]), len(by_inner_file(found)))
    if path.is_symlink() or (path.exists() and not path.is_file()):  # as /dev/stdout, with no room beside it
        write_page(path, Page("Duplicates", summary(found), report.sections(slice(0, rows))))
        return
    pages = list(spans(rows, MOST_ROWS))
    names = [path.name, *(f"{path.stem}.page-{number}{path.suffix}" for number in range(2, len(pages) + 1))]
    for position, shown in enumerate(pages):
        page = Page("Duplicates", summary(found), report.sections(shown), names, position)
        write_page(path.with_name(names[position]), page)
    _remove_further_pages(path, kept=names)


def _remove_further_pages(path: Path, kept: list[str]) -> None:
    """Those of an earlier, longer report would name files as copies that may no longer be."""
    further = re.compile(rf"{re.escape(path.stem)}\.page-\d+{re.escape(path.suffix)}")
    with writing(path):
        for each in path.parent.iterdir():
            if further.fullmatch(each.name) and each.name not in kept:
                each.unlink()


class _Report:
    def __init__(self, galleries: dict[str, Gallery], found: Duplicates, cluster: Cluster) -> None:
        self._galleries = galleries
        self._found = found
        self._cluster = cluster

    def sections(self, shown: slice) -> list[Section]:
        groups = [group["members"] for group in self._found["details"][shown]]
        near = self._found["near"][shown]
        unchecked = [(each["id"], each["reason"]) for each in self._found["unchecked"]]
        sections: list[Section] = []
        if groups or shown.start == 0:
            sections += self._groups(dict(enumerate(groups, shown.start + 1)))
        if near:
            sections.append(self._near(near))
        if contained := by_inner_file(self._found)[shown]:
            sections += self._contained(contained)
        if unchecked and shown.start == 0:
            sections.append(Table("Not checked", ["id", "reason"], unchecked, folded=len(unchecked) > MOST_ROWS))
        return sections

    def _name(self, url: str, name: str) -> str:
        if len(self._galleries) > 1:
            return f"{url}: {name}"
        return name

    def _groups(self, groups: dict[int, list[Member]]) -> list[Section]:
        drawn = [member for members in groups.values() for member in members[:MOST_IN_ROW]]
        pictures = self._pictures([(member["index"], member["id"]) for member in drawn])
        rows = []
        further = []
        for number, members in groups.items():
            row = [self._thumbnail(member, pictures) for member in members[:MOST_IN_ROW]]
            rows.append((f"Group {number}: {len(members):,} files", row))
            for member in members[MOST_IN_ROW:]:
                further.append((number, self._name(member["index"], member["id"]), relation_text(member)))
        sections: list[Section] = [Strips("Groups", rows, self._found["note"], detailed=True)]
        if further:
            note = f"The first {MOST_IN_ROW} of a group are drawn above."
            sections.append(Table("Further members", ["group", "id", "relation"], further, note, folded=True))
        return sections

    def _contained(self, contained: list[list[Contained]]) -> list[Section]:
        from distsub.pipeline.pages.parts import highlights

        drawn = [each for pairs in contained for each in pairs[:MOST_IN_ROW]]
        pictures = self._pictures([(each["indexes"][0], each["id"]) for each in drawn])
        highlighted = {}
        for url in {each["indexes"][1] for each in drawn}:
            chosen = [(each["container"], tuple(each["parts"])) for each in drawn if each["indexes"][1] == url]
            highlighted[url] = highlights(self._galleries[url], chosen, self._cluster)
        rows = []
        further = []
        for pairs in contained:
            inner_url, url = pairs[0]["indexes"]
            name = self._name(inner_url, pairs[0]["id"])
            row = [Thumbnail(pictures[inner_url, pairs[0]["id"]], name, tone="query")]
            for each in pairs[:MOST_IN_ROW]:
                picture = highlighted[url][each["container"], tuple(each["parts"])]
                row.append(Thumbnail(picture, self._name(url, each["container"]), holding_text(each)))
            rows.append((f"{name} is contained in", row))
            further += [(name, self._name(url, each["container"]), holding_text(each)) for each in pairs[MOST_IN_ROW:]]
        sections: list[Section] = [Strips("Contained files", rows, _CONTAINED_NOTE, detailed=True)]
        if further:
            sections.append(Table("Further containers", ["file", "container", "as"], further, folded=True))
        return sections

    def _pictures(self, files: list[tuple[str, str]]) -> dict[tuple[str, str], Array]:
        """Of files given by their index and their id."""
        pictures = {}
        for url, gallery in self._galleries.items():
            positions = [gallery.position_of[name] for index, name in files if index == url]
            for position, picture in thumbnails(gallery, positions, self._cluster).items():
                pictures[url, gallery.ids[position]] = picture
        return pictures

    def _thumbnail(self, member: Member, pictures: dict[tuple[str, str], Array]) -> Thumbnail:
        picture = pictures[member["index"], member["id"]]
        tone = "query" if member["relation"] == "first" else ""
        return Thumbnail(picture, self._name(member["index"], member["id"]), relation_text(member), tone)

    def _near(self, near: list[NearCopies]) -> Strips:
        kind = next(iter(self._galleries.values())).mesh_kind("duplicates")
        pairs = [self._pair(each) for each in near]
        batches = [pairs[span] for span in spans(len(pairs), _PAIRS_A_TASK)]
        draw = partial(_draw_difference, kind, kind.copy_test(CopyOptions()))
        work = partial(run_each, draw, allowance=Allowance())
        drawn = self._cluster.stage("draw", self._cluster.gather, work, batches, _PAIR_SECONDS * len(pairs))
        rows: list[tuple[str, list[Thumbnail]]] = []
        for each, pictures in zip(near, (pair for batch in drawn for pair in batch), strict=True):
            names = list(map(self._name, each["indexes"], each["ids"]))
            if isinstance(pictures, BadFileError):  # one has changed within the last moments
                rows.append((f"{' and '.join(names)}: {deviation_text(each)}", []))
            else:
                rows.append((deviation_text(each), list(map(Thumbnail, pictures, names))))
        return Strips("Near copies", rows, _NEAR_NOTE, detailed=True)

    def _pair(self, near: NearCopies) -> _Pair:
        files = []
        for url, name in zip(near["indexes"], near["ids"], strict=True):
            gallery = self._galleries[url]
            files.append((gallery.source, gallery.entries([gallery.position_of[name]])[0]))
        return files, np.array(near["transform"])


def _draw_difference(kind: Kind, test: CopyTest[Any], pair: _Pair) -> Sequence[Array]:
    files, transform = pair
    first, second = (original(source, kind, entry) for source, entry in files)
    return test.draw_difference(first, second, transform)
