"""From a mesh to its distinct parts."""

from typing import NamedTuple

import numpy as np

from distsub import limits
from distsub.arrays import Array
from distsub.geometry.mesh import Mesh
from distsub.shapes.parts.cavities import with_cavities
from distsub.shapes.parts.clusters import clusters
from distsub.shapes.parts.pieces import NOWHERE, Pieces
from distsub.shapes.parts.repeats import AreCopies, same_meshes, same_surfaces, without_doubles
from distsub.shapes.parts.shells import shells

#: Of the file's size. Single precision leaves a smaller piece no shape.
_SPECK = 2e-5
_FEWEST_FACES = 4
#: A piece with less of the file's area than this is a sliver if it is flat, or has fewer faces than a box.
_SMALL_SHARE = 1e-3
_BOX_FACES = 12
#: A flat piece's thickness, over its size.
_FLAT = 1e-3
#: A cluster is no other part than its largest piece, if that has this share of its area.
_NEARLY_ALL = 0.9999
#: Nor is a file, if the piece has this share and the rest is slivers.
_MOST = 0.99


class Part(NamedTuple):
    mesh: Mesh  #: its first copy, where the file has it
    faces: Array  #: the numbers of the file's faces in all its copies
    copies: int
    #: How many of the copies stand apart, and not in a cluster; and their share of the file's area.
    apart: int
    share: float


class Split(NamedTuple):
    parts: list[Part]  #: the largest first
    is_complete: bool  #: or else the file is over a limit, and its smallest parts are left out


def _pieces(mesh: Mesh) -> tuple[Pieces, bool]:
    """Its objects if it has several, and else its shells; and whether those are all."""
    objects = mesh.objects
    if objects is not None and (objects == objects[0]).all():
        objects = None
    pieces = Pieces.labelled(mesh, shells(mesh) if objects is None else objects)
    largest = np.argsort(-pieces.areas, kind="stable")[: np.count_nonzero(pieces.areas)]
    if len(pieces) > 1:
        pieces = without_doubles(pieces[np.sort(largest[: limits.PIECES])])
    if objects is None:
        pieces = with_cavities(pieces)
    return pieces, len(largest) <= limits.PIECES


def _are_slivers(pieces: Pieces, whole: Pieces) -> Array:
    size = np.linalg.norm(whole.measures["high"].max(0) - whole.measures["low"].min(0))
    is_small = pieces.areas < _SMALL_SHARE * whole.areas.sum()
    is_plain = (pieces.sizes < _BOX_FACES) | (pieces.spreads[:, 0] < _FLAT * pieces.radii)
    are_slivers: Array = (is_small & is_plain) | (pieces.radii < _SPECK * size) | (pieces.sizes < _FEWEST_FACES)
    return are_slivers


def _is_one_with_slivers(pieces: Pieces) -> bool:
    areas = pieces.areas[~_are_slivers(pieces, pieces)]
    return len(areas) == 1 and bool(areas[0] > _MOST * pieces.areas.sum())


def _with_clusters(pieces: Pieces) -> tuple[Pieces, Array]:
    """The pieces and then their clusters, unless one is the whole file; and whether each stands apart."""
    labels = clusters(pieces)
    areas = np.bincount(labels, pieces.areas)
    largest = np.zeros(len(areas))
    np.maximum.at(largest, labels, pieces.areas)
    is_member = (largest < _NEARLY_ALL * areas)[labels]
    if len(areas) == 1 or not is_member.any():
        return pieces, ~is_member
    merged = pieces.merged(np.where(is_member, labels, NOWHERE))
    return Pieces.joined([pieces, merged]), np.append(~is_member, np.ones(len(merged), bool))


def split(mesh: Mesh, are_copies: AreCopies | None) -> Split:
    """A file that is all one piece has no parts. Without `are_copies`, each tessellation of a part counts as one."""
    if not len(mesh.faces):
        return Split([], is_complete=True)
    pieces, has_all_pieces = _pieces(mesh)
    if len(pieces) < 2 or _is_one_with_slivers(pieces):
        return Split([], has_all_pieces)
    candidates, is_apart = _with_clusters(pieces)
    # The many pieces of a large model must not crowd out a small one that stands beside it.
    order = np.lexsort((-candidates.areas, ~is_apart))
    order = order[~_are_slivers(candidates, pieces)[order]]
    repeats, has_more = same_meshes(candidates, order, limits.PARTS)
    if are_copies:
        repeats = same_surfaces(candidates, repeats, are_copies)

    parts = []
    for copies in sorted(repeats, key=lambda each: -candidates.areas[each[0]]):
        apart = copies[is_apart[copies]]
        share = float(candidates.areas[apart].sum() / pieces.areas.sum())
        parts.append(Part(candidates.mesh_of(copies[0]), candidates.faces_of(copies), len(copies), len(apart), share))
    return Split(parts, has_all_pieces and not has_more)
