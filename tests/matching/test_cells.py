import numpy as np
import pytest
from sklearn.cluster import KMeans

import distsub
from distsub.arrays import unit
from distsub.geometry import poses
from distsub.matching.cells import Cells
from distsub.matching.equivariant import EquivariantMatcher, flatten, unflatten
from distsub.matching.neighbours import NOBODY, Neighbours
from distsub.matching.plain import PlainMatcher
from distsub.matching.rerank import NEIGHBOURS, Graph


def after_a_round(cells, features):
    return cells.moved(*cells.sums(features))


def test_a_round_is_one_of_scikit_learns():
    points = np.random.default_rng(0).normal(size=(700, 5)).astype(np.float32)
    cells = after_a_round(Cells.around(PlainMatcher("l2", 5), points[:9]), points)
    theirs = KMeans(9, init=points[:9], n_init=1, max_iter=1).fit(points)
    np.testing.assert_allclose(cells.centres, theirs.cluster_centers_, atol=1e-4)
    nearest = cells.nearest(points, 4)
    np.testing.assert_allclose(nearest.distances, np.sort(theirs.transform(points))[:, :4], atol=1e-3)


def test_the_mean_of_a_models_equivariant_poses_is_that_model():
    matcher = EquivariantMatcher((3,) * 10, frames=2)
    model = unit(np.random.default_rng(0).normal(size=(1, 2, 60))).astype(np.float32)
    blocks = unflatten(model, matcher.widths)
    posed = flatten([irrep[:, None] @ block for irrep, block in zip(poses.IRREPS, blocks, strict=True)])
    cells = after_a_round(Cells.around(matcher, model), posed.astype(np.float32))
    np.testing.assert_allclose(cells.centres, model, atol=1e-5)


def test_the_mean_of_a_models_thesis_poses_is_that_model(index):
    indexed = distsub.Index(index).gallery.method("ica:dimension=12")
    volume = np.random.default_rng(0).normal(size=(4, 4, 4))
    basis = np.random.default_rng(1).normal(size=(64, 12))

    def features(volume):
        return unit(np.array([poses.pose_volume(volume, pose).ravel() @ basis for pose in poses.MATRICES]))

    posed = np.array([features(poses.pose_volume(volume, pose)) for pose in poses.MATRICES], np.float32)
    cells = after_a_round(Cells.around(indexed.matcher, posed[:1]), posed)
    np.testing.assert_allclose(cells.centres, posed[:1], atol=1e-5)


def test_near_cells_get_near_numbers():
    clumps = (np.random.default_rng(0).permutation(30) % 3 * 100 + np.arange(30)).astype(np.float32)
    centres = Cells.around(PlainMatcher("l1", 1), clumps[:, None]).in_order().centres[:, 0]
    assert np.count_nonzero(np.diff(centres // 100)) == 2


def test_a_target_that_is_offered_twice_is_listed_once():
    lists = Neighbours.empty(2, 3)
    lists.take(np.array([0, 0, 1, 0, 0, 0]), np.array([7, 5, 7, 7, 4, 9]), np.array([2, 2, 1, 2, 3, 4]))
    assert lists.indices.tolist() == [[5, 7, 4], [7, NOBODY, NOBODY]]


@pytest.mark.parametrize("seed", [0, 1])
def test_reranking_lists_of_all_others_is_reranking_each_query(seed):
    points = np.random.default_rng(seed).normal(size=(150, 3)).astype(np.float32)
    distances = PlainMatcher("l2", 3).against(points)(points)
    order = np.argsort(distances)[:, 1:].astype(np.int32)
    lists = Neighbours(order, np.take_along_axis(distances, order, 1))
    graph = Graph.of(Neighbours(order[:, :NEIGHBOURS], lists.distances[:, :NEIGHBOURS]))
    best, scores = graph.rerank_lists(lists, 20)
    for query in range(150):
        expected = graph.rerank(distances[query], query)
        assert best.indices[query].tolist() == [at for at in np.argsort(expected) if at != query][:20]
        np.testing.assert_allclose(scores[query], expected[best.indices[query]], atol=1e-5)
