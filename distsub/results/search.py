"""The results of searching and comparing."""

from typing import NotRequired, TypedDict

from distsub.results import Presentation, first_few

#: So that `distsub verify ... && unlock` is safe.
REJECTED = 3


class Match(TypedDict):
    """After re-ranking, matches are in the order of their `score`.

    A match is `stale` if its file could not be read by the last run, so that the distance is to its earlier contents.
    """

    id: str
    distance: float
    score: NotRequired[float]
    stale: NotRequired[bool]


class Identification(TypedDict, total=False):
    """`person` is None if nobody is within the threshold, or if there is no threshold, as `undecided` explains."""

    person: str | None
    distance: float
    threshold: float
    undecided: str


class Answer(Identification):
    """One query's matches, nearest first. A file that could not be read has none, and an `error`.

    For faces and hands it also names the `person`, which is None if nobody is within the `threshold`.
    """

    query: str
    matches: list[Match]
    error: NotRequired[str]


class Verdict(TypedDict):
    person: str
    accepted: bool
    distance: float
    threshold: float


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


class Written(TypedDict):
    """What `distances` wrote. `absent` counts the labelled models that the index or the method lacks."""

    method: str
    rule: str
    version: int
    out: str
    queries: int
    targets: int
    absent: int


def _heading(answer: Answer) -> str:
    if "person" not in answer:
        return answer["query"]
    return f"{answer['query']}: {answer['person'] or answer.get('undecided', 'nobody matches')}"


def present_answers(answers: list[Answer]) -> Presentation:
    lines = []
    failures = []
    for answer in answers:
        if "error" in answer:
            failures.append(f"failed: {answer['query']}: {answer['error']}")
            continue
        lines.append(_heading(answer))
        for rank, match in enumerate(answer["matches"], 1):
            remark = "  (stale)" if match.get("stale") else ""
            lines.append(f"{rank:4}  {match['distance']:.4f}  {match['id']}{remark}")
    return Presentation(lines, first_few(failures))


def present_verdict(result: Verdict) -> Presentation:
    evidence = f"distance {result['distance']:.4f} from {result['person']}, threshold {result['threshold']:.4f}"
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


def present_written(result: Written) -> Presentation:
    line = f"wrote {result['out']}: {result['queries']:,} queries, {result['targets']:,} targets, by {result['method']}"
    remarks = [f"{result['absent']:,} labelled models are absent"] if result["absent"] else []
    return Presentation([line], remarks)
