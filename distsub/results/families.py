"""The result of `clusters`."""

from typing import NotRequired, TypedDict

from distsub.report import Table
from distsub.results import Presentation, counted, first_rows, report_remarks


class Family(TypedDict):
    """Its `members` run from the most typical to the least."""

    label: str
    typical: str
    members: list[str]


class Families(TypedDict):
    """The `families` by size, and the `odd` ones out, the loneliest first.

    `absent` counts the models that the method has no row for.
    """

    method: str
    models: int
    absent: int
    families: list[Family]
    odd: list[str]
    report: NotRequired[str]


def families_table(result: Families) -> Table:
    rows = [(family["label"], len(family["members"]), family["typical"]) for family in result["families"]]
    return Table("", ["family", "models", "typical member"], rows)


def families_summary(result: Families) -> str:
    families = counted(len(result["families"]), "family", "families")
    return f"{result['models']:,} models: {families}, and {counted(len(result['odd']), 'odd one', 'odd ones')} out."


def present_families(result: Families) -> Presentation:
    table = families_table(result)
    odd = Table("", ["odd ones out"], [(name,) for name in result["odd"]])
    remarks = [f"{result['method']} has no row for {result['absent']:,} models"] if result["absent"] else []
    output = [*first_rows(table), *first_rows(odd), families_summary(result)]
    return Presentation(output, remarks + report_remarks(result), artifacts={"distsub-families": [table]})
