"""Neighbours at a stated recall: on real data, against exact search and against peers; and how `duplicates` grows."""

import json
import shutil
import time

import faiss
import numba
import numpy as np
import xarray

import distsub
from benchmarks.common import best, command, show
from benchmarks.matching import faiss_indexes, faiss_top
from distsub.geometry import poses
from distsub.kinds.copies import CopyOptions
from distsub.matching.equivariant import unflatten
from distsub.pipeline.pairs.approximate import CellSearch
from distsub.pipeline.pairs.nearest import nearest
from distsub.pipeline.pairs.recall import Recall
from distsub.pipeline.pairs.scratch import Scratch
from distsub.pipeline.pairs.tiles import Tiling
from distsub.pipeline.search.duplicates.candidates import candidate_sets
from distsub.store.storage import Storage

K = 10
RECALL = 0.99
#: faiss answers each query by itself, so the time for this many stands for that of all.
FAISS_QUERIES = 500


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def on_real_data(name, index, work):
    """Through cells, even where the command would find exact search quicker."""
    indexed = distsub.Index(index).gallery.method()
    cluster = distsub.Cluster(workers=0, progress=False)
    true = nearest(indexed.matcher, indexed.models, K, cluster)
    for asked in (0.9, 0.99, 0.995):
        scratch = Scratch(Storage.at(work), "cells")
        scratch.remove()
        found = CellSearch(Tiling(indexed.matcher, indexed.models), K, asked, cluster).lists(scratch)
        outcome = "exact search is quicker"
        if found:
            overall = Recall.between(found.whole().distances, true.distances).measured
            sampled, pairs = found.measured["measured"], found.measured["pairs"]
            outcome = f"{sampled:.2%} on the sample, {overall:.2%} on all, {pairs:.1%} of the pairs"
        scratch.remove()
        print(f"  {name}, {len(indexed.models):,} models, {asked:.1%} asked: {outcome}", flush=True)


def top(index, out, *options):
    """The lists that the whole command writes, and its time."""
    done, seconds = timed(command("distances", index, out, "--top-k", K, "--json", *options))
    if recall := json.loads(done.stdout).get("recall"):
        print(f"  {recall}")
    return xarray.open_zarr(out, consolidated=False).load(), seconds


def share_found(found, true):
    return np.mean([len(set(ours) & set(theirs)) for ours, theirs in zip(found, true, strict=True)]) / K


def faiss_seconds(features, widths, true, recall, description, setting):
    """With the least effort that reaches the recall, building included."""
    indexes, building = timed(lambda: faiss_indexes(features, description))
    rows = np.random.default_rng(0).choice(len(features), FAISS_QUERIES, replace=False)
    for effort in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256):
        for index in indexes:
            faiss.ParameterSpace().set_index_parameter(index, setting, effort)
        found, seconds = timed(lambda: faiss_top(indexes, features, rows, widths, K))
        if (reached := share_found(found, true[rows])) >= recall:
            break
    return f"faiss {description}, {setting} {effort}, {reached:.2%}", building + seconds * len(features) / len(rows)


def pair_distance(widths, frames):
    """Our distance for a single pair, whose blocks are laid out row by row so that its loops are vectorised."""
    widths, degrees = np.array(widths), np.array(poses.DEGREES)
    entries = np.ascontiguousarray(poses.ENTRIES.T, np.float32)

    @numba.njit(fastmath=True)
    def distance(first, second):
        cosines = np.empty(poses.COUNT, np.float32)
        highest = np.float32(-1)
        at = 0
        for _ in range(frames):
            cosines[:] = 0
            entry = 0
            for block in range(len(widths)):
                width, degree = widths[block], degrees[block]
                for row in range(degree):
                    ours = first[at + row * width :]
                    for column in range(degree):
                        theirs = second[at + column * width :]
                        product = np.float32(0)
                        for k in range(width):
                            product += ours[k] * theirs[k]
                        for pose in range(poses.COUNT):
                            cosines[pose] += product * entries[entry, pose]
                        entry += 1
                at += degree * width
            highest = max(highest, cosines.max())
        return 1 - highest

    return distance


def descent_seconds(features, widths, true, recall):
    """With the shortest lists that reach the recall. Compiling is left out."""
    from pynndescent import NNDescent

    count, frames, _ = features.shape
    blocks = [block.reshape(count, frames, -1) for block in unflatten(features, widths)]
    rows = np.concatenate(blocks, axis=2).reshape(count, -1)
    metric = pair_distance(widths, frames)
    NNDescent(rows[:200], metric=metric, n_neighbors=K)
    for length in (11, 13, 16, 20, 25, 32, 45, 64):
        graph, seconds = timed(lambda: NNDescent(rows, metric=metric, n_neighbors=length, random_state=0))  # noqa: B023
        found = [
            [other for other in row if other != own][:K] for own, row in enumerate(graph.neighbor_graph[0].tolist())
        ]
        if (reached := share_found(found, true)) >= recall:
            break
    return f"PyNNDescent, lists of {length}, {reached:.2%}", seconds


def against_others(index, work):
    """All on every core."""
    indexed = distsub.Index(index).gallery.method()
    count = len(indexed.models)
    exact, exact_seconds = top(index, work / "exact.zarr")
    found, ours = min((top(index, work / "cells.zarr", "--recall", RECALL) for _ in range(2)), key=lambda run: run[1])
    true = exact["neighbours"].values
    recall = share_found(found["neighbours"].values, true)
    ours_in_words = f"top 10 of {count:,}, {recall:.2%}, as a command"
    show(ours_in_words, ours, "exact search", exact_seconds)
    task = (indexed.models.read(), indexed.matcher.widths, true, recall)
    for lists in (int(count**0.5), 4 * int(count**0.5)):
        show(ours_in_words, ours, *faiss_seconds(*task, f"IVF{lists},Flat", "nprobe"))
    show(ours_in_words, ours, *faiss_seconds(*task, "HNSW16", "efSearch"))
    show(ours_in_words, ours, *descent_seconds(*task))


def duplicates_growth(small, large):
    def candidates(index):
        gallery = distsub.Index(index).gallery
        with distsub.Cluster() as cluster:
            return candidate_sets([gallery], gallery.kind.copy_test(CopyOptions()), cluster)

    counts = [f"{len(distsub.Index(index).ids):,} models" for index in (small, large)]
    few, many = (sum(len(each.models) for each in candidates(index)) for index in (small, large))
    finding = [best(lambda index=index: candidates(index), 1) for index in (small, large)]
    show(f"{many:,} candidates among {counts[1]}", finding[1], f"{few:,} among {counts[0]}", finding[0])
    whole = [best(command("duplicates", index), 2) for index in (small, large)]
    show(f"duplicates, {counts[1]}, as a command", whole[1], counts[0], whole[0])


def main(bench):
    for name in ("psb/db", "cad/library", "modelnet40"):
        index = bench.work / name.replace("/", "-")
        distsub.index(bench.data / name, index)
        on_real_data(name, index, bench.work)
    against_others(bench.index(100_000), bench.work)
    duplicates_growth(bench.index(10_000), bench.index(100_000))
    for name in ("exact.zarr", "cells.zarr"):
        shutil.rmtree(bench.work / name)
