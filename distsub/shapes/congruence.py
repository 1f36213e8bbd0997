"""Whether two meshes are the same surface, and the transform that lays one on the other."""

from dataclasses import dataclass

import igl
import numpy as np

from distsub.arrays import Array
from distsub.geometry.mesh import Mesh, affine
from distsub.geometry.poses import MATRICES
from distsub.shapes.frames import principal_frame, rectilinear_frame
from distsub.shapes.surface import normalise

_FEW, _SOME = 24, 400


class Solid:
    """A normalised mesh that can say how far any point is from it."""

    def __init__(self, mesh: Mesh) -> None:
        self.surface = surface = normalise(mesh)
        self.frames = principal_frame(surface), rectilinear_frame(surface)
        # All faces: one without area here may be a sliver in a copy that was saved with fewer digits.
        self._faces, self._tree = mesh.faces.astype(np.int64), igl.AABB()
        self._tree.init(surface.vertices, self._faces)
        drawn = np.searchsorted(np.cumsum(surface.points[:, 3], dtype=float), np.random.default_rng(0).random(_SOME))
        self.probes = surface.points[drawn.clip(max=len(surface.points) - 1), :3].astype(float)

    def everywhere(self) -> Array:
        return np.vstack([self.surface.vertices[np.unique(self.surface.faces)], self.surface.points[:, :3]])

    def nearest(self, points: Array) -> tuple[Array, Array]:
        """The distance of each point from the surface, and its foot there."""
        squared, _, feet = self._tree.squared_distance(self.surface.vertices, self._faces, points)
        return np.sqrt(squared), feet


@dataclass(frozen=True)
class Overlay:
    transform: Array  #: 4 x 4, from the second file's coordinates to the first's
    deviation: float  #: the largest distance from either surface to the other, in mean radii
    mirrored: bool
    scale: float  #: the second's size over the first's


def _refined(fixed: Solid, points: Array, turn: Array) -> tuple[Array, Array, float]:
    """ICP along the offsets to the surface: a turn, a shift, and the mean distance that is left."""
    from scipy.spatial.transform import Rotation

    best, shift = (turn, np.zeros(3), np.inf), np.zeros(3)
    for _ in range(15):
        moved = points @ turn.T + shift
        distances, feet = fixed.nearest(moved)
        gained = distances.mean() < 0.97 * best[2]
        best = (turn, shift, float(distances.mean())) if distances.mean() < best[2] else best
        if not gained or distances.max() < 2e-4:
            break
        normals = (feet - moved) / np.maximum(distances, 1e-12)[:, None]
        step = np.linalg.lstsq(np.hstack([np.cross(moved, normals), normals]), distances, rcond=1e-3)[0]
        nudge = Rotation.from_rotvec(step[:3]).as_matrix()
        turn, shift = nudge @ turn, nudge @ shift + step[3:]
    return best


def _deviation(first: Solid, second: Solid, turn: Array, shift: Array, enough: float) -> float:
    """The Hausdorff distance, or some value over `enough` as soon as it is sure to be."""
    worst = 0.0
    for points_of in (lambda solid: solid.probes, Solid.everywhere):
        for solid, points in ((first, points_of(second) @ turn.T + shift), (second, (points_of(first) - shift) @ turn)):
            if (worst := max(worst, float(solid.nearest(points)[0].max()))) > enough:
                return worst
    return worst


def _starts(first: Solid, second: Solid, mirrored: bool) -> tuple[Array, Array]:
    """Every distinct way to lay a frame of one on a frame of the other, best first, with its mean error."""
    turns = np.concatenate([a @ MATRICES @ b.T for a in first.frames for b in second.frames])
    turns = turns[(np.linalg.det(turns) < 0) == mirrored]
    turns = turns[~np.tril(np.einsum("aij,bij->ab", turns, turns) > 3 - 1e-4, -1).any(1)]
    errors = first.nearest((second.probes[:_FEW] @ turns.swapaxes(1, 2)).reshape(-1, 3))[0].reshape(-1, _FEW).mean(1)
    order = np.argsort(errors, kind="stable")
    return turns[order], errors[order]


def _overlay(first: Solid, second: Solid, turn: Array, shift: Array, deviation: float) -> Overlay:
    a, b = first.surface, second.surface
    linear = turn * a.radius / b.radius
    transform = affine(linear, a.centre + a.radius * shift - linear @ b.centre)
    return Overlay(transform, deviation, bool(np.linalg.det(turn) < 0), b.radius / a.radius)


def congruent(first: Solid, second: Solid, tolerance: float, mirrored: bool) -> Overlay | None:
    """An overlay, up to scale, that leaves no point further than `tolerance`. A mirror image only if allowed."""
    for mirror in (False, True)[: 1 + mirrored]:
        turns, errors = _starts(first, second, mirror)
        # A small feature may be all that tells equally good starts apart, so each of them gets its turn.
        for start in turns[errors <= min(2 * errors[0] + tolerance, 0.05 + tolerance)]:
            turn, shift, error = _refined(first, second.probes, start)
            if error < tolerance / 2 and (deviation := _deviation(first, second, turn, shift, tolerance)) <= tolerance:
                return _overlay(first, second, turn, shift, deviation)
    return None


def best_overlay(first: Solid, second: Solid) -> Overlay:
    """The closest overlay that is found; a mirror image only if it fits clearly better."""
    if same := congruent(first, second, 0.01, mirrored=True):
        return same
    fits = []
    for mirror in (False, True):
        for start in _starts(first, second, mirror)[0][:6]:
            turn, shift, error = _refined(first, second.probes, start)
            back = second.nearest((first.probes - shift) @ turn)[0].mean()
            fits.append(((error + back) * (1.1 if mirror else 1), turn, shift))
    _, turn, shift = min(fits, key=lambda fit: fit[0])
    return _overlay(first, second, turn, shift, _deviation(first, second, turn, shift, np.inf))
