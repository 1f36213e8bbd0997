"""`distances`: all pairs as a matrix or as lists of the nearest."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distsub import limits
from distsub.arrays import groups
from distsub.errors import DistsubError
from distsub.labels.cla import as_cla
from distsub.labels.classes import Labels
from distsub.locations import Location
from distsub.pipeline.files.outputs import local_path, write_text, writing
from distsub.pipeline.gallery import Gallery, IndexedMethod, covered_by_all
from distsub.pipeline.pairs.nearest import MOST_NEIGHBOURS
from distsub.pipeline.pairs.psb_result import PsbResult
from distsub.pipeline.pairs.zarr_result import ZarrResult
from distsub.pipeline.search.lists import ListWriter
from distsub.pipeline.search.pairs import Pairs
from distsub.results.distances import MeasuredRecall, Written
from distsub.runtime.cluster import Cluster
from distsub.store.storage import Storage

_DENSE_ADVICE = "if each model's nearest will do, --top-k K --recall 0.99 is much quicker"


class Wanted(NamedTuple):
    """All pairs, unless there is a `top_k`."""

    top_k: int | None
    recall: float | None
    rerank: bool

    def check(self) -> None:
        if self.top_k is None:
            if self.rerank:
                raise DistsubError("--rerank orders each query's nearest, so it needs --top-k")
            if self.recall is not None:
                raise DistsubError("--recall is the share of each query's nearest that is found, so it needs --top-k")
        elif not 1 <= self.top_k <= MOST_NEIGHBOURS:
            raise DistsubError(f"--top-k must be from 1 to {MOST_NEIGHBOURS}")
        limits.check_recall(self.recall)


def _write_dense_zarr(pairs: Pairs, out: Location) -> None:
    result = ZarrResult(Storage.at(out), pairs.gallery.kind.private)
    result.fill(pairs.tiling, pairs.job, pairs.cluster)
    result.finish(pairs.ids, pairs.about)


def _folders_or_unlabelled(pairs: Pairs, class_level: int | None) -> Labels:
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


def _write_psb(pairs: Pairs, out: Location, labels: Labels, label_file: Location | None) -> None:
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
    return suffix


def _write_lists(pairs: Pairs, out: Location, suffix: str, top_k: int, wanted: Wanted) -> MeasuredRecall:
    others = len(pairs.targets) - 1 if pairs.apart is None else len(pairs.targets)
    writer = ListWriter(pairs, max(min(top_k, others), 1), wanted.recall, wanted.rerank)
    if suffix == ".csv":
        writer.write_csv(local_path(out))
    else:
        writer.write_zarr(Storage.at(out))
    return writer.measured


def write_distances(
    gallery: Gallery,
    indexed: IndexedMethod,
    out: Location,
    wanted: Wanted,
    label_file: Location | None,
    query_file: Location | None,
    class_level: int | None,
    cluster: Cluster,
) -> Written:
    wanted.check()
    suffix = _checked_suffix(out, wanted.top_k, bool(query_file))
    labels = covered_by_all(gallery.labels(label_file, class_level), [indexed]) if label_file else None
    apart = covered_by_all(gallery.labels(query_file, class_level), [indexed]).models if query_file else None
    pairs = Pairs(gallery, indexed, labels.models if labels else indexed.positions, apart, cluster)
    if not len(pairs.queries) or not len(pairs.targets):
        raise DistsubError(f"{gallery.url} has no models to match by {indexed.name}")
    gallery.require_on(cluster)
    written = Written(
        method=indexed.name,
        rule=indexed.rule,
        version=gallery.manifest.version,
        out=str(out),
        queries=len(pairs.queries),
        targets=len(pairs.targets),
        absent=labels.absent if labels else 0,
    )
    if wanted.top_k is not None:
        measured = _write_lists(pairs, out, suffix, wanted.top_k, wanted)
        if wanted.recall:
            written["recall"] = measured
        return written
    pairs.forewarn(pairs.tiling.seconds, _DENSE_ADVICE)
    if suffix == ".matrix":
        cluster.stage("match", _write_psb, pairs, out, labels or _folders_or_unlabelled(pairs, class_level), label_file)
    else:
        cluster.stage("match", _write_dense_zarr, pairs, out)
    return written
