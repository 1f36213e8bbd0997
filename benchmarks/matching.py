"""The pair kernels on PSB's real features, on one core."""

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

import distsub
from benchmarks.common import best, show
from distsub.geometry import poses
from distsub.matching.equivariant import flatten, unflatten
from distsub.pipeline.pairs.nearest import nearest


def floor():
    """Seconds for one pair's 48 x 100 x 48 product, at the best of several BLAS block sizes."""
    rows = np.random.default_rng(0).random((2, 48 * 64, 100), np.float32)

    def per_pair(models):
        first, second, out = *rows[:, : 48 * models], np.empty((48 * models,) * 2, np.float32)
        return best(lambda: np.matmul(first, second.T, out=out), 20) / models**2

    return min(map(per_pair, (8, 16, 32, 64)))


def pair_seconds(indexed, count):
    features = indexed.models[:count].read()
    against = indexed.matcher.against(features)
    return best(lambda: against(features)) / count**2


def faiss_indexes(features, description="Flat"):
    """One for each frame."""
    indexes = []
    for frame in features.swapaxes(0, 1):
        index = faiss.index_factory(frame.shape[1], description, faiss.METRIC_INNER_PRODUCT)
        index.train(np.ascontiguousarray(frame))
        index.add(np.ascontiguousarray(frame))
        indexes.append(index)
    return indexes


def faiss_top(indexes, features, rows, widths, k):
    """The models in these rows, each queried in all 48 poses. A target's score is its best over poses and frames."""
    scores, found = [], []
    for index, frame in zip(indexes, features[rows].swapaxes(0, 1), strict=True):
        blocks = unflatten(frame, widths)
        for pose in range(poses.COUNT):
            posed = flatten(
                [irrep[pose].astype("f4") @ block for irrep, block in zip(poses.IRREPS, blocks, strict=True)]
            )
            cosines, neighbours = index.search(posed, k + 1)
            scores.append(cosines)
            found.append(neighbours)
    ranked = np.take_along_axis(np.hstack(found), np.argsort(-np.hstack(scores), 1), 1)
    return [
        [other for other in dict.fromkeys(row) if other != own][:k]
        for own, row in zip(rows, ranked.tolist(), strict=True)
    ]


def main(bench):
    gallery = bench.psb().gallery
    with threadpool_limits(1):
        least = floor()
        for name, count in (("ica", 400), ("equivariant", 1800), ("equivariant-idt", 1800)):
            show(f"{name}, a pair", pair_seconds(gallery.method(name), count), "the floor", least)
        indexed, serial, lists = gallery.method(), distsub.Cluster(workers=0), {}
        features = indexed.models.read()
        ours = best(lambda: lists.update(ours=nearest(indexed.matcher, indexed.models, 10, serial)))
        everyone, widths = range(len(features)), indexed.matcher.widths
        theirs = best(
            lambda: lists.update(theirs=faiss_top(faiss_indexes(features), features, everyone, widths, 10)), 1
        )
    show("exact top 10 of PSB", ours, "faiss IndexFlatIP with 48 poses", theirs)
    distances = np.take_along_axis(indexed.matcher.against(features)(features), np.array(lists["theirs"]), 1)
    print(f"  the same neighbours, ties aside: {np.allclose(distances, lists['ours'].distances, atol=1e-5)}")
