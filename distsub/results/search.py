"""The results of searching and comparing."""

from typing import NotRequired, TypedDict

from distsub.report import Table
from distsub.results import Presentation, first_few
from distsub.results.distances import MeasuredRecall, recall_in_words

#: So that `distsub verify ... && unlock` is safe.
REJECTED = 3


class Match(TypedDict):
    """After re-ranking or fusion, matches are in the order of their `score`.

    A match is `stale` if its file could not be read by the last run, so that the distance is to its earlier contents.

    A shape has its `extent` along its principal axes, longest first, in its file's `unit`, which is None if the file
    states none. `relative_size` is its longest extent over the query's, with units converted.

    If a part of the file is nearer than the whole, `part` has its number and `copies` how often the file holds it;
    the distance and the sizes are then the part's. A query in separate pieces may match several `parts`.

    `duplicates` has the ids that `distinct` has folded into the match.
    """

    id: str
    distance: float
    score: NotRequired[float]
    stale: NotRequired[bool]
    extent: NotRequired[list[float]]
    unit: NotRequired[str | None]
    relative_size: NotRequired[float]
    part: NotRequired[int]
    copies: NotRequired[int]
    parts: NotRequired[list[int]]
    duplicates: NotRequired[list[str]]


class Identification(TypedDict, total=False):
    """`person` is None if nobody is within the threshold, or if there is no threshold, as `undecided` explains."""

    person: str | None
    distance: float
    threshold: float
    undecided: str
    note: str


class Answer(Identification):
    """One query's matches, nearest first. A file that could not be read has none, and an `error`.

    If a `recall` was asked for, it has what a search of this width found for the index's sample.

    For faces and hands it also names the `person`, which is None if nobody is within the `threshold`. A `note`
    says so if the sample could be described only in part.
    """

    query: str
    matches: list[Match]
    error: NotRequired[str]
    recall: NotRequired[MeasuredRecall]


class Verdict(TypedDict):
    """A `note` says so if the sample could be described only in part."""

    person: str
    accepted: bool
    distance: float
    threshold: float
    note: NotRequired[str]


class Overlay(TypedDict):
    transform: list[list[float]]
    scale: float
    mirrored: bool
    deviation: float


class Comparison(Overlay):
    """The 4 x 4 `transform` takes the second mesh's coordinates to the first's.

    `scale` is the second's size over the first's, and `deviation` the largest gap that is left, in mean radii.
    """

    distance: float


def _with_note(line: str, result: Answer | Verdict) -> str:
    return f"{line} ({result['note']})" if "note" in result else line


def _heading(answer: Answer) -> str:
    if "person" not in answer:
        return answer["query"]
    return _with_note(f"{answer['query']}: {answer['person'] or answer.get('undecided', 'nobody matches')}", answer)


def part_text(match: Match) -> str:
    """Of a match by a part."""
    if "parts" in match:
        return f"parts {', '.join(map(str, match['parts']))}"
    if match["copies"] > 1:
        return f"part {match['part']} x {match['copies']:,}"
    return f"part {match['part']}"


def _remarks(match: Match) -> str:
    remarks = []
    if "part" in match:
        remarks.append(part_text(match))
    if "extent" in match:
        extent = " x ".join(f"{float(f'{length:.4g}'):g}" for length in match["extent"])
        remarks.append(f"{extent} {match['unit'] or 'units'}, {match['relative_size']:.3g} of the query's size")
    if "duplicates" in match:
        remarks.append(f"stands for {1 + len(match['duplicates']):,} files")
    return "; ".join(remarks)


def present_answers(answers: list[Answer]) -> Presentation:
    lines = []
    failures = []
    rows = []
    for answer in answers:
        if "error" in answer:
            failures.append(f"failed: {answer['query']}: {answer['error']}")
            continue
        lines.append(_heading(answer))
        if not answer["matches"]:
            lines.append("      no matches")
        for rank, match in enumerate(answer["matches"], 1):
            remarks = _remarks(match)
            line = f"{rank:4}  {match['distance']:.4f}  {match['id']}"
            if match.get("stale"):
                line += "  (stale)"
            lines.append(f"{line}  ({remarks})" if remarks else line)
            rows.append((answer["query"], rank, match["id"], f"{match['distance']:.4f}", remarks))
        if "recall" in answer:
            lines.append(f"      {recall_in_words(answer['recall'])}")
    table = Table("", ["query", "rank", "id", "distance", "remarks"], rows)
    return Presentation(lines, first_few(failures), artifacts={"distsub-matches": [table]})


def present_verdict(result: Verdict) -> Presentation:
    evidence = f"distance {result['distance']:.4f} from {result['person']}, threshold {result['threshold']:.4f}"
    evidence = _with_note(evidence, result)
    if result["accepted"]:
        return Presentation([f"accepted: {evidence}"])
    return Presentation([f"rejected: {evidence}"], status=REJECTED)


def present_comparison(result: Comparison) -> Presentation:
    mirrored = " (mirrored)" if result["mirrored"] else ""
    lines = [
        f"distance   {result['distance']:.6f}",
        f"scale      {result['scale']:.6g}{mirrored}",
        f"deviation  {result['deviation']:.6f} mean radii",
        "transform from the second to the first:",
    ]
    for row in result["transform"]:
        lines.append("".join(f"{value:18.10g}" for value in row))
    return Presentation(lines)
