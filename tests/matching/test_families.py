import networkx
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from distsub.arrays import groups
from distsub.matching import families
from distsub.matching.louvain import communities
from distsub.matching.neighbours import Neighbours


def lists_of(points):
    lists = Neighbours.empty(len(points), families.NEIGHBOURS)
    numbers = np.arange(len(points))
    lists.offer(cdist(points, points).astype(np.float32), numbers, numbers)
    return lists


@pytest.mark.parametrize("resolution", [0.5, 1, 3])
def test_communities_are_connected_and_as_modular_as_those_of_networkx(resolution):
    graph = networkx.random_geometric_graph(400, 0.08, seed=1)
    found = groups(communities(networkx.to_scipy_sparse_array(graph, dtype=float), resolution))
    theirs = networkx.community.louvain_communities(graph, resolution=resolution, seed=0)
    ours, best = (networkx.community.modularity(graph, each, resolution=resolution) for each in (found, theirs))
    assert ours > best - 0.01
    assert all(networkx.is_connected(graph.subgraph(members.tolist())) for members in found)


def test_dense_and_sparse_families_and_a_crowd_of_copies_are_found_with_the_odd_ones():
    rng = np.random.default_rng(0)
    classes = np.repeat(np.arange(12), 20)
    centres = rng.normal(size=(14, 30))
    spreads = np.linspace(0, 0.3, 12)[classes, None]
    points = np.vstack([centres[classes] + spreads * rng.normal(size=(240, 30)), centres[12:]])
    lists = lists_of(points)
    assert adjusted_rand_score(classes, families.first_families(families.affinities(lists), 1)[:240]) == 1
    assert np.flatnonzero(families.odd_ones(lists, alike=3.5)).tolist() == [240, 241]


def test_a_series_of_sizes_is_joined_but_not_with_a_series_beside_it():
    steps = np.linspace(0, 1, 150)
    points = np.array([(step, side) for side in (0, 0.2) for step in steps])
    graph = families.affinities(lists_of(points))
    parts = families.first_families(graph, 1)
    assert parts.max() > 3
    between = lists_of(np.array([points[members].mean(0) for members in groups(parts)]))
    assert adjusted_rand_score(points[:, 1] > 0, families.joined(lists_of(points), parts, between, 0.45, 1)) == 1


def test_typical_members_lie_near_the_middle():
    points = np.random.default_rng(0).normal(size=(200, 20))
    typicality = families.typicality(families.affinities(lists_of(points)), np.zeros(200, int))
    assert typicality.argmax() in np.argsort(np.linalg.norm(points, axis=1))[:10]


def test_a_small_gallery_of_two_families_is_not_cut_further():
    classes = np.arange(40) % 2
    points = np.random.default_rng(0).normal(size=(40, 20)) + 5 * classes[:, None]
    lists = lists_of(points)
    parts = families.first_families(families.affinities(lists), 1)
    assert adjusted_rand_score(classes, families.joined(lists, parts, Neighbours.empty(parts.max() + 1, 1), 0, 1)) == 1
