"""Scoring an index against labels."""

from collections.abc import Sequence
from typing import Annotated

from distsub.api.search import Index, opened_at
from distsub.api.verb import Csv, LabelSource, Report, Version, verb
from distsub.locations import Location, is_matrix
from distsub.options import Flag
from distsub.results.scores import Evaluation, present_evaluation
from distsub.runtime.cluster import AnyCluster, Cluster, running_on

__all__ = ["evaluate"]
FOLDS = 10
PRECISION_AT = (10,)


@verb(present_evaluation, flow=True)
def evaluate(
    index: Location | Index,
    *,
    methods: Annotated[Sequence[str], Flag("M", "--method", is_path=is_matrix)] = (),
    labels: LabelSource = None,
    queries: LabelSource = None,
    class_level: int | None = None,
    rule: str | None = None,
    fuse: Annotated[str | None, Flag("RULE")] = None,
    rerank: bool = False,
    learn: LabelSource = None,
    sample: Annotated[int | None, Flag("N")] = None,
    precision_at: Annotated[Sequence[int], Flag("K")] = PRECISION_AT,
    without_copies: bool = False,
    per: Annotated[str | None, Flag("query|class|recall")] = None,
    enrol: int | None = None,
    folds: int = FOLDS,
    hands: Annotated[str | None, Flag("HOW")] = None,
    report: Report = None,
    csv: Csv = None,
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
        learn: Learn from these labels as `classify` does, and add a last row that is ranked by what was learnt.
            They must not have any of the queries.
        sample: Score only so many queries, drawn from each class by its size, against all the targets.
        precision_at: Give the precision among so many nearest targets. By default that is 10.
        without_copies: Leave a query's own copies out of its ranking, as `duplicates` finds them at any size or
            mirroring. For faces and hands, copies are identical files.
        per: Add the scores of each query or of each class to the result and to `csv`; or put the precision at each
            recall in `csv`.
        enrol: Identify and verify people, with this many samples of each enrolled.
        folds: With `enrol`, the most folds to run.
        hands: With `enrol`, use the left or the right hand, or fuse both by data, features, sum or max.
        report, csv, at: As for `query`.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        The scores of each method, in per cent and with their intervals, and a paired test of each two methods.

    Example:
        >>> distsub.evaluate("index", methods=["equivariant"])["results"][0]["nn"]
        100.0
    """
    from distsub.pipeline.evaluate import Protocol, publish
    from distsub.pipeline.files.outputs import local_path
    from distsub.pipeline.scores.selection import Selection

    opened = opened_at(index, at)
    selection = Selection(labels, methods, queries, class_level, rule, fuse)
    protocol = Protocol(rerank, precision_at, without_copies, per, enrol, folds, hands, learn, sample)
    report = local_path(report) if report else None
    csv = local_path(csv) if csv else None
    with running_on(cluster, workers, scheduler, progress) as running:
        copies = copies_in(opened, running) if without_copies else []
        outcome = protocol.run(opened.gallery, selection, copies, running)
        return publish(opened.gallery, outcome, per, report, csv, running)


def copies_in(index: Index, cluster: Cluster) -> list[list[str]]:
    """Groups of ids that no method can tell apart."""
    from distsub.pipeline.organising.relatives import ANY_COPY, Relatives

    return Relatives(index.gallery, cluster).copies(ANY_COPY)
