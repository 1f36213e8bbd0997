"""What the reports of `split`, `clusters` and `classify` show."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pages import MOST_ROWS, MOST_TABLE_ROWS, count_shown, write_page
from distsub.pipeline.pages.thumbnails import thumbnails
from distsub.report import Page, Section, Strips, Table, Thumbnail
from distsub.results.classes import (
    Classification,
    Suggestion,
    accuracy_table,
    class_text,
    classes_table,
    classification_summary,
    confusions_table,
)
from distsub.results.families import Families, families_summary, families_table
from distsub.results.splits import Split, sides_table, split_summary
from distsub.runtime.cluster import Cluster

Item = TypeVar("Item")
#: As many pictures as fit one line.
_IN_ROW = 7
_UNFOLDED_ROWS = 12
#: Of models that are shown each by itself.
_MOST_SINGLES = 6 * _IN_ROW
_MOST_CONFUSIONS = 12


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


def write_split_report(path: Path, gallery: Gallery, result: Split, side_of: dict[str, str], cluster: Cluster) -> None:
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
    write_page(path, Page("Split", split_summary(result), sections), gallery.kind.private)


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    """A few at even steps, from the first to the last."""
    steps = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[step] for step in steps.round().astype(int)]


def _singles(gallery: Gallery, title: str, shown: Sequence[_Shown], order: str, cluster: Cluster) -> list[Section]:
    heading = f"{len(shown):,} in all, {order}"
    if len(shown) > _MOST_SINGLES:
        heading += f"; the first {_MOST_SINGLES} are shown"
    return _strips(gallery, title, [(heading, shown[:_MOST_SINGLES])] if shown else [], "", cluster)


def write_families_report(path: Path, gallery: Gallery, result: Families, cluster: Cluster) -> None:
    families = result["families"]
    rows = []
    for family in families[:MOST_ROWS]:
        typical, *others = _spread(family["members"], _IN_ROW)
        row = [_Shown(typical, "typical", "query"), *map(_Shown, others)]
        rows.append((f"{family['label']}: {len(family['members']):,} models", row))
    note = f"{count_shown(len(families), 'families, by size')} Each row runs from the most typical member to the least."
    further = [_Shown(each["typical"], f"{each['label']}: {len(each['members']):,}") for each in families[MOST_ROWS:]]
    sections = [
        *_strips(gallery, "Families", rows, note, cluster),
        *_singles(gallery, "Further families", further, "each by its typical member", cluster),
        *_singles(gallery, "Odd ones out", list(map(_Shown, result["odd"])), "the loneliest first", cluster),
        *_bounded(replace(families_table(result), title="Sizes")),
    ]
    write_page(path, Page("Families", families_summary(result), sections), gallery.kind.private)


def _scores(gallery: Gallery, result: Classification, cluster: Cluster) -> list[Section]:
    bands = [
        (f"from {band['at_least']}", band["suggestions"], 100 * band["confidence"], band["accuracy"])
        for band in result["calibration"]
    ]
    rows = [
        (
            f"{len(each['ids']):,} of {each['label']} taken for {class_text(each['suggested'])}",
            [_Shown(name, tone="miss") for name in each["ids"][:_IN_ROW]],
        )
        for each in result["confusions"][:_MOST_CONFUSIONS]
    ]
    return [
        replace(accuracy_table(result), title="Accuracy", note="In per cent."),
        *_bounded(Table("Confidence", ["confidence", "suggestions", "expected right, %", "right, %"], bands)),
        *_strips(gallery, "Commonest confusions", rows, "", cluster),
        *_bounded(confusions_table(result)),
    ]


def _suggested(gallery: Gallery, result: Classification, cluster: Cluster) -> list[Section]:
    by_class: dict[str | None, list[Suggestion]] = defaultdict(list)
    for each in sorted(result["suggestions"], key=lambda each: -each["confidence"]):
        by_class[each["suggested"]].append(each)
    classes = sorted((each for each in result["classes"] if each["suggested"]), key=lambda each: -each["suggested"])
    rows = []
    for learnt in classes[:MOST_ROWS]:
        some = _spread(by_class[learnt["label"]], _IN_ROW - 1)
        row = [_Shown(learnt["example"], "labelled", "query")]
        row += [_Shown(each["id"], f"confidence {each['confidence']:.2f}") for each in some]
        rows.append((f"{learnt['label']}: {learnt['suggested']:,} suggested", row))
    note = f"{count_shown(len(classes), 'classes')} Each row runs from the surest suggestion to the least sure."
    nones = [_Shown(each["id"], f"closest: {each['likeliest']}") for each in reversed(by_class[None])]
    return [
        *_strips(gallery, "Suggestions", rows, note, cluster),
        *_singles(gallery, "Unlike any class", nones, "the least like first", cluster),
    ]


def write_classes_report(path: Path, gallery: Gallery, result: Classification, cluster: Cluster) -> None:
    doubtful = [
        _Shown(each["id"], f"{each['label']} \N{RIGHTWARDS ARROW} {class_text(each['suggested'])}", "miss")
        for each in result["doubtful"]
    ]
    sections = _scores(gallery, result, cluster) if "accuracy" in result else []
    sections += _suggested(gallery, result, cluster)
    sections += _singles(gallery, "Doubtful labels", doubtful, "the most doubtful first", cluster)
    sections += _bounded(classes_table(result))
    write_page(path, Page("Classes", classification_summary(result), sections), gallery.kind.private)
