"""The connected surfaces of a mesh, once its vertices are welded."""

import numpy as np

from distsub.arrays import Array
from distsub.geometry.mesh import Mesh
from distsub.shapes.parts.graphs import components
from distsub.shapes.parts.pieces import NOWHERE

#: Vertices are welded on a grid of so many bits across the model, which is about what single precision holds.
_BITS = 21


def _welded(mesh: Mesh) -> Array:
    """The faces, with one number for all the vertices at one place."""
    used = np.zeros(len(mesh.vertices), bool)
    used[mesh.faces] = True
    points = mesh.vertices.T.compress(used, axis=1)
    points -= points.min(1, keepdims=True)
    points *= (2**_BITS - 1) / points.max()
    x, y, z = np.rint(points).astype(np.int64)
    numbers = np.zeros(len(used), np.int64)
    numbers[used] = np.unique(x << 2 * _BITS | y << _BITS | z, return_inverse=True)[1]
    return numbers[mesh.faces]


def _across_edges(faces: Array) -> tuple[Array, Array]:
    """Each face's shell, and whether the face lies on a rim.

    Where two solids touch, four faces meet at an edge. Files list one solid after another, so those faces pair off in
    their order, and the solids stay apart.
    """
    ends = np.roll(faces, -1, axis=1)
    keys = (np.minimum(faces, ends) << 32 | np.maximum(faces, ends)).ravel()
    order = np.argsort(keys, kind="stable")
    goes_on = np.diff(keys[order]) == 0
    edge = np.append(0, np.cumsum(~goes_on))
    counts = np.bincount(edge)
    rank = np.arange(len(order)) - (np.cumsum(counts) - counts)[edge]
    face = order // 3

    starts_pair = goes_on & (rank[:-1] % 2 == 0)
    is_rim = counts % 2 == 1
    # A face that is listed once for each side would pair with itself.
    apexes = np.roll(faces, 1, axis=1).ravel()[order]
    is_tangled = is_rim.copy()
    is_tangled[edge[:-1][starts_pair & (np.diff(apexes) == 0)]] = True
    linked = starts_pair | (goes_on & is_tangled[edge[:-1]])

    on_rim = np.zeros(len(faces), bool)
    on_rim[face[is_rim[edge]]] = True
    return components(len(faces), face[:-1][linked], face[1:][linked]), on_rim


def shells(mesh: Mesh) -> Array:
    """Each face's shell. Closed shells stay apart where they touch; open ones join at any vertex, so over cracks."""
    welded = _welded(mesh)
    is_whole = (welded != np.roll(welded, 1, axis=1)).all(1)
    faces = welded[is_whole]
    if not len(faces):
        return np.full(len(welded), NOWHERE)
    labels, on_rim = _across_edges(faces)
    vertex_count = welded.max() + 1
    if on_rim.any():
        is_open = np.isin(labels, labels[on_rim])
        count = labels.max() + 1
        labels = components(count + vertex_count, labels[is_open].repeat(3), count + faces[is_open].ravel())[labels]

    # A face that welding has collapsed goes with its first vertex.
    at_vertex = np.full(vertex_count, NOWHERE)
    at_vertex[faces] = labels[:, None]
    shell = at_vertex[welded[:, 0]]
    shell[is_whole] = labels
    return shell
