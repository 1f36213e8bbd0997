"""`evaluate`: exact retrieval scores, a stripe of queries at a time, with no N x N matrix anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from distsub.arrays import Array, groups, spans
from distsub.errors import DistsubError
from distsub.evaluation import retrieval
from distsub.evaluation.labels import Labels, origins
from distsub.evaluation.retrieval import Judged, Targets
from distsub.matching import Matcher
from distsub.matching.fusion import RULES, fuse
from distsub.matching.neighbours import Neighbours
from distsub.matching.rerank import NEIGHBOURS, Graph
from distsub.methods.base import Method
from distsub.methods.voxels import VoxelMethod
from distsub.pipeline.cluster import Cluster
from distsub.pipeline.fitting import field_stream
from distsub.pipeline.gallery import Expert, Gallery
from distsub.pipeline.nearest import nearest
from distsub.pipeline.outside import OutsideMatrix
from distsub.pipeline.recipes import listed
from distsub.pipeline.tiles import Operand, stored_features, tile_side
from distsub.settings import Json
from distsub.store.rows import Rows
from distsub.subspaces.alignment import class_based_poses

TIER_CELLS = 300
_STRIPE_BYTES = 192 << 20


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
        rules = [*RULES, *(["sfbs"] if self.enrol else [])]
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
class _Stored:
    """Rows of distances from an index's own features."""

    matcher: Matcher
    models: Operand

    @property
    def pair_seconds(self) -> float:
        return self.matcher.pair_seconds

    def distances(self, queries: Array, targets: Array) -> Array:
        # Distances are symmetric, so the queries are laid out once and the many targets stream past them.
        against, out = (
            self.matcher.against(self.models[queries].read()),
            np.empty((len(queries), len(targets)), np.float32),
        )
        for span in spans(len(targets), tile_side(self.matcher)):
            features = self.models[targets[span]].read()
            for strip in spans(len(features), 128):
                out[:, span][:, strip] = against(features[strip]).T
        return out

    def neighbours(self, targets: Array, k: int, cluster: Cluster) -> Neighbours:
        return nearest(self.matcher, self.models[targets], k, cluster)


@dataclass(frozen=True)
class Outcome:
    """One way of ranking, judged on every usable query."""

    method: str
    rule: str
    reranked: bool
    judged: Judged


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


@dataclass(frozen=True)
class _Judge:
    """The work on one stripe. Columns are in storage order; `positions` gives their places in the labels."""

    scorers: list[_Stored | OutsideMatrix]
    graphs: list[Graph]
    rule: str | None
    columns: Array
    positions: Array
    targets: Targets

    def __call__(self, stripe: tuple[Array, ...]) -> list[Judged]:
        models, own, *about = stripe
        rows = [scorer.distances(models, self.columns) for scorer in self.scorers]
        judged = self._judge(rows, about)
        for block, graph in zip(rows, self.graphs, strict=False):
            for row, place in zip(block, own, strict=True):
                row[:] = graph.rerank(row, place)
        return judged + (self._judge(rows, about) if self.graphs else [])

    def _judge(self, rows: list[Array], about: list[Array]) -> list[Judged]:
        fused = [np.stack([fuse(each, self.rule) for each in zip(*rows, strict=True)])] if self.rule else []
        return [retrieval.judge(block, self.positions, self.targets, *about) for block in (*rows, *fused)]


def _in_known_pose(method: Method, rows: Rows, chosen: Array) -> Array:
    return method.posed(stored_features(rows), chosen)


def _stored(gallery: Gallery, expert: Expert, labels: Labels, cluster: Cluster) -> _Stored:
    method = expert.projection.method
    if expert.rule != "known" or not isinstance(method, VoxelMethod):
        return _Stored(expert.matcher, expert.models)
    # Thesis 6.7.4: the labels choose each model's pose, so this is an upper bound and no way to retrieve.
    fields = field_stream(gallery.snapshot.fields[labels.models], method.inputs, cluster)
    chosen = np.zeros(len(gallery), int)
    chosen[labels.models] = class_based_poses(
        fields.map(lambda stored: method.volumes(stored["occupancy"])), labels.numbers()
    )
    return _Stored(expert.matcher, replace(expert.models, load=partial(_in_known_pose, method), columns=(chosen,)))


def check_classes(labels: Labels, given: str | None) -> None:
    if (count := len(np.unique(labels.classes))) < 2:
        origin = given or "the folders of the source"
        raise DistsubError(
            f"{origin}: found {count} class{'es' * (count != 1)}, and scores need two; give --labels or --class-level"
        )


def evaluate_retrieval(gallery: Gallery, options: EvaluateOptions, cluster: Cluster) -> Evaluation:
    names = options.method_names(gallery)
    experts = {name: gallery.expert(name, options.rule) for name in names if not OutsideMatrix.is_named(name)}
    targets = gallery.labels(options.labels, options.class_level)
    check_classes(targets, options.labels)
    queries = gallery.labels(options.queries, options.class_level) if options.queries else targets
    gallery.require_on(cluster)

    count = len(targets.models)
    classes = np.unique(np.concatenate([targets.classes, queries.classes]), return_inverse=True)[1]
    origin = origins(gallery.ids)
    by_class = np.argsort(np.argsort(classes[:count], kind="stable"))
    judged_on = Targets(classes[:count], origin[targets.models], by_class * min(TIER_CELLS, count) // count)
    usable = _relevant_counts(judged_on, classes[count:], origin[queries.models]) >= (
        1 if options.queries else retrieval.LEAST_RELEVANT
    )
    if not usable.any():
        raise DistsubError(
            "no usable query: "
            f"{'no query has a target of its class' if options.queries else 'no class has three members'}"
        )
    apart = np.isin(queries.models, targets.models, invert=True)
    everyone = Labels(
        np.append(targets.models, queries.models[apart]), np.append(targets.classes, queries.classes[apart])
    )
    queries, query_classes = Labels(queries.models[usable], queries.classes[usable]), classes[count:][usable]

    scorers: list[_Stored | OutsideMatrix] = [
        cluster.stage("poses", _stored, gallery, experts[name], everyone, cluster)
        if name in experts
        else OutsideMatrix.open(Path(name), gallery, everyone.models)
        for name in names
    ]
    layout = next(iter(experts.values()), gallery.expert()).models.rows
    positions = layout[targets.models].storage_order()
    columns = targets.models[positions]
    graphs = [
        Graph.of(cluster.stage(f"neighbours {name}", scorer.neighbours, columns, NEIGHBOURS, cluster))
        for name, scorer in zip(names, scorers, strict=True)
        if options.rerank
    ]
    own = np.full(len(gallery), -1)
    own[columns] = np.arange(count)
    cells = np.argsort(np.argsort(query_classes, kind="stable")) if options.queries else by_class[usable]
    cells = cells * min(TIER_CELLS, count) // (len(cells) if options.queries else count)
    about = queries.models, own[queries.models], query_classes, origin[queries.models], cells
    judge = _Judge(scorers, graphs, options.fuse, columns, positions, judged_on)
    judged = cluster.stage("score", _score, judge, about, layout[queries.models].storage_order(), cluster)

    ways = [(name, experts[name].rule if name in experts else "matrix") for name in names]
    ways += [("+".join(names), options.fuse)] if options.fuse else []
    labelled = [
        (f"{name}, re-ranked" if again else name, rule, again) for again in (False, True) for name, rule in ways
    ]
    return Evaluation(queries, targets, [Outcome(*way, each) for way, each in zip(labelled, judged, strict=False)])


def _relevant_counts(targets: Targets, classes: Array, origin: Array) -> Array:
    """How many targets share each query's class but not its origin."""

    def matching(values: Array, wanted: Array) -> Array:
        ordered = np.sort(values)
        return np.searchsorted(ordered, wanted, "right") - np.searchsorted(ordered, wanted, "left")

    span = max(targets.origins.max(), origin.max()) + 1
    counts: Array = matching(targets.classes, classes) - matching(
        targets.classes * span + targets.origins, classes * span + origin
    )
    return counts


def _score(judge: _Judge, about: tuple[Array, ...], order: Array, cluster: Cluster) -> list[Judged]:
    pairs = len(order) * len(judge.columns)
    seconds = pairs * sum(scorer.pair_seconds + 1e-8 for scorer in judge.scorers)
    row_bytes = max((each.matcher.row_bytes for each in judge.scorers if isinstance(each, _Stored)), default=1)
    most = _STRIPE_BYTES // max(4 * len(judge.columns) * (len(judge.scorers) + 2 * bool(judge.rule)), row_bytes // 2)
    tasks = max(-(-len(order) // max(most, 1)), cluster.width if seconds > 0.3 else 1)
    size = -(-len(order) // tasks)
    stripes = [order[span] for span in spans(len(order), size + -size % 16 if size > 16 else size)]
    totals: list[Judged] = []
    for at, found in cluster.map(judge, [tuple(column[rows] for column in about) for rows in stripes], seconds):
        totals = totals or [Judged.empty(len(order), found[0].tiers.shape[1]) for _ in found]
        for total, part in zip(totals, found, strict=True):
            total.place(stripes[at], part)
    return totals
