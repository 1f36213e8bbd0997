"""Scoring an index against labels."""

from collections.abc import Sequence
from typing import Annotated

from distsub.api.search import Index, gallery_of
from distsub.api.verb import LabelSource, Report, Version, verb
from distsub.locations import Location
from distsub.options import Flag
from distsub.results.scores import Evaluation, present_evaluation
from distsub.runtime.cluster import AnyCluster, running_on

__all__ = ["evaluate"]
FOLDS = 10


def _is_matrix(method: str) -> bool:
    return method.lower().endswith(".matrix")


@verb(present_evaluation, flow=True)
def evaluate(
    index: Location | Index,
    *,
    methods: Annotated[Sequence[str], Flag("M", "--method", is_path=_is_matrix)] = (),
    labels: LabelSource = None,
    queries: LabelSource = None,
    class_level: int | None = None,
    rule: str | None = None,
    fuse: Annotated[str | None, Flag("RULE")] = None,
    rerank: bool = False,
    enrol: int | None = None,
    folds: int = FOLDS,
    hands: Annotated[str | None, Flag("HOW")] = None,
    report: Report = None,
    at: Version = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> Evaluation:
    """Score retrieval or, with `enrol`, the recognition of people.

    Args:
        index: A folder, an s3:// URL or an open `Index`.
        methods: A method of the index, or another program's FILE.matrix. By default all of the index are scored.
        labels: A .cla or CSV file, a folder of the source, or a glob such as '*/test'.
            By default a model's folder is its class.
        queries: The labels of a set of queries apart from the targets.
        class_level: As for `index`.
        rule: How poses are matched: assignment, min, optimal, cpca or known.
        fuse: Also score the methods fused, by sum, product, max, borda or vote; with `enrol`, also by sfbs.
        rerank: Also score each method re-ranked over the graph of nearest neighbours.
        enrol: Identify and verify people, with this many samples of each enrolled.
        folds: With `enrol`, the most folds to run.
        hands: With `enrol`, use the left or the right hand, or fuse both by data, features, sum or max.
        report, at: As for `query`.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        The scores of each method, in per cent.

    Example:
        >>> distsub.evaluate("index", methods=["equivariant"])["results"][0]["nn"]
        100.0
    """
    from distsub.pipeline import evaluate as protocols
    from distsub.pipeline.scores.selection import Selection

    gallery = gallery_of(index, at)
    selection = Selection(labels, methods, queries, class_level, rule, fuse)
    protocols.check_protocol(enrol, rerank, hands)
    with running_on(cluster, workers, scheduler, progress) as running:
        if enrol is None:
            return protocols.retrieval(gallery, selection, rerank, report, running)
        return protocols.recognition(gallery, selection, enrol, folds, hands, report, running)
