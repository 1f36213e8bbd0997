"""What each verb returns, as typed dicts, and how that reads on a terminal and in Prefect."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict

from distsub.report import Table

_MOST_PROBLEMS = 50
_MOST_PRINTED_ROWS = 40


class Problem(TypedDict):
    """A file that something could not be done for."""

    id: str
    reason: str


@dataclass(frozen=True)
class Presentation:
    """A result for people."""

    output: Sequence[str | Table]
    #: For standard error: what a user should hear even when the result goes to a program.
    remarks: Sequence[str] = ()
    status: int = 0
    #: By key: the tables that a flow leaves in Prefect.
    artifacts: dict[str, list[Table]] = field(default_factory=dict)


def first_few(remarks: Iterable[str]) -> list[str]:
    every = list(remarks)
    if len(every) <= _MOST_PROBLEMS:
        return every
    return [*every[:_MOST_PROBLEMS], f"and {len(every) - _MOST_PROBLEMS:,} more; --json lists them all"]


def problem_remarks(state: str, problems: Iterable[Problem]) -> list[str]:
    return first_few(f"{state}: {each['id']}: {each['reason']}" for each in problems)


def absent_remarks(count: int) -> list[str]:
    return [f"{count:,} labelled models are absent"] if count else []


def report_remarks(result: Mapping[str, object]) -> list[str]:
    return [f"report: {result['report']}"] if "report" in result else []


def first_rows(table: Table) -> list[str | Table]:
    """As much of a table as suits a terminal, and a blank line; or nothing, if it is empty."""
    if len(table.rows) > _MOST_PRINTED_ROWS:
        note = f"and {len(table.rows) - _MOST_PRINTED_ROWS:,} more; --json lists them all"
        table = replace(table, rows=table.rows[:_MOST_PRINTED_ROWS], note=note)
    return [table, ""] if table.rows else []


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
