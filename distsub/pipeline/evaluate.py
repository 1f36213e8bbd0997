"""`evaluate`: one of its two protocols, and the files that show its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from distsub.arrays import several
from distsub.errors import DistsubError
from distsub.evaluation.rankings import Retrieval
from distsub.evaluation.recognition import RecognitionScores
from distsub.locations import Location
from distsub.pipeline.files.outputs import write_text
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pages import write_page
from distsub.pipeline.pages.recognition import recognition_page
from distsub.pipeline.pages.retrieval import retrieval_page
from distsub.pipeline.scores.recognition import evaluate_recognition
from distsub.pipeline.scores.retrieval import evaluate_retrieval
from distsub.pipeline.scores.selection import Selection
from distsub.pipeline.scores.sheets import LEVELS, scores_csv
from distsub.results.scores import Evaluation
from distsub.runtime.cluster import Cluster

Outcome = Retrieval | RecognitionScores
_MOST_DEPTHS = 32


@dataclass(frozen=True)
class Protocol:
    """The arguments of `distsub.evaluate` that say how to score. With `enrol` it is recognition, else retrieval."""

    rerank: bool
    precision_at: Sequence[int]
    without_copies: bool
    per: str | None
    enrol: int | None
    folds: int
    hands: str | None
    learn: Location | None = None
    sample: int | None = None

    def __post_init__(self) -> None:
        if self.enrol is None and self.hands:
            raise DistsubError("--hands needs --enrol")
        if self.enrol is not None and (self.rerank or self.without_copies or self.per):
            raise DistsubError("--rerank, --without-copies and --per are for retrieval, so they cannot go with --enrol")
        if self.enrol is not None and (self.learn or self.sample):
            raise DistsubError("--learn and --sample are for retrieval, so they cannot go with --enrol")
        if self.sample is not None and self.sample < 1:
            raise DistsubError("--sample is a number of queries, and must be at least 1")
        if self.per not in (None, *LEVELS):
            raise DistsubError(f"--per is one of {', '.join(LEVELS)}")
        depths = several(self.precision_at)
        if len(depths) > _MOST_DEPTHS or any(k < 1 for k in depths):
            raise DistsubError(f"--precision-at takes up to {_MOST_DEPTHS} numbers, each at least 1")

    def run(self, gallery: Gallery, selection: Selection, copies: Sequence[Sequence[str]], cluster: Cluster) -> Outcome:
        """`copies` are groups of ids that are to be left out of each other's rankings."""
        if self.enrol is not None:
            return evaluate_recognition(gallery, selection, self.enrol, self.folds, self.hands, cluster)
        depths = sorted({int(k) for k in several(self.precision_at)})
        return evaluate_retrieval(
            gallery,
            selection,
            cluster,
            rerank=self.rerank,
            depths=depths,
            copies=copies,
            learn=self.learn,
            sample=self.sample,
        )


def publish(
    gallery: Gallery, outcome: Outcome, per: str | None, report: Path | None, csv: Path | None, cluster: Cluster
) -> Evaluation:
    """The result, once any files that were asked for are written."""
    result = outcome.result(per) if isinstance(outcome, Retrieval) else outcome.result()
    if csv:
        write_text(csv, scores_csv(result, per), gallery.kind.private)
    if report:
        if isinstance(outcome, Retrieval):
            page = retrieval_page(gallery, outcome, result, cluster)
        else:
            page = recognition_page(gallery, outcome, result)
        write_page(report, page, gallery.kind.private)
        result["report"] = str(report)
    return result
