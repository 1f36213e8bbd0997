"""Communities of a weighted graph, by the Louvain method."""

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from distsub.arrays import Array
from distsub.kernels.jit import kernel

#: A node moves only for more than rounding could give it, so that the moves come to an end.
_LEAST_GAIN = 1e-12


@kernel
def _move_nodes(starts: Array, columns: Array, weights: Array, degrees: Array, price: float, queue: Array) -> Array:
    """From a community each, move nodes to the neighbouring one that raises modularity most, until none can."""
    count = len(degrees)
    community = np.arange(count)
    totals = degrees.copy()
    links = np.zeros(count)
    is_queued = np.ones(count, np.bool_)
    head, waiting = 0, count
    while waiting:
        node, head, waiting = queue[head], (head + 1) % count, waiting - 1
        is_queued[node] = False
        own, edges = community[node], range(starts[node], starts[node + 1])
        for edge in edges:
            if columns[edge] != node:
                links[community[columns[edge]]] += weights[edge]
        totals[own] -= degrees[node]
        best, best_gain = own, links[own] - price * degrees[node] * totals[own] + _LEAST_GAIN
        for edge in edges:
            other = community[columns[edge]]
            gain = links[other] - price * degrees[node] * totals[other]
            links[other] = 0
            if gain > best_gain:
                best, best_gain = other, gain
        community[node] = best
        totals[best] += degrees[node]
        for edge in edges:
            other = columns[edge]
            if best != own and community[other] != best and not is_queued[other]:
                queue[(head + waiting) % count], is_queued[other], waiting = other, True, waiting + 1
    return community


def within(graph: csr_array, community: Array) -> coo_array:
    """The edges that join two nodes of one community."""
    edges = graph.tocoo()
    inner = community[edges.row] == community[edges.col]
    return coo_array((edges.data[inner], (edges.row[inner], edges.col[inner])), graph.shape)


def between(graph: csr_array, community: Array) -> csr_array:
    """The graph with a node for each community."""
    count = len(community)
    members = csr_array((np.ones(count), (np.arange(count), community)))
    return csr_array(members.T @ graph @ members)


def communities(graph: csr_array, resolution: float) -> Array:
    """A number for each node of a symmetric graph. A higher resolution gives smaller communities; each is connected."""
    rng = np.random.default_rng(0)
    of_node = np.arange(graph.shape[0])
    price = resolution / max(graph.sum(), _LEAST_GAIN)
    while True:
        count = graph.shape[0]
        edges = (graph.indptr.astype(np.int64), graph.indices.astype(np.int64), graph.data.astype(float))
        moved = _move_nodes(*edges, graph.sum(1, dtype=float), float(price), rng.permutation(count))
        # The node that held a community together may have left it.
        found, community = connected_components(within(graph, moved), directed=False)
        if found == count:
            return of_node
        of_node = community[of_node]
        graph = between(graph, community)
