"""Families of like models, from their neighbour lists. Nothing says how many there are."""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components

from distsub.arrays import Array
from distsub.matching.louvain import between, communities, within
from distsub.matching.neighbours import NOBODY, Neighbours

NEIGHBOURS = 10
# These were chosen on six collections, with both large and small classes.
#: How fast affinity falls with the distance, taken in the two models' local radii.
_SHARPNESS = 2.0
_RESOLUTION = 2.5
#: The share of a family's ties that may lead to one other family.
_NO_BORDER = 0.15
#: The same for its members' lists, counting those that list them back.
_NO_BORDER_IN_LISTS = 0.3
#: Where all others have far nearer neighbours, a model is odd at this share of `alike` already.
_NEARLY = 0.8
#: Tukey's, in interquartile ranges.
_FENCE = 1.5
_LEAST = 1e-12


def _as_graph(lists: Neighbours, weights: Array) -> csr_array:
    """An edge from each model to those that it lists, wherever the weight is not zero."""
    rows, ranks = np.nonzero((lists.indices != NOBODY) & (weights > 0))
    count = len(lists.indices)
    return csr_array((weights[rows, ranks], (rows, lists.indices[rows, ranks])), (count, count))


def _mutual(lists: Neighbours) -> csr_array:
    """An edge between any two models that list each other."""
    listing = _as_graph(lists, np.ones(lists.indices.shape))
    return csr_array(listing.multiply(listing.T))


def affinities(lists: Neighbours) -> csr_array:
    """A symmetric graph in which dense and sparse regions weigh alike. An edge that one end alone lists counts half."""
    is_listed = lists.indices != NOBODY
    distances = np.where(is_listed, lists.distances, 0).astype(float)
    radii = distances.sum(1) / is_listed.sum(1).clip(1)
    scales = np.sqrt(radii[:, None] * radii[np.where(is_listed, lists.indices, 0)]) + _LEAST
    directed = _as_graph(lists, np.exp(-_SHARPNESS * (distances / scales) ** 2))
    graph = directed + directed.T
    scaling = diags_array((graph.sum(1) + _LEAST) ** -0.5)
    return csr_array(scaling @ graph @ scaling)


def odd_ones(lists: Neighbours, alike: float) -> Array:
    """Marks the models with no other within `alike`, and whose neighbours are unusually far or do not list them."""
    nearest = lists.distances[:, 0]
    is_unreturned = _mutual(lists).sum(1) == 0
    low, high = np.quantile(nearest, [0.25, 0.75])
    is_outlier = nearest > high + _FENCE * (high - low)
    is_far_out = nearest > max(high + 2 * _FENCE * (high - low), _NEARLY * alike)
    is_odd: Array = is_far_out | ((nearest > alike) & (is_outlier | (is_unreturned & (nearest > high))))
    return is_odd


def first_families(graph: csr_array, resolution: float) -> Array:
    """A number for each model. A long series of one design may still be in several parts."""
    return communities(graph, _RESOLUTION * resolution)


def joined(lists: Neighbours, family: Array, between_typical: Neighbours, alike: float, resolution: float) -> Array:
    """New numbers, under which two families are one if they touch and their typical members lie within `alike`.

    So are two with no real border: modularity leaves those apart where each is a large share of the gallery, and
    affinity does where each is very tight.
    """
    alike /= max(resolution, 1)
    ties = between(affinities(lists), family)
    of_one_design = _as_graph(between_typical, between_typical.distances <= alike)
    links = of_one_design.multiply(ties > 0)
    by_affinity = diags_array(1 / (ties.sum(1) + _LEAST)) @ ties
    per_entry = diags_array(1 / (lists.indices.shape[1] * np.bincount(family)))
    by_alike = per_entry @ between(_as_graph(lists, 1.0 * (lists.distances <= alike)), family)
    by_mutual = per_entry @ between(_mutual(lists), family)
    for shares, most in ((by_affinity, _NO_BORDER), (by_alike, _NO_BORDER), (by_mutual, _NO_BORDER_IN_LISTS)):
        links = links + (shares > most * resolution)
    numbers: Array = connected_components(links, directed=False)[1][family]
    return numbers


def typicality(graph: csr_array, family: Array) -> Array:
    """How strongly each model is tied to its family. Those in the middle are listed by most, and so come highest."""
    ties: Array = within(graph, family).sum(1)
    return ties
