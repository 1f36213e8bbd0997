"""Finding the face in a scan, and the rigid pose that lays the average face on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from distsub.arrays import Array, unit
from distsub.faces import grid
from distsub.faces.icp import align
from distsub.faces.range_image import RangeImage
from distsub.faces.synthetic import EYES, MOUTH, NOSE
from distsub.geometry.mesh import affine

#: How many possible noses are tried, and the degrees of yaw and pitch to start from at each.
_NOSES = 12
_TURNS = [(0, 0), (-30, 0), (30, 0), (0, -22), (0, 22)]
#: In profile a nose does not stand out. A second search starts every so many pixels, from more turns.
_LATTICE_STEP = 8
_ALL_TURNS = [(yaw, pitch) for yaw in (0, -30, 30, -60, 60) for pitch in (0, -25, 25)]
#: A worse fit than this is searched for again.
DOUBTFUL = 0.56
#: And one worse than this is no face.
_MOST_MISFIT = 0.72

#: The gap, in millimetres, at which a partner is trusted by half: one for each step of ICP.
_COARSE_SCALES = [12.0, 10.0, 8.0, 6.0, 5.0, 4.0, 4.0]
_MIDDLE_SCALES = [6.0, 5.0, 4.0, 4.0, 4.0, 4.0]
_GIVEN_POSE_SCALES = [8.0, 6.0, 5.0, 4.0, 4.0, 4.0]
_FINE_SCALES = [3.0] * 8

#: Ways in which scanners lay their axes, as turns that bring the face towards +z with y up.
_USUAL_AXES = np.eye(3)
_AXES = [
    _USUAL_AXES,
    np.diag([1.0, -1, -1]),  # towards -z, y down
    np.diag([-1.0, 1, -1]),  # towards -z, y up
    np.diag([-1.0, -1, 1]),  # towards +z, y down
    np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),  # towards -y, z up
    np.array([[-1.0, 0, 0], [0, 0, 1], [0, 1, 0]]),  # towards +y, z up
]

#: The search trusts the middle of the face most, since hair often hides its edges.
_CENTRAL = 0.3 + np.exp(-((grid.X / 28) ** 2) - ((grid.Y - 12) / 36) ** 2)
#: Expressions move the mouth and the cheeks, so the last steps trust the nose, the eyes and the brow.
_UPPER_FACE = 1 / (1 + np.exp((10 - grid.Y) / 6))
_AROUND_NOSE = np.exp(-((grid.X / 22) ** 2) - ((grid.Y - 5) / 18) ** 2)
_RIGID = np.maximum(_UPPER_FACE, _AROUND_NOSE) + 0.1


def _thinned(surface: Array, weights: Array, step: int) -> Array:
    """(point, 7): position, normal and weight at every `step`th row and column of the crop."""
    lattice = np.s_[step // 2 :: step, step // 2 :: step]
    points: Array = np.dstack([surface, weights])[lattice][grid.INSIDE[lattice]]
    return points


@dataclass(frozen=True)
class Model:
    """The average face as ICP wants it, at three densities."""

    coarse: Array
    middle: Array
    fine: Array

    @classmethod
    def of(cls, depth: Array) -> "Model":
        normals = grid.normals(grid.blurred(depth, 1.0))
        surface = np.dstack([grid.X, grid.Y, depth, normals])
        return cls(
            coarse=_thinned(surface, _CENTRAL, step=7),
            middle=_thinned(surface, _CENTRAL, step=3),
            fine=_thinned(surface, _RIGID, step=2),
        )


@dataclass(frozen=True)
class _Fits:
    """Poses (3 x 4, from the average face to the scan) and their misfits, best first. There may be none."""

    poses: Array
    misfits: Array

    @property
    def least_misfit(self) -> float:
        return float(self.misfits.min(initial=1))


def _improved(model: Array, image: RangeImage, poses: Array, scales: list[float]) -> _Fits:
    poses = poses.copy()
    misfits = np.empty(len(poses))
    poses[:, :2, 3] -= image.corner
    align(model, image.surface, poses, np.array(scales), misfits)
    poses[:, :2, 3] += image.corner
    order = np.argsort(misfits, kind="stable")
    return _Fits(poses[order], misfits[order])


def _searched(model: Model, image: RangeImage, noses: Array, degrees: list[tuple[int, int]]) -> _Fits:
    """From every possible nose at every turn: the few poses that end best."""
    starts = np.empty((len(noses), len(degrees), 3, 4))
    starts[..., :3] = Rotation.from_euler("yx", degrees, degrees=True).as_matrix()
    starts[..., 3] = noses[:, None]
    rough = _improved(model.coarse, image, starts.reshape(-1, 3, 4), _COARSE_SCALES).poses
    finalists = 6 + len(rough) // 100
    return _improved(model.middle, image, rough[:finalists], _MIDDLE_SCALES)


def _found(model: Model, image: RangeImage, thorough: bool) -> _Fits:
    at_noses = _searched(model, image, image.prominences(_NOSES), _TURNS)
    if thorough and at_noses.least_misfit > DOUBTFUL:
        everywhere = _searched(model, image, image.lattice(_LATTICE_STEP), _ALL_TURNS)
        if everywhere.least_misfit < at_noses.least_misfit:
            return everywhere
    return at_noses


def _rough_fits(points: Array, model: Model, given: Array | None) -> Iterator[tuple[Array, RangeImage, _Fits]]:
    """For each way that the scan may lie: those axes, its range image under them, and where a face may be."""
    if given is None:
        for axes in _AXES:
            image = RangeImage.of(points @ axes.T)
            yield axes, image, _found(model, image, thorough=axes is _USUAL_AXES)
    else:
        gaze = given[:3, 2]
        axes = max(_AXES, key=lambda axes: (axes @ gaze)[2])
        image = RangeImage.of(points @ axes.T)
        start = (affine(axes) @ given)[:3]
        yield axes, image, _improved(model.middle, image, start[None], _GIVEN_POSE_SCALES)


def registrations(points: Array, model: Model, given: Array | None = None) -> Iterator[tuple[Array, Array, float]]:
    """For each way that the scan may lie: its sound points in the face's frame, the 4 x 4 to there, and the misfit.

    `given` is a rough pose of the face in the scan, which spares the search.
    """
    for axes, image, fits in _rough_fits(points, model, given):
        if fits.least_misfit < _MOST_MISFIT:
            pose = _improved(model.fine, image, fits.poses[:1], _FINE_SCALES).poses[0]
            rotation = pose[:, :3]
            nose = pose[:, 3]
            to_face = affine(rotation.T, -nose @ rotation) @ affine(axes)
            yield (image.points - nose) @ rotation, to_face, fits.least_misfit


def _landmark_frame(eyes: Array, nose: Array, mouth: Array) -> Array:
    """4 x 4: axes across, up and out of a face, at its nose tip."""
    up = unit(eyes - mouth)
    across = unit(np.cross(eyes - mouth, nose - mouth))
    return affine(np.column_stack([across, up, np.cross(across, up)]), nose)


def pose_from_landmarks(landmarks: Array) -> Array:
    """4 x 4, from four eye corners, the nose tip and two mouth corners. Left and right may come in any order."""
    in_scan = _landmark_frame(landmarks[:4].mean(0), landmarks[4], landmarks[5:].mean(0))
    in_average = _landmark_frame(EYES, NOSE, MOUTH)
    pose: Array = in_scan @ np.linalg.inv(in_average)
    return pose
