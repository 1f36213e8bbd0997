"""`distances`: all pairs as a matrix or as lists of the nearest."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distsub.arrays import Array, groups
from distsub.errors import DistsubError
from distsub.labels.classes import Labels, as_cla
from distsub.locations import Location
from distsub.matching.neighbours import NOBODY, Neighbours
from distsub.pipeline.files.outputs import local_path, write_text, writing
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.indexing.recipe import MOST_NEIGHBOURS
from distsub.pipeline.pairs.dense import MatrixFile, ZarrResult
from distsub.pipeline.pairs.nearest import add_nearest, nearest
from distsub.pipeline.pairs.tiles import ModelSet, Tiling
from distsub.pipeline.search.query import matches_csv
from distsub.runtime.cluster import Cluster
from distsub.settings import Json, fingerprint
from distsub.store.storage import Storage


@dataclass(frozen=True)
class DistanceOptions:
    method: str | None = None
    rule: str | None = None
    labels: Location | None = None
    queries: Location | None = None
    class_level: int | None = None
    top_k: int | None = None


def write_distances(gallery: Gallery, out: Location, options: DistanceOptions, cluster: Cluster) -> Json:
    suffix = Path(str(out)).suffix.lower()
    allowed = (
        (".zarr", ".csv") if options.top_k is not None else (".zarr",) if options.queries else (".zarr", ".matrix")
    )
    if suffix not in allowed:
        raise DistsubError(f"{out}: with these options the result must be {' or '.join(allowed)} (.csv is for --top-k)")
    if options.top_k is not None and not 1 <= options.top_k <= MOST_NEIGHBOURS:
        raise DistsubError(f"--top-k must be from 1 to {MOST_NEIGHBOURS}")
    if options.rule == "known" or not len(gallery):
        raise DistsubError("the rule 'known' is for evaluate alone" if len(gallery) else f"{gallery.url} has no models")
    indexed = gallery.method(options.method, options.rule)
    labels = gallery.labels(options.labels, options.class_level) if options.labels else None
    targets = labels.models if labels else np.arange(len(gallery))
    queries = gallery.labels(options.queries, options.class_level).models if options.queries else None
    gallery.require_on(cluster)
    about = {"method": indexed.name, "rule": indexed.rule, "version": gallery.manifest.version}
    rows = targets if queries is None else queries
    job = fingerprint(
        indexed.stored.features.identity, indexed.stored.features.places, indexed.rule, rows.tolist(), targets.tolist()
    )
    names = {"query": (("query",), gallery.snapshot.ids[rows]), "target": (("target",), gallery.snapshot.ids[targets])}
    private = gallery.kind.biometric
    result = ZarrResult(Storage.at(out), private)
    if suffix == ".matrix":
        cluster.stage("match", _write_psb, gallery, indexed, labels, local_path(out), options, job, cluster)
    elif options.top_k is None:
        pairs = [indexed.models[rows]] + ([] if queries is None else [indexed.models[targets]])
        cluster.stage("match", result.fill, Tiling(indexed.matcher, *pairs), job, cluster)
        result.finish(names, about)
    elif suffix == ".csv":
        path = local_path(out)
        lists = cluster.stage("match", _lists, gallery, indexed, targets, queries, options.top_k, cluster)
        write_text(path, matches_csv(_answers(lists, names["query"][1], names["target"][1])), private)
    else:
        result.check()
        lists = cluster.stage("match", _lists, gallery, indexed, targets, queries, options.top_k, cluster)
        found = {"neighbours": np.where(lists.indices == NOBODY, -1, lists.indices), "distances": lists.distances}
        result.begin("lists")
        result.finish(names | {key: (("query", "rank"), each) for key, each in found.items()}, about)
    return about | {
        "out": str(out),
        "queries": len(rows),
        "targets": len(targets),
        "absent": labels.absent if labels else 0,
    }


def _lists(
    gallery: Gallery, indexed: IndexedMethod, targets: Array, queries: Array | None, k: int, cluster: Cluster
) -> Neighbours:
    k = max(1, min(k, len(targets) - (queries is None)))
    if queries is None:
        whole = np.array_equal(targets, np.arange(len(gallery)))
        return (
            gallery.neighbours(indexed, k, cluster)
            if whole
            else nearest(indexed.matcher, indexed.models[targets], k, cluster)
        )
    # A query that is also a target shares its number, and so does not list itself.
    numbers = np.full(len(gallery), -1)
    numbers[queries] = len(targets) + np.arange(len(queries))
    numbers[targets] = np.arange(len(targets))
    models, lists = ModelSet(indexed.models.rows, numbers), Neighbours.empty(len(targets) + len(queries), k)
    add_nearest(lists, Tiling(indexed.matcher, models[queries], models[targets]), cluster)
    return lists[numbers[queries]]


def _answers(lists: Neighbours, queries: Array, targets: Array) -> Iterator[Json]:
    for query, indices, distances in zip(queries, lists.indices, lists.distances, strict=True):
        pairs = zip(indices.tolist(), distances.tolist(), strict=True)
        yield {"query": query, "matches": [{"id": targets[at], "distance": each} for at, each in pairs if at != NOBODY]}


def _write_psb(
    gallery: Gallery,
    indexed: IndexedMethod,
    labels: Labels | None,
    path: Path,
    options: DistanceOptions,
    job: str,
    cluster: Cluster,
) -> None:
    """The rows go class by class, as a .cla file lists them."""
    if labels is None:
        by_folder = gallery.labels(None, options.class_level)
        labels = Labels(np.arange(len(gallery)), np.full(len(gallery), "unlabelled", object))
        labels.classes[by_folder.models] = by_folder.classes
    order = np.concatenate(sorted(groups(labels.numbers()), key=min))
    listing = as_cla([gallery.ids[at] for at in labels.models[order]], labels.classes[order].tolist(), gallery.ids)
    beside = path.with_suffix(".cla")
    if beside.exists() and beside.read_bytes() != listing.encode():
        is_input = options.labels and Path(options.labels).exists() and beside.samefile(options.labels)
        if is_input or not path.exists():
            raise DistsubError(
                f"{path.name} comes with a {beside.name} of its own rows, which would replace {beside}; "
                "choose another name"
            )
    matrix = MatrixFile(path, len(order), gallery.kind.biometric)
    matrix.fill(
        Tiling(indexed.matcher, indexed.models[labels.models[order]]), fingerprint(job, order.tolist()), cluster
    )
    with writing(path):
        path.unlink(missing_ok=True)  # never an old matrix beside a new listing
        write_text(beside, listing, matrix.private)
        matrix.draft.replace(path)
