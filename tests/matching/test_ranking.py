import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import zscore

from distsub.matching import rerank
from distsub.matching.fusion import FUSIONS, fuse, select_methods
from distsub.matching.neighbours import Neighbours, sort_keys, split_keys


@given(st.integers(0, 100), st.integers(1, 12))
def test_lists_from_tiles_in_any_order_are_a_stable_sort(seed, k):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(0, 4, (30, 30)).astype(np.float32)
    lists, numbers = Neighbours.empty(30, k), np.arange(30)
    for columns in np.array_split(rng.permutation(30), 4):
        part = Neighbours.empty(30, k)
        part.offer(matrix[:, columns], numbers, columns)
        lists.merge(numbers, part)
    np.fill_diagonal(matrix, np.inf)
    assert np.array_equal(lists.indices, np.argsort(matrix, 1, kind="stable")[:, :k])


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1))
def test_keys_sort_as_floats_do(values):
    values = np.array(values, np.float32)
    distances, order = split_keys(np.sort(sort_keys(values, np.arange(len(values)))))
    assert np.array_equal(order, np.argsort(values, kind="stable"))
    assert np.array_equal(distances, values[order])


def test_diffusion_is_the_linear_system_that_it_stands_for():
    points, members = np.random.default_rng(0).normal(size=(80, 3)), np.arange(80)
    lists = Neighbours.empty(80, rerank.NEIGHBOURS)
    lists.offer(cdist(points, points).astype(np.float32), members, members)
    starts, columns, weights = rerank.Graph.of(lists).edges
    matrix, seeds, scores = csr_array((weights, columns, starts)).toarray(), np.array([3, 7]), np.zeros(80)
    assert np.array_equal(matrix, matrix.T)
    assert np.linalg.eigvalsh(matrix).max() == pytest.approx(1, abs=1e-5)
    work = tuple(rerank._Workspace.of(len(scores)))
    rerank._diffuse((starts, columns, weights), seeds, np.ones(2), work, np.arange(len(scores), dtype=np.int32), scores)
    wanted = np.linalg.solve(np.eye(80) - rerank.SPREAD * matrix, np.isin(members, seeds))
    np.testing.assert_allclose(rerank._NEGLIGIBLE * np.expm1(-scores / rerank.WEIGHT), wanted, atol=1e-3)


def test_reranking_keeps_tight_families_ahead_of_loners_at_any_scale():
    """A class is several size series, each very tight, among loners that have no near neighbour at all."""
    rng = np.random.default_rng(0)
    series = 0.3 * rng.normal(size=(4, 1, 16)) + 0.002 * rng.normal(size=(4, 15, 16))
    points = np.vstack([series.reshape(60, 16), rng.normal(size=(100, 16))])
    members, rankings = np.arange(160), []
    for scale in (1, 1024):
        distances = scale * cdist(points, points).astype(np.float32)
        lists = Neighbours.empty(160, rerank.NEIGHBOURS)
        lists.offer(distances, members, members)
        graph = rerank.Graph.of(lists)
        rankings.append([np.argsort(graph.rerank(row), kind="stable")[:60] for row in distances[:60]])
        assert [ranking[0] for ranking in rankings[-1]] == list(range(60))
        assert np.max(rankings[-1]) == 59
    assert np.mean(np.equal(*rankings)) > 0.99


@pytest.mark.parametrize("fusion", FUSIONS)
def test_fusion_ignores_each_methods_scale_and_follows_the_majority(fusion):
    distances = np.array([[[0, 5, 6, 7]], [[1, 5, 6, 7]], [[3, 2.9, 5, 6]]], np.float32)
    fused = fuse(distances, fusion)
    assert fused.argmin() == 0
    np.testing.assert_allclose(fuse([distances[0] * 1000, distances[1] + 50, distances[2]], fusion), fused, atol=1e-5)


def test_each_fusion_is_its_definition():
    distances = np.random.default_rng(0).random((3, 5, 7))
    scores = zscore(distances, axis=-1)
    assert fuse(distances, "sum") == pytest.approx(scores.mean(0), abs=1e-6)
    assert fuse(distances, "max") == pytest.approx(scores.min(0), abs=1e-6)
    assert np.exp(-3 * fuse(distances, "product")) == pytest.approx(expit(-scores).prod(0), rel=1e-5)
    assert fuse(distances, "borda") == pytest.approx(1 + distances.argsort().argsort().mean(0))
    votes = (distances.argmin(-1)[..., None] == np.arange(7)).sum(0)
    assert np.array_equal(fuse(distances, "vote").argsort(), np.lexsort((scores.mean(0), -votes)))


def test_floating_search_takes_back_a_method_that_it_dropped():
    merits = {(0, 1, 2, 3): 5, (1, 2, 3): 7, (2, 3): 6, (3,): 4, (0, 3): 9}
    assert select_methods(4, lambda chosen: merits.get(tuple(sorted(chosen)), 0)) == [0, 3]
