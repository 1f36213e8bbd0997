"""The result of `distances`."""

import math
from typing import NotRequired, TypedDict

from distsub.results import Presentation


class MeasuredRecall(TypedDict):
    """The share of exact search's neighbours that a `sample` of queries got, and the lower end of its 95 % interval.

    `pairs` is the share of exact search's pairs that were matched. If the search was exact, all three shares are 1 and
    there is no sample.
    """

    measured: float
    at_least: float
    sample: int
    pairs: float


EXACT = MeasuredRecall(measured=1.0, at_least=1.0, sample=0, pairs=1.0)


class Written(TypedDict):
    """What `distances` wrote. `absent` counts the labelled models that the index or the method lacks."""

    method: str
    rule: str
    version: int
    out: str
    queries: int
    targets: int
    absent: int
    recall: NotRequired[MeasuredRecall]


def _per_cent(share: float) -> str:
    """Rounded down, so that only a perfect recall reads as 100."""
    return f"{math.floor(round(share * 1e4, 6)) / 100:g} %"


def recall_in_words(recall: MeasuredRecall) -> str:
    if not recall["sample"]:
        return "recall 100 %: the search was exact"
    return (
        f"recall {_per_cent(recall['measured'])} on a sample of {recall['sample']:,} queries (its 95 % interval starts "
        f"at {_per_cent(recall['at_least'])}), from {100 * recall['pairs']:.2g} % of the pairs"
    )


def present_written(result: Written) -> Presentation:
    lines = [
        f"wrote {result['out']}: {result['queries']:,} queries, {result['targets']:,} targets, by {result['method']}"
    ]
    if "recall" in result:
        lines.append(recall_in_words(result["recall"]))
    remarks = [f"{result['absent']:,} labelled models are absent"] if result["absent"] else []
    return Presentation(lines, remarks)
