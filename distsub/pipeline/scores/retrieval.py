"""The retrieval protocol of `evaluate`: every labelled model ranks the others."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from distsub.arrays import Array
from distsub.evaluation.rankings import Ranking, Retrieval
from distsub.evaluation.relevance import queries_and_targets
from distsub.evaluation.retrieval import QueryScores
from distsub.kinds.method import KNOWN_POSES, KnownPoses
from distsub.labels.classes import Labels
from distsub.locations import Location
from distsub.matching.fusion import FUSIONS
from distsub.matching.neighbours import Neighbours
from distsub.matching.rerank import NEIGHBOURS, Graph
from distsub.pipeline.gallery import Gallery, IndexedMethod, covered_by_all
from distsub.pipeline.pairs.tiles import stored_features
from distsub.pipeline.scores.learnt import Lesson
from distsub.pipeline.scores.matrix_file import MatrixFile
from distsub.pipeline.scores.selection import Selection, comparable, fair_matcher
from distsub.pipeline.scores.stripes import GraphSource, StoredFeatures, StripeScorer
from distsub.pipeline.training import field_stream
from distsub.results.scores import LEARNT, RERANKED
from distsub.runtime.cluster import Cluster
from distsub.store.rows import Rows


def _in_known_pose(method: KnownPoses, rows: Rows, chosen: Array) -> Array:
    return method.posed(stored_features(rows), chosen)


def _stored(gallery: Gallery, indexed: IndexedMethod, labels: Labels, cluster: Cluster) -> StoredFeatures:
    method = indexed.method
    if indexed.rule != KNOWN_POSES:
        return StoredFeatures(fair_matcher(gallery, indexed, labels.models), indexed.models)
    assert isinstance(method, KnownPoses)
    fields = field_stream(gallery.snapshot.fields[labels.models], method.inputs, cluster)
    chosen = np.zeros(len(gallery), int)
    chosen[labels.models] = cluster.stage("known poses", method.known_poses, fields, labels.numbers())
    posed = replace(indexed.models, load=partial(_in_known_pose, method), columns=(chosen,))
    return StoredFeatures(indexed.matcher, posed)


def _kept_lists(gallery: Gallery, indexed: IndexedMethod | None, targets: Array, cluster: Cluster) -> Neighbours | None:
    """The index's own lists, numbered as the targets are, if they are among just these models."""
    if not indexed or indexed.method.supervised or not gallery.keeps_neighbours(indexed, NEIGHBOURS):
        return None
    if len(targets) != len(indexed.positions) or len(targets) <= NEIGHBOURS:
        return None
    rows = np.searchsorted(indexed.positions, targets)
    lists = gallery.neighbours(indexed, NEIGHBOURS, cluster)[rows]
    return Neighbours(np.argsort(rows).astype(np.int32)[lists.indices], lists.distances)


def _rankings(rules: list[tuple[str, str]], fusion: str | None, scores: list[QueryScores]) -> list[Ranking]:
    """From each method's name and rule, in the order in which StripeScorer gives its scores."""
    if fusion:
        rules = [*rules, ("+".join(name for name, _ in rules), fusion)]
    plain = zip(rules, scores[: len(rules)], strict=True)
    reranked = zip(rules, scores[len(rules) :], strict=False)
    return [
        *(Ranking(name, rule, False, by_query) for (name, rule), by_query in plain),
        *(Ranking(name + RERANKED, rule, True, by_query) for (name, rule), by_query in reranked),
    ]


def evaluate_retrieval(
    gallery: Gallery,
    selection: Selection,
    cluster: Cluster,
    *,
    rerank: bool = False,
    depths: Sequence[int] = (),
    copies: Sequence[Sequence[str]] = (),
    learn: Location | None = None,
    sample: int | None = None,
) -> Retrieval:
    """Precision is taken at each of the `depths`. Each group of `copies` is left out of its members' rankings.

    What is learnt from the labels in `learn` gives a last ranking. A `sample` is of the queries alone.
    """
    names = selection.method_names(gallery, list(FUSIONS))
    stored = selection.stored_methods(gallery, names)
    labels = comparable(gallery.labels(selection.labels, selection.class_level), selection.labels, stored)
    apart = None
    if selection.queries:
        apart = covered_by_all(gallery.labels(selection.queries, selection.class_level), stored.values())
    usable = queries_and_targets(gallery.ids, labels, apart, copies)
    queries, query_labels, targets = usable.sampled(sample) if sample else usable
    lesson = Lesson.checked(gallery, selection, stored, learn, apart or labels) if learn else None
    gallery.require_on(cluster)

    everyone = labels.joined(query_labels)
    sources: list[GraphSource] = []
    rules = []
    for name in names:
        if name in stored:
            sources.append(_stored(gallery, stored[name], everyone, cluster))
            rules.append((name, stored[name].rule))
        else:
            sources.append(MatrixFile.open(Path(name), gallery, everyone.models))
            rules.append((name, "matrix"))

    rows = next(iter(stored.values())).models.rows if stored else gallery.snapshot.fields
    target_order = rows[targets.models].storage_order()
    query_order = rows[queries.models].storage_order()
    graphs = []
    if rerank:
        in_order = targets.models[target_order]
        for name, source in zip(names, sources, strict=True):
            lists = _kept_lists(gallery, stored.get(name), in_order, cluster)
            lists = lists or cluster.stage(f"neighbours {name}", source.neighbours, in_order, NEIGHBOURS, cluster)
            graphs.append(Graph.of(lists))
    scorer = StripeScorer(sources, selection.fuse, graphs, targets, target_order, depths)
    scores = cluster.stage("score", scorer.scores, queries, query_order, cluster)
    rankings = _rankings(rules, selection.fuse, scores)
    if lesson:
        scorer = StripeScorer(
            [lesson.distances(gallery, everyone.models, cluster)], None, [], targets, target_order, depths
        )
        [by_query] = cluster.stage("score", scorer.scores, queries, query_order, cluster)
        rankings.append(Ranking(lesson.indexed.name + LEARNT, lesson.indexed.rule, False, by_query))
    query_ids = np.array(gallery.ids_at(queries.models), object)
    return Retrieval(query_labels, query_ids, labels, depths, rankings)
