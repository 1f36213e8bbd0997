"""What each verb returns, as typed dicts, and how that reads on a terminal and in Prefect."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from distsub.report import Table

_MOST_PROBLEMS = 50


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
