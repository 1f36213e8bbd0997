import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from distsub.matching.fusion import RULES, fuse, select_experts
from distsub.matching.neighbours import Neighbours, sort_keys, split_keys
from distsub.matching.rerank import Graph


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


def test_reranking_follows_a_long_class_for_members_and_strangers():
    steps = np.linspace(0, 1, 61)
    points = np.concatenate([np.column_stack([steps, np.full(61, height)]) for height in (0, 0.1)])
    distances, members = cdist(points, points[1:]).astype(np.float32), np.arange(121)
    lists = Neighbours.empty(121, 10)
    lists.offer(distances[1:], members, members)
    graph = Graph.of(lists)

    for scores in (graph.rerank(distances[0]), graph.rerank(distances[2], 1)):
        assert np.argsort(scores)[:9].max() < 60
    assert np.argsort(distances[0])[:9].max() >= 60


@pytest.mark.parametrize("rule", RULES)
def test_fusion_ignores_each_experts_scale_and_follows_the_majority(rule):
    experts = np.array([[[0, 5, 6, 7]], [[1, 5, 6, 7]], [[3, 2.9, 5, 6]]], np.float32)
    fused = fuse(experts, rule)
    assert fused.argmin() == 0
    np.testing.assert_allclose(fuse([experts[0] * 1000, experts[1] + 50, experts[2]], rule), fused, atol=1e-5)


def test_floating_search_takes_back_an_expert_that_it_dropped():
    merits = {(0, 1, 2, 3): 5, (1, 2, 3): 7, (2, 3): 6, (3,): 4, (0, 3): 9}
    assert select_experts(4, lambda chosen: merits.get(tuple(sorted(chosen)), 0)) == [0, 3]
