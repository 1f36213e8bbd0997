"""`evaluate`: its options, and the retrieval protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from distsub.arrays import Array, groups
from distsub.errors import DistsubError
from distsub.evaluation import retrieval
from distsub.evaluation.relevance import check_classes, queries_and_targets
from distsub.evaluation.retrieval import QueryScores
from distsub.kinds.method import Method
from distsub.labels.classes import Labels
from distsub.matching.fusion import FUSIONS
from distsub.matching.rerank import NEIGHBOURS, Graph
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.indexing.fit import field_stream
from distsub.pipeline.indexing.recipe import listed
from distsub.pipeline.pairs.tiles import stored_features
from distsub.pipeline.scores.matrix_file import OutsideMatrix
from distsub.pipeline.scores.stripes import OwnFeatures, Scorer, StripeScorer
from distsub.runtime.cluster import Cluster
from distsub.settings import Json
from distsub.shapes.methods.voxels import VoxelMethod
from distsub.store.rows import Rows
from distsub.subspaces.alignment import class_based_poses


@dataclass(frozen=True)
class EvaluateOptions:
    labels: str | None = None
    queries: str | None = None
    class_level: int | None = None
    methods: Sequence[str] = ()
    rule: str | None = None
    fuse: str | None = None
    rerank: bool = False
    enrol: int | None = None
    folds: int = 10
    hands: str | None = None
    report: str | None = None

    def __post_init__(self) -> None:
        rules = [*FUSIONS, *(["sfbs"] if self.enrol else [])]
        if self.fuse not in (None, *rules):
            raise DistsubError(f"unknown fusion rule {self.fuse!r}; choose from {', '.join(rules)}")
        if self.hands and not self.enrol:
            raise DistsubError("--hands needs --enrol")

    def method_names(self, gallery: Gallery) -> list[str]:
        names = listed(self.methods) or list(gallery.manifest.methods)
        if self.fuse and len(names) < 2:
            raise DistsubError("--fuse needs at least two methods")
        return names


@dataclass(frozen=True)
class Outcome:
    """One way of ranking, judged on every usable query."""

    method: str
    rule: str
    reranked: bool
    judged: QueryScores


@dataclass(frozen=True)
class Evaluation:
    queries: Labels
    targets: Labels
    outcomes: list[Outcome]

    def to_json(self) -> Json:
        members = groups(self.queries.numbers())

        def percent(scores: Array) -> Json:
            return dict(zip(retrieval.SCORES, (100 * scores).round(4).tolist(), strict=True))

        results = [
            {"method": each.method, "rule": each.rule, "reranked": each.reranked, "queries": len(self.queries.models)}
            | percent(each.judged.scores.mean(0))
            | {"class_mean": percent(np.mean([each.judged.scores[rows].mean(0) for rows in members], axis=0))}
            for each in self.outcomes
        ]
        classes = len(np.unique(self.targets.classes))
        return {
            "classes": classes,
            "models": len(self.targets.models),
            "absent": self.targets.absent,
            "results": results,
        }


def _in_known_pose(method: Method, rows: Rows, chosen: Array) -> Array:
    return method.posed(stored_features(rows), chosen)


def _stored(gallery: Gallery, indexed: IndexedMethod, labels: Labels, cluster: Cluster) -> OwnFeatures:
    method = indexed.projection.method
    if gallery.has_seen(indexed, labels.models):  # then its supervised step would give the answers away
        return OwnFeatures(method.matcher({"width": indexed.projection.basis["width"]}, indexed.rule), indexed.models)
    if indexed.rule != "known" or not isinstance(method, VoxelMethod):
        return OwnFeatures(indexed.matcher, indexed.models)
    # Thesis 6.7.4: the labels choose each model's pose, so this is an upper bound and no way to retrieve.
    fields = field_stream(gallery.snapshot.fields[labels.models], method.inputs, cluster)
    chosen = np.zeros(len(gallery), int)
    volumes = fields.map(lambda stored: method.volumes(stored["occupancy"]))
    chosen[labels.models] = cluster.stage("known poses", class_based_poses, volumes, labels.numbers())
    return OwnFeatures(
        indexed.matcher, replace(indexed.models, load=partial(_in_known_pose, method), columns=(chosen,))
    )


def evaluate_retrieval(gallery: Gallery, options: EvaluateOptions, cluster: Cluster) -> Evaluation:
    names = options.method_names(gallery)
    experts = {name: gallery.method(name, options.rule) for name in names if not OutsideMatrix.is_named(name)}
    labels = gallery.labels(options.labels, options.class_level)
    check_classes(labels, options.labels)
    apart = gallery.labels(options.queries, options.class_level) if options.queries else None
    queries, query_labels, targets = queries_and_targets(gallery.ids, labels, apart)
    gallery.require_on(cluster)

    everyone = labels.joined(query_labels)
    scorers: list[Scorer] = [
        _stored(gallery, experts[name], everyone, cluster)
        if name in experts
        else OutsideMatrix.open(Path(name), gallery, everyone.models)
        for name in names
    ]
    stored = next(iter(experts.values()), gallery.method()).models.rows
    order = stored[targets.models].storage_order()
    graphs = [
        Graph.of(cluster.stage(f"neighbours {name}", scorer.neighbours, targets.models[order], NEIGHBOURS, cluster))
        for name, scorer in zip(names, scorers, strict=True)
        if options.rerank
    ]
    jury = StripeScorer(scorers, options.fuse, graphs, targets, order)
    verdicts = cluster.stage("score", jury.verdicts, queries, stored[queries.models].storage_order(), cluster)

    ways = [(name, experts[name].rule if name in experts else "matrix", False) for name in names]
    ways += [("+".join(names), options.fuse, False)] if options.fuse else []
    ways += [(f"{name}, re-ranked", rule, True) for name, rule, _ in ways if options.rerank]
    return Evaluation(query_labels, labels, [Outcome(*way, each) for way, each in zip(ways, verdicts, strict=True)])
