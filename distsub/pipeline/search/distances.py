"""`distances`: all pairs as a matrix or as lists of the nearest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from distsub.arrays import Array, groups
from distsub.errors import DistsubError
from distsub.labels.cla import as_cla
from distsub.labels.classes import Labels
from distsub.locations import Location
from distsub.matching.neighbours import NOBODY, Neighbours
from distsub.matching.rerank import NEIGHBOURS, Graph
from distsub.pipeline.files.outputs import local_path, write_text, writing
from distsub.pipeline.gallery import Gallery, IndexedMethod, covered_by_all
from distsub.pipeline.pairs.nearest import MOST_NEIGHBOURS, add_nearest, nearest
from distsub.pipeline.pairs.psb_result import PsbResult
from distsub.pipeline.pairs.tiles import Tiling
from distsub.pipeline.pairs.zarr_result import Variable, ZarrResult
from distsub.pipeline.scores.stripes import StoredFeatures
from distsub.pipeline.search.query import matches_csv
from distsub.pipeline.search.reranked import Reranker
from distsub.results.search import Answer, Match, Written
from distsub.runtime.cluster import Cluster
from distsub.settings import Json, fingerprint
from distsub.store.storage import Storage


@dataclass(frozen=True)
class _Pairs:
    """Which pairs are wanted, by gallery position."""

    gallery: Gallery
    indexed: IndexedMethod
    targets: Array
    apart: Array | None  #: the queries, if they are not the targets themselves
    rerank: bool
    cluster: Cluster

    @property
    def queries(self) -> Array:
        return self.targets if self.apart is None else self.apart

    @property
    def job(self) -> str:
        """A stopped run is resumed only by one with the same."""
        layer = self.indexed.stored.features
        return fingerprint(
            layer.identity, layer.places, self.indexed.rule, self.queries.tolist(), self.targets.tolist()
        )

    @property
    def tiling(self) -> Tiling:
        models = self.indexed.models
        if self.apart is None:
            return Tiling(self.indexed.matcher, models[self.targets])
        return Tiling(self.indexed.matcher, models[self.apart], models[self.targets])

    @property
    def about(self) -> Json:
        return {"method": self.indexed.name, "rule": self.indexed.rule, "version": self.gallery.manifest.version}

    @property
    def ids(self) -> dict[str, Variable]:
        ids = self.gallery.snapshot.ids
        return {"query": (("query",), ids[self.queries]), "target": (("target",), ids[self.targets])}

    def lists(self, k: int) -> tuple[Neighbours, Array | None]:
        """For each query, with positions in `targets`; and their scores, if they are re-ranked."""
        others = len(self.targets) - 1 if self.apart is None else len(self.targets)
        k = max(min(k, others), 1)
        if self.rerank and len(self.targets) > 2:
            features = StoredFeatures(self.indexed.matcher, self.indexed.models)
            graph = Graph.of(self._lists_among_targets(NEIGHBOURS))
            return Reranker(features, self.targets, graph, k).lists(self.queries, self.cluster)
        if self.apart is None:
            lists = self._lists_among_targets(k)
        else:
            lists = self._lists_apart(self.apart, k)
        # Two targets make no graph, so their distances are their scores.
        return lists, lists.distances if self.rerank else None

    def _lists_among_targets(self, k: int) -> Neighbours:
        if np.array_equal(self.targets, self.indexed.positions):
            return self.gallery.neighbours(self.indexed, k, self.cluster)
        return nearest(self.indexed.matcher, self.indexed.models[self.targets], k, self.cluster)

    def _lists_apart(self, queries: Array, k: int) -> Neighbours:
        # A query that is also a target shares its number, and so does not list itself.
        numbers = np.full(len(self.gallery), -1)
        numbers[queries] = len(self.targets) + np.arange(len(queries))
        numbers[self.targets] = np.arange(len(self.targets))
        models = replace(self.indexed.models, numbers=numbers)
        lists = Neighbours.empty(len(self.targets) + len(queries), k)
        add_nearest(lists, Tiling(self.indexed.matcher, models[queries], models[self.targets]), self.cluster)
        return lists[numbers[queries]]


def _write_dense_zarr(pairs: _Pairs, out: Location) -> None:
    result = ZarrResult(Storage.at(out), pairs.gallery.kind.private)
    result.fill(pairs.tiling, pairs.job, pairs.cluster)
    result.finish(pairs.ids, pairs.about)


def _write_lists_zarr(pairs: _Pairs, out: Location, k: int) -> None:
    result = ZarrResult(Storage.at(out), pairs.gallery.kind.private)
    result.check()
    lists, scores = pairs.lists(k)
    variables: dict[str, Variable] = {
        "neighbours": (("query", "rank"), np.where(lists.indices == NOBODY, -1, lists.indices)),
        "distances": (("query", "rank"), lists.distances),
    }
    if scores is not None:
        variables["scores"] = (("query", "rank"), scores)
    result.begin("lists")
    result.finish(pairs.ids | variables, pairs.about)


def _as_answers(pairs: _Pairs, lists: Neighbours) -> Iterator[Answer]:
    ids = pairs.gallery.ids
    targets = [ids[position] for position in pairs.targets.tolist()]
    for query, indices, distances in zip(pairs.queries.tolist(), lists.indices, lists.distances, strict=True):
        found = zip(indices.tolist(), distances.tolist(), strict=True)
        matches = [Match(id=targets[at], distance=distance) for at, distance in found if at != NOBODY]
        yield {"query": ids[query], "matches": matches}


def _write_lists_csv(pairs: _Pairs, out: Location, k: int) -> None:
    path = local_path(out)
    lists, _ = pairs.lists(k)
    write_text(path, matches_csv(_as_answers(pairs, lists)), pairs.gallery.kind.private)


def _folders_or_unlabelled(pairs: _Pairs, class_level: int | None) -> Labels:
    by_folder = pairs.gallery.labels(None, class_level)
    classes = np.full(len(pairs.gallery), "unlabelled", object)
    classes[by_folder.models] = by_folder.classes
    return Labels(pairs.targets, classes[pairs.targets])


def _check_cla_is_ours(matrix: Path, listing: str, label_file: Location | None) -> None:
    beside = matrix.with_suffix(".cla")
    if not beside.exists() or beside.read_bytes() == listing.encode():
        return
    is_input = label_file and Path(label_file).exists() and beside.samefile(label_file)
    if is_input or not matrix.exists():
        raise DistsubError(
            f"{matrix.name} comes with a {beside.name} of its own rows, which would replace {beside}; "
            "choose another name"
        )


def _write_psb(pairs: _Pairs, out: Location, labels: Labels, label_file: Location | None) -> None:
    """The rows go class by class, as a .cla file lists them."""
    path, gallery = local_path(out), pairs.gallery
    order = np.concatenate(sorted(groups(labels.numbers()), key=min))
    by_class = replace(pairs, targets=labels.models[order])
    listing = as_cla([gallery.ids[at] for at in by_class.targets], labels.classes[order].tolist(), gallery.ids)
    _check_cla_is_ours(path, listing, label_file)
    result = PsbResult(path, len(order), gallery.kind.private)
    result.fill(by_class.tiling, by_class.job, pairs.cluster)
    with writing(path):
        path.unlink(missing_ok=True)  # never an old matrix beside a new listing
        write_text(path.with_suffix(".cla"), listing, gallery.kind.private)
        result.draft.replace(path)


def _checked_suffix(out: Location, top_k: int | None, has_queries: bool) -> str:
    allowed = [".zarr"]
    if top_k is not None:
        allowed.append(".csv")
    elif not has_queries:
        allowed.append(".matrix")
    suffix = Path(out).suffix.lower()
    if suffix not in allowed:
        raise DistsubError(f"{out}: with these options the result must be {' or '.join(allowed)} (.csv is for --top-k)")
    if top_k is not None and not 1 <= top_k <= MOST_NEIGHBOURS:
        raise DistsubError(f"--top-k must be from 1 to {MOST_NEIGHBOURS}")
    return suffix


def write_distances(
    gallery: Gallery,
    indexed: IndexedMethod,
    out: Location,
    top_k: int | None,
    rerank: bool,
    label_file: Location | None,
    query_file: Location | None,
    class_level: int | None,
    cluster: Cluster,
) -> Written:
    if rerank and top_k is None:
        raise DistsubError("--rerank orders each query's nearest, so it needs --top-k")
    suffix = _checked_suffix(out, top_k, bool(query_file))
    labels = covered_by_all(gallery.labels(label_file, class_level), [indexed]) if label_file else None
    apart = covered_by_all(gallery.labels(query_file, class_level), [indexed]).models if query_file else None
    pairs = _Pairs(gallery, indexed, labels.models if labels else indexed.positions, apart, rerank, cluster)
    if not len(pairs.queries) or not len(pairs.targets):
        raise DistsubError(f"{gallery.url} has no models to match by {indexed.name}")
    gallery.require_on(cluster)
    if suffix == ".matrix":
        cluster.stage("match", _write_psb, pairs, out, labels or _folders_or_unlabelled(pairs, class_level), label_file)
    elif top_k is None:
        cluster.stage("match", _write_dense_zarr, pairs, out)
    elif suffix == ".csv":
        cluster.stage("match", _write_lists_csv, pairs, out, top_k)
    else:
        cluster.stage("match", _write_lists_zarr, pairs, out, top_k)
    return {
        "method": indexed.name,
        "rule": indexed.rule,
        "version": gallery.manifest.version,
        "out": str(out),
        "queries": len(pairs.queries),
        "targets": len(pairs.targets),
        "absent": labels.absent if labels else 0,
    }
