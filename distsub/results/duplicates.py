"""The result of `duplicates`."""

from typing import TypedDict

from distsub.results import Presentation, Problem, problem_remarks


class Member(TypedDict):
    """One file of a group, and how it relates to the group's first."""

    id: str
    index: str
    sha256: str
    relation: str
    scale: float
    mirrored: bool
    deviation: float


class Group(TypedDict):
    kind: str
    members: list[Member]


class Duplicates(TypedDict):
    """`groups` has the ids of each group, and `details` has its members in full."""

    groups: list[list[str]]
    details: list[Group]
    unchecked: list[Problem]
    note: str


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
        elif member["scale"] != 1:
            lines.append(f"  {name}  ({member['relation']} x {member['scale']:.5g})")
        else:
            lines.append(f"  {name}  ({member['relation']})")
    return lines


def present_duplicates(result: Duplicates) -> Presentation:
    lines = []
    for number, group in enumerate(result["details"], 1):
        what = "identical files" if group["kind"] == "identical" else "copies of one geometry"
        lines += [f"group {number}: {what}", *_member_lines(group["members"])]
    lines.append(f"{len(result['groups']):,} groups. {result['note']}")
    return Presentation(lines, problem_remarks("not checked", result["unchecked"]))
