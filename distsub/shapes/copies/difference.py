"""Pictures of two near copies, which show where each departs from the other."""

import numpy as np

from distsub.arrays import Array
from distsub.geometry.mesh import affine
from distsub.shapes.copies.overlay import climbed, measured, moved, scale_of
from distsub.shapes.copies.solid import Solid
from distsub.shapes.pictures import EYE, View

_RED = np.array([1.0, 0.16, 0.12])
_RING_COLOUR = (220, 38, 38)
#: In pixels.
_RING_RADIUS = 16
_RING_WIDTH = 3
#: Half turns about the axes, which keep a part's handedness.
_TURNS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])


def difference_pictures(first: Solid, second: Solid, transform: Array) -> list[Array]:
    """Red where a surface is off the other, and ringed where they differ most, even if that is hidden from view."""
    pose = first.from_file @ transform @ np.linalg.inv(second.from_file)
    overlay = climbed(measured(first, second, pose))
    to_view = _facing_the_eye(first, overlay.farthest)
    poses = [to_view, to_view @ overlay.pose]
    pictures = []
    for solid, other, (pose, other_pose) in ((first, second, poses), (second, first, poses[::-1])):
        # A mirror image is laid on the first by a reflection, but is to be seen as it is.
        unmirror = affine(np.diag([np.sign(np.linalg.det(pose)), 1, 1]))
        view = View.of(solid.drawn.transformed(unmirror @ pose))
        rows, columns = np.nonzero(~np.isnan(view.heights))
        seen = moved(view.points_at(rows, columns), np.linalg.inv(unmirror @ other_pose))
        shares = other.tree.nearest(seen).distances * scale_of(other_pose) / max(overlay.deviation, first.rounding)
        picture = np.repeat(view.shaded()[..., None], 3, axis=2)
        picture[rows, columns] = _reddened(picture[rows, columns], shares)
        _draw_ring(picture, view.pixel_of(moved(overlay.farthest, unmirror @ to_view)))
        pictures.append(picture)
    return pictures


def _facing_the_eye(solid: Solid, point: Array) -> Array:
    """The turn that shows the side of the solid's box that a point is nearest to."""
    low = solid.points.min(0)
    high = solid.points.max(0)
    outwards = (2 * point - low - high) / np.maximum(high - low, 1e-6)
    return affine(np.diag(_TURNS[(_TURNS * outwards**3 @ EYE).argmax()]))


def _reddened(greys: Array, shares: Array) -> Array:
    """From not at all at a fifth of the largest deviation to fully at half of it."""
    redness = np.interp(shares, [0.2, 0.5], [0, 1])[:, None]
    mixed: Array = greys * (1 - redness) + np.minimum(1.3 * greys, 255) * _RED * redness
    return mixed


def _draw_ring(picture: Array, centre: Array) -> None:
    rows, columns = np.indices(picture.shape[:2])
    distances = np.hypot(rows - centre[0], columns - centre[1])
    picture[np.abs(distances - _RING_RADIUS) <= _RING_WIDTH / 2] = _RING_COLOUR
