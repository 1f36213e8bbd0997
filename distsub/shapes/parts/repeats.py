"""Which pieces of a file are one part, however each is placed. Another size, or a mirror image, is another part."""

from collections.abc import Callable

import numpy as np

from distsub.arrays import Array
from distsub.geometry.mesh import Mesh
from distsub.shapes.parts.pieces import Pieces

#: The measures of two instances of one mesh differ by no more than this share, and so many roundings of a coordinate.
_SAME = 2e-4
_ROUNDINGS = 8 * 2.0**-24
#: A real part's twist is a small number: this lifts it above that tolerance.
_TWIST_WEIGHT = 100
#: Those of two tessellations of one surface differ by less than this. Their surfaces then decide.
_ALIKE = 0.01
#: A part is laid on so many others at most.
_MOST_TRIED = 2
#: Whether two meshes are copies of one geometry.
AreCopies = Callable[[Mesh, Mesh], bool]


def _invariants(pieces: Pieces) -> Array:
    """(piece, a few lengths) that no turn or shift changes."""
    measures = pieces.measures
    twists = _TWIST_WEIGHT * measures["twist"] / pieces.radii**6
    lengths = [np.sqrt(pieces.areas), measures["corner_reach"], measures["edge_length"], twists]
    return np.column_stack([pieces.spreads, *lengths])


def same_meshes(pieces: Pieces, order: Array, most: int) -> tuple[list[Array], bool]:
    """Those in `order`, as sets of instances of one mesh: the first so many sets, and whether there are more."""
    with np.errstate(all="ignore"):  # of slivers, which are not among them
        invariants = _invariants(pieces)
    reaches = np.maximum(np.abs(pieces.measures["low"]), np.abs(pieces.measures["high"])).max(1)
    tolerances = np.minimum(_SAME * pieces.radii + _ROUNDINGS * reaches, _ALIKE * pieces.radii)
    repeats: list[Array] = []
    left = order
    while len(left) and len(repeats) < most:
        first = left[0]
        gaps = np.abs(invariants[left] - invariants[first]).max(1)
        is_same = (pieces.sizes[left] == pieces.sizes[first]) & (gaps <= tolerances[left] + tolerances[first])
        is_same[0] = True
        repeats.append(left[is_same])
        left = left[~is_same]
    return repeats, bool(len(left))


def same_surfaces(pieces: Pieces, repeats: list[Array], are_copies: AreCopies) -> list[Array]:
    """With those sets joined whose meshes differ only in their tessellation or their rounding."""
    moments = np.column_stack([pieces.spreads, np.sqrt(pieces.areas)])
    by_first: dict[int, Array] = {}
    for copies in repeats:
        piece = int(copies[0])
        firsts = np.array(list(by_first), int)
        gaps = (np.abs(moments[firsts] - moments[piece]) / (moments[piece] + _ALIKE * moments[piece].max())).max(1)
        nearest = np.argsort(gaps, kind="stable")[:_MOST_TRIED]
        for first in firsts[nearest[gaps[nearest] <= _ALIKE]].tolist():
            if are_copies(pieces.mesh_of(first), pieces.mesh_of(piece)):
                by_first[first] = np.append(by_first[first], copies)
                break
        else:
            by_first[piece] = copies
    return list(by_first.values())


def without_doubles(pieces: Pieces) -> Pieces:
    """Of pieces that lie in one place, as the two sides of a surface do, the first."""
    measures = pieces.measures
    places = np.column_stack([measures["low"], measures["high"], measures["area"].astype(np.float32), pieces.sizes])
    return pieces[np.sort(np.unique(places, axis=0, return_index=True)[1])]
