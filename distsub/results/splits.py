"""The result of `split`."""

from typing import NotRequired, TypedDict

from distsub.report import Table
from distsub.results import Presentation, Problem, absent_remarks, first_few, problem_remarks, report_remarks

#: A side that is further from its share, in points, is remarked on.
_SHARE_MISSED = 2


class Side(TypedDict):
    """Its `share` of the models, and the share that was `wanted`, are in per cent."""

    name: str
    models: int
    share: float
    wanted: float


class ClassSides(TypedDict):
    """How many of a class's models each side has."""

    label: str
    models: list[int]


class Split(TypedDict):
    """`groups` are the ids that were kept together, the largest first.

    With `extend`, `kept` counts the models that stay on their earlier side, and `moved` names those that could not.
    `left_out` are the copies that `keep_one` passed over. `absent` counts the labelled models that the index lacks.
    """

    out: str
    models: int
    absent: int
    sides: list[Side]
    classes: list[ClassSides]
    groups: list[list[str]]
    kept: int
    moved: list[str]
    left_out: list[str]
    unchecked: list[Problem]
    report: NotRequired[str]


def sides_table(result: Split) -> Table:
    rows = [(side["name"], side["models"], side["share"], side["wanted"]) for side in result["sides"]]
    return Table("", ["side", "models", "per cent", "wanted"], rows)


def split_summary(result: Split) -> str:
    together = sum(map(len, result["groups"]))
    text = f"{result['models']:,} models, of which {together:,} were kept with their copies, near copies or variants."
    if result["kept"]:
        text += f" {result['kept']:,} are on their earlier side."
    if result["left_out"]:
        text += f" {len(result['left_out']):,} further copies are left out."
    return text


def present_split(result: Split) -> Presentation:
    remarks = problem_remarks("not checked, so kept with all that are like it", result["unchecked"])
    remarks += first_few(f"moved to the side of its relatives: {name}" for name in result["moved"])
    if any(abs(side["share"] - side["wanted"]) > _SHARE_MISSED for side in result["sides"]):
        largest = max(map(len, result["groups"]), default=1)
        causes = f"there are {result['models']:,} models, up to {largest:,} in a group"
        if result["kept"]:
            causes += f", and {result['kept']:,} keep their side"
        remarks.append(f"the shares are missed by over {_SHARE_MISSED} points: {causes}")
    remarks += absent_remarks(result["absent"]) + report_remarks(result)
    table = sides_table(result)
    return Presentation([table, split_summary(result)], remarks, artifacts={"distsub-split": [table]})
