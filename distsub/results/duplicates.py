"""The result of `duplicates`."""

import math
from typing import NotRequired, TypedDict

from distsub.results import Presentation, Problem, counted, problem_remarks


class Member(TypedDict):
    """One file of a group, and how it relates to the group's first."""

    id: str
    index: str
    sha256: str
    relation: str
    scale: float
    mirrored: bool
    deviation: float  #: in mean radii


class Group(TypedDict):
    """Its `kind` is "identical" if all members have the same bytes, and "geometry" otherwise."""

    kind: str
    members: list[Member]


class NearCopies(TypedDict):
    """Two files that lie close together, but differ by more than rounding and tessellation explain."""

    ids: list[str]
    indexes: list[str]
    deviation: float  #: the largest distance between them, in the first file's units
    unit: str | None  #: such as "mm", if either file states its unit
    relative_deviation: float  #: in mean radii
    at: list[float]  #: where that is, in the first file's coordinates
    scale: float
    mirrored: bool
    transform: list[list[float]]  #: 4 x 4, from the second file's coordinates to the first's


class Contained(TypedDict):
    """The file `id` is a copy of a part of `container`, or each of its separate pieces is."""

    id: str
    container: str
    indexes: list[str]  #: of the two
    parts: list[int]  #: their numbers in the container
    copies: int  #: how often the container holds the file


class Duplicates(TypedDict):
    """`groups` has the ids of each group, and `details` has its members in full. `near` pairs are not copies.

    `contained` is there if an index has parts. A file that another contains is in no group for that.
    """

    groups: list[list[str]]
    details: list[Group]
    near: list[NearCopies]
    unchecked: list[Problem]
    note: str
    contained: NotRequired[list[Contained]]


def relation_text(member: Member) -> str:
    if member["scale"] != 1:
        return f"{member['relation']} x {member['scale']:.5g}"
    return member["relation"]


def deviation_text(near: NearCopies) -> str:
    decimals = 1 - math.floor(math.log10(near["deviation"] or 1e-6))  # finer digits would be the overlay's noise
    place = ", ".join(f"{round(each, decimals):z.7g}" for each in near["at"])
    text = f"up to {near['deviation']:.3g} {near['unit'] or 'units'} apart, at ({place})"
    if near["mirrored"]:
        text += ", mirrored"
    if near["scale"] != 1:
        text += f", rescaled x {near['scale']:.5g}"
    return text


def summary(result: Duplicates) -> str:
    groups = counted(len(result["groups"]), "group", "groups")
    text = f"{groups}."
    if result["near"]:
        text = f"{groups}, and {counted(len(result['near']), 'pair', 'pairs')} of near copies."
    if inner := by_inner_file(result):
        text += f" {counted(len(inner), 'file is', 'files are')} contained in others."
    return text


def holding_text(contained: Contained) -> str:
    parts = f"{'parts' if len(contained['parts']) > 1 else 'part'} {', '.join(map(str, contained['parts']))}"
    return parts if contained["copies"] == 1 else f"{parts} x {contained['copies']:,}"


def by_inner_file(result: Duplicates) -> list[list[Contained]]:
    """For each file that is contained in others, its pairs."""
    pairs: dict[tuple[str, str], list[Contained]] = {}
    for each in result.get("contained", ()):
        pairs.setdefault((each["indexes"][0], each["id"]), []).append(each)
    return list(pairs.values())


def _member_lines(members: list[Member]) -> list[str]:
    several_indexes = len({member["index"] for member in members}) > 1
    first_with_digest: dict[str, str] = {}
    lines = []
    for member in members:
        name = f"{member['index']}: {member['id']}" if several_indexes else member["id"]
        twin = first_with_digest.setdefault(member["sha256"], name)
        if member["relation"] == "first":
            lines.append(f"  {name}")
        elif twin != name:
            lines.append(f"  {name}  (identical to {twin})")
        else:
            lines.append(f"  {name}  ({relation_text(member)})")
    return lines


def _near_lines(near: NearCopies) -> list[str]:
    names = near["ids"]
    if len(set(near["indexes"])) > 1:
        names = [f"{index}: {name}" for index, name in zip(near["indexes"], names, strict=True)]
    return [f"near copies, not the same: {deviation_text(near)}", *(f"  ~ {name}" for name in names)]


def _contained_lines(pairs: list[Contained]) -> list[str]:
    prefixes = [f"{index}: " for index in pairs[0]["indexes"]]
    inner, outer = prefixes if prefixes[0] != prefixes[1] else ("", "")
    lines = [f"  > {outer}{each['container']}  ({holding_text(each)})" for each in pairs]
    return [f"{inner}{pairs[0]['id']} is contained in", *lines]


def present_duplicates(result: Duplicates) -> Presentation:
    lines = []
    for number, group in enumerate(result["details"], 1):
        what = "identical files" if group["kind"] == "identical" else "copies of one geometry"
        lines += [f"group {number}: {what}", *_member_lines(group["members"])]
    for near in result["near"]:
        lines += _near_lines(near)
    for pairs in by_inner_file(result):
        lines += _contained_lines(pairs)
    lines.append(f"{summary(result)} {result['note']}")
    return Presentation(lines, problem_remarks("not checked", result["unchecked"]))
