"""How far each face of a mesh may lie from the smooth surface that the mesh stands for."""

from typing import NamedTuple

import numpy as np

from distsub.arrays import Array

#: An edge that bends more than this is an edge of the part itself. A twelve-sided prism, at 30 degrees, is taken as
#: meant; half a radian, which exporters often allow, is not.
_CREASE = np.radians(29.5)
#: An edge that bends less than this lies within one flat facet.
_LEVEL = 1e-3
#: A facet that is wider than this many times its neighbour is taken for a plane that a curve runs into.
_MOST_WIDER = 3
#: Bends tell less of the curvature on a free-form mesh than on one of flat facets.
_FREE_FORM_MARGIN = 1.5


class Chords(NamedTuple):
    """By face. A chord of width w that turns by an angle a from the next one lies w a / 8 from their arc."""

    across: Array  #: the error along its normal: none on a flat face, whatever its outline
    around: Array  #: the error in any direction, since a flat face may end at a curved one
    bends: Array  #: the largest angle to a neighbour on the same smooth surface
    free_form: Array  #: whether it lies at triangles that are not part of larger flat facets
    widths: Array
    slivers: Array  #: whether its corners are nearly in line, which on a curved surface leaves its normal to chance

    def of(self, faces: Array) -> "Chords":
        return Chords(*(column[faces] for column in self))


class _Hinges(NamedTuple):
    """Edges at which two faces meet without a crease."""

    faces: Array  #: (hinge, 2)
    heights: Array  #: (hinge, 2): of those faces, over the edge
    bends: Array


def chord_errors(vertices: Array, faces: Array) -> Chords:
    """Of faces that all have area. Their winding does not matter, nor whether they share their vertices."""
    count = len(faces)
    corners = vertices[faces]
    sides = np.roll(corners, -1, axis=1) - corners
    lengths = np.linalg.norm(sides, axis=2)
    # From each side to the corner opposite.
    rises = -np.roll(sides, 1, axis=1)
    rises -= sides * (np.einsum("fsk,fsk->fs", rises, sides) / lengths.clip(1e-150) ** 2)[..., None]
    welded = _welded(vertices)[faces]
    hinges = _hinges(welded, rises.reshape(-1, 3))

    chord_widths = np.minimum(hinges.heights.max(1), _MOST_WIDER * hinges.heights.min(1))
    across = _largest_at(hinges.faces, hinges.bends * chord_widths / 8, count)
    for _ in range(2):  # on an uneven mesh a face may be level with its neighbours by chance
        across = _largest_at(hinges.faces, across[hinges.faces].max(1), count)
    around = _largest_at(welded, across, len(vertices))[welded].max(1)
    free_form = _free_form(hinges, count)
    across = np.where(free_form, _FREE_FORM_MARGIN * around, across)

    widths = np.linalg.norm(rises, axis=2).min(1)
    bends = _largest_at(hinges.faces, hinges.bends, count)
    return Chords(across, around, bends, free_form, widths, slivers=lengths.min(1) > 3 * widths)


def _welded(vertices: Array) -> Array:
    """A number for each vertex, which those at one place share."""
    places = np.round(vertices * 2**22)
    order = np.lexsort(places.T)
    is_new = np.diff(places[order], axis=0, prepend=np.nan).any(1)
    numbers = np.empty(len(vertices), np.int64)
    numbers[order] = np.cumsum(is_new) - 1
    return numbers


def _hinges(faces: Array, rises: Array) -> _Hinges:
    ends = np.roll(faces, -1, axis=1)
    edges = (np.minimum(faces, ends) << 32 | np.maximum(faces, ends)).ravel()
    order = np.argsort(edges, kind="stable")
    repeated = np.flatnonzero(np.diff(edges[order]) == 0)
    sides = np.column_stack([order[repeated], order[repeated + 1]])  # side k of face f is numbered 3 f + k
    heights = np.linalg.norm(rises, axis=1)[sides]
    cosines = -np.einsum("ij,ij->i", rises[sides[:, 0]], rises[sides[:, 1]]) / heights.prod(1).clip(1e-300)
    bends = np.arccos(cosines.clip(-1, 1))
    smooth = bends < _CREASE
    return _Hinges(sides[smooth] // 3, heights[smooth], bends[smooth])


def _free_form(hinges: _Hinges, count: int) -> Array:
    """Faces that bend to all their neighbours, and those that they bend to."""
    bent = hinges.faces[hinges.bends >= _LEVEL]
    free_form = np.zeros(count, bool)
    free_form[bent] = True
    free_form[hinges.faces[hinges.bends < _LEVEL]] = False
    free_form[bent[free_form[bent].any(1)]] = True
    return free_form


def _largest_at(places: Array, values: Array, count: int) -> Array:
    """For each of `count` places, the largest value among the rows that name it."""
    largest = np.zeros(count)
    np.maximum.at(largest, places.ravel(), np.repeat(values, places.shape[1]))
    return largest
