"""Faces that a mesh lists more than once, as exporters do to make a surface visible from both sides.

A face is known by a 64-bit hash of its corners' coordinates, so that neither its winding nor the numbering of the
vertices matters. In a mesh of a million faces, one is mistaken for another with a chance of 3 in 100 million.
"""

import numpy as np

from distsub.arrays import Array, for_kernel
from distsub.geometry.mesh import Mesh
from distsub.kernels.jit import inline, kernel

#: 2 ** 64 over the golden ratio: an odd number whose bits have no pattern.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF_WORD = np.uint64(32)
_NEGATIVE_ZERO = np.float64(-0.0).view(np.uint64)
_FREE = np.uint64(0)


@inline
def _mix(word: np.uint64) -> np.uint64:
    """Let high bits reach low ones and back: round coordinates differ only in their high bits."""
    word = (word ^ (word >> _HALF_WORD)) * _MULTIPLIER
    word = (word ^ (word >> _HALF_WORD)) * _MULTIPLIER
    return word ^ (word >> _HALF_WORD)


@kernel
def _hash_vertices(bits: Array, hashes: Array) -> None:
    for vertex in range(len(bits)):
        total = _MULTIPLIER
        for axis in range(3):
            word = bits[vertex, axis]
            total = _mix(total if word == _NEGATIVE_ZERO else total + word)
        hashes[vertex] = total


@kernel
def _mark_first(vertex_hashes: Array, corners: Array, sizes: Array, table: Array, first: Array) -> None:
    """`table` is a set of hashes with linear probing; its length is a power of two."""
    mask, start = np.uint64(len(table) - 1), 0
    for face in range(len(sizes)):
        key = np.uint64(0)
        for corner in range(start, start + sizes[face]):
            key += vertex_hashes[corners[corner]]
        start += sizes[face]
        slot = key & mask
        while table[slot] != _FREE and table[slot] != key:
            slot = (slot + np.uint64(1)) & mask
        first[face] = table[slot] == _FREE
        table[slot] = key


def first_listings(vertices: Array, corners: Array, sizes: Array) -> Array:
    """For polygons given as their corners end to end: whether each is the first with its corners' positions."""
    vertex_hashes = np.empty(len(vertices), np.uint64)
    _hash_vertices(for_kernel(vertices, np.float64).view(np.uint64), vertex_hashes)
    table = np.zeros(1 << (3 * len(sizes)).bit_length(), np.uint64)
    first = np.empty(len(sizes), bool)
    _mark_first(vertex_hashes, corners, sizes, table, first)
    return first


def without_repeats(mesh: Mesh) -> Mesh:
    """The mesh with each triangle once."""
    first = first_listings(mesh.vertices, mesh.faces.ravel(), np.full(len(mesh.faces), 3, np.uint8))
    if first.all():
        return mesh
    return Mesh(mesh.vertices, mesh.faces.compress(first, axis=0), mesh.metres)
