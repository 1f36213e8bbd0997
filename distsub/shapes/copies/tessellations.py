"""Whether two meshes are tessellations of one surface, so that only rounding and chord error part them.

Each face is probed at its corners and inside, and each probe meets the nearest face of the other mesh that lies the
same way. So the wall of a letter, however low, meets nothing on a plain face.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, unit
from distsub.shapes.copies.chords import Chords
from distsub.shapes.copies.overlay import Overlay, measured, moved, scale_of
from distsub.shapes.copies.solid import CloudSolid, Solid
from distsub.shapes.copies.steps import nudged
from distsub.shapes.copies.tree import FaceTree, Feet, point_faces

#: How many estimated chord errors are allowed: across a face, and in any direction.
_ACROSS = 2
_AROUND = 3
#: A smooth surface leaves a facet's corner, and runs on past its side, no more steeply than this.
_SLOPE = 0.5
_SAME_WAY = np.cos(np.radians(35))
_PARALLEL = np.cos(np.radians(1))
#: Where both meshes bend by more, as with under 24 sides to a circle, neither shows that the surface is smooth.
_COARSE = np.radians(15.5)
_SPREAD_PROBES = 1000
#: The pose is fitted to about so many probes of each mesh, and then to the worst of the rest as well.
_FITTED_PROBES = 400
_WORST_PROBES = 100
_ROUNDS = 3
_STEPS = 6
#: As many overlays as a square tube has. A rounder part has more, all much alike.
_MOST_FITS = 8
#: ICP may leave this many times the deviation of the best pose.
_MISFIT = 3


class _Probes(NamedTuple):
    points: Array
    faces: Array
    at_corner: Array  #: and so on the true surface

    def take(self, which: Array) -> "_Probes":
        return _Probes(self.points[which], self.faces[which], self.at_corner[which])


class _Gaps(NamedTuple):
    """Two rows for each probe: its gap across the face that it met, and its whole gap."""

    points: Array
    ways: Array
    sizes: Array
    allowed: Array

    @property
    def excess(self) -> Array:
        """Over 1 where a gap is more than is allowed."""
        excess: Array = np.abs(self.sizes) / self.allowed
        return excess


class SurfaceTest:
    """Of one pair, whose overlays are offered best first.

    A round part that is turned by half a facet fits worse, but leaves more to be put down to chord error. So what a
    better overlay has shown also holds for those after it.
    """

    def __init__(self, first: Solid, second: Solid, resize: bool) -> None:
        self._first = first
        self._second = second
        self._resize = resize
        self._smooth = True
        self._least_error = np.inf
        # A cloud has no surface that another could tessellate differently.
        self._fits = _MOST_FITS if CloudSolid in (type(first), type(second)) else 0

    @property
    def most_deviation(self) -> float:
        """Of an overlay that is still worth offering."""
        if self._fits == _MOST_FITS or not self._smooth:
            return _MISFIT * self._rounding
        return _MISFIT * (self._rounding + _AROUND * self._largest_chord_errors)

    @property
    def _rounding(self) -> float:
        return self._first.rounding + self._second.rounding

    @cached_property
    def _largest_chord_errors(self) -> float:
        return float(self._first.chords.around.max() + self._second.chords.around.max())

    def passing_near(self, overlay: Overlay) -> Overlay | None:
        """An overlay near this one at which every gap is allowed, if there is one."""
        first = self._first
        second = self._second
        if self._fits == _MOST_FITS:
            return None
        self._smooth = self._smooth and not _same_facets(overlay)
        if overlay.deviation > self.most_deviation:
            return None
        self._least_error = min(self._least_error, overlay.mean_error)
        if overlay.mean_error > 1.5 * self._least_error + self._rounding:
            return None
        reach = 2 * overlay.deviation + self.most_deviation / _MISFIT
        self._fits += 1
        fit = _Fit(first, second, self._rounding, reach, self._smooth, self._resize)
        pose = fit.pose_near(overlay.pose)
        if pose is None:
            return None
        return measured(first, second, pose)


def _same_facets(overlay: Overlay) -> bool:
    """If so, tessellation explains no gap, however coarse it is."""
    first = overlay.first
    second = overlay.second
    if len(first.faces) != len(second.faces):
        return False
    centres = moved(second.vertices[second.faces].mean(1), overlay.pose)
    normals = unit(second.normals @ overlay.pose[:3, :3].T)
    reach = _MISFIT * overlay.deviation
    if (first.face_tree.nearest_parallel(centres, normals, _PARALLEL, reach).faces >= 0).all():
        return True
    # Noise or an edit turns the faces of a mesh, but leaves each about where it was.
    first_centres = FaceTree(first.vertices[first.faces].mean(1), point_faces(len(centres)))
    return first_centres.farthest(centres, np.eye(4), reach)[1] <= reach


def _probes(solid: Solid) -> _Probes:
    """Each face's corners and centre, and more where faces are large."""
    numbers = np.arange(len(solid.faces))
    corners = solid.vertices[solid.faces]
    four_a_face = np.concatenate([corners, corners.sum(1, keepdims=True) / 3], axis=1).reshape(-1, 3)
    sampled_faces = np.repeat(numbers, np.diff(solid.surface.first_points))
    some = slice(None, None, len(sampled_faces) // _SPREAD_PROBES)
    points = np.vstack([four_a_face, solid.samples[some]])
    at_corner = np.zeros(len(points), bool)
    at_corner[: len(four_a_face)] = np.tile([True, True, True, False], len(numbers))
    return _Probes(points, np.concatenate([np.repeat(numbers, 4), sampled_faces[some]]), at_corner)


@dataclass(frozen=True)
class _Fit:
    first: Solid
    second: Solid
    rounding: float
    reach: float  #: a probe that meets no face so near has failed
    smooth: bool  #: whether chord error is allowed at all
    resize: bool

    def pose_near(self, pose: Array) -> Array | None:
        probes = [_probes(self.first), _probes(self.second)]
        chosen = [np.linspace(0, len(each.faces) - 1, _FITTED_PROBES, dtype=int) for each in probes]
        for _ in range(_ROUNDS):
            fitted = self._fitted(list(map(_Probes.take, probes, chosen)), pose)
            if fitted is None:
                return None
            pose = fitted
            excesses = [gaps.excess.reshape(2, -1).max(0) for gaps in self._both_ways(probes, pose)]
            if max(excess.max() for excess in excesses) <= 1:
                return pose
            worst = [np.argpartition(excess, -_WORST_PROBES)[-_WORST_PROBES:] for excess in excesses]
            chosen = list(map(np.union1d, chosen, worst))
        return None

    def _fitted(self, probes: list[_Probes], pose: Array) -> Array | None:
        """Least squares of the excesses, with ever more weight on the largest (Lawson's way to a minimax fit)."""
        weights = np.ones(1)
        for _ in range(_STEPS):
            gaps = _Gaps(*map(np.concatenate, zip(*self._both_ways(probes, pose), strict=True)))
            if gaps.excess.max() <= 1:
                return pose
            if not np.isfinite(gaps.sizes).all():
                break
            weights = weights * gaps.excess.clip(0.7, 2)
            pose = nudged(pose, gaps.points, gaps.ways, gaps.sizes, weights / gaps.allowed, self.resize)
        return None

    def _both_ways(self, probes: list[_Probes], pose: Array) -> tuple[_Gaps, _Gaps]:
        """As moves that the second should make, in the first's coordinates."""
        back = self._gaps(self.first, self.second, probes[0], np.linalg.inv(pose))
        back = back._replace(points=moved(back.points, pose), ways=-back.ways @ pose[:3, :3].T / scale_of(pose))
        return back, self._gaps(self.second, self.first, probes[1], pose)

    def _gaps(self, source: Solid, target: Solid, probes: _Probes, pose: Array) -> _Gaps:
        """From probes of the source to the target, in the target's coordinates."""
        points = moved(probes.points, pose)
        normals = unit(source.normals[probes.faces] @ pose[:3, :3].T)
        ours = source.chords.of(probes.faces)
        normals[self._unsteady(ours)] = 0
        feet = target.face_tree.nearest_parallel(points, normals, _SAME_WAY, self.reach)
        offsets = feet.points - points
        ways = target.normals[feet.faces]
        heights = np.einsum("ij,ij->i", offsets, ways)
        overhangs = np.sqrt((np.einsum("ij,ij->i", offsets, offsets) - heights**2).clip(0))
        return _Gaps(
            np.vstack([points, points]),
            np.vstack([ways, unit(offsets)]),
            np.concatenate([heights, feet.distances]),
            self.rounding + np.concatenate(self._chord_allowances(ours, probes.at_corner, target, feet, overhangs)),
        )

    def _chord_allowances(
        self, ours: Chords, at_corner: Array, target: Solid, feet: Feet, overhangs: Array
    ) -> tuple[Array, Array]:
        """Across the face that each probe met, and in any direction."""
        if not self.smooth:
            return np.zeros(len(overhangs)), np.zeros(len(overhangs))
        theirs = target.chords.of(feet.faces)
        around = _AROUND * (ours.around + theirs.around)
        across = _ACROSS * (ours.across + theirs.across)
        curved = across > self.rounding / 5

        # Facets are cut from a curve more surely than free-form triangles: their corners lie right on it.
        facets = ~(ours.free_form | theirs.free_form)
        to_corners = target.vertices.take(target.faces[feet.faces].T, axis=0) - feet.points
        to_corner = np.sqrt(np.einsum("cij,cij->ci", to_corners, to_corners).min(0))
        at_corners = np.minimum(_ACROSS * theirs.across, _SLOPE * to_corner)
        across = np.where(facets & at_corner, at_corners, across)
        across[curved] += _SLOPE * overhangs[curved]
        across[facets & (np.minimum(ours.bends, theirs.bends) > _COARSE)] = 0

        unsteady = self._unsteady(ours) | self._unsteady(theirs)
        return np.where(unsteady, around, across), around

    def _unsteady(self, chords: Chords) -> Array:
        """Faces so narrow that their normals say nothing."""
        blurred = chords.widths < 3 * self.rounding
        unsteady: Array = blurred | (chords.slivers & (chords.widths < _AROUND * chords.around))
        return unsteady
