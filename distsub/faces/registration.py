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

_NOSES = 12
#: Degrees of yaw and pitch to start from at each possible nose.
_TURNS = [(0, 0), (-30, 0), (30, 0), (0, -22), (0, 22)]
_ALL_TURNS = [(yaw, pitch) for yaw in (0, -30, 30, -60, 60) for pitch in (0, -25, 25)]
#: A worse fit than the first is searched for again, everywhere; one worse than the second is no face.
DOUBTFUL, _MOST_MISFIT = 0.56, 0.72
#: Ways in which scanners lay their axes, the usual first: the face towards +z with y up.
_AXES = [np.diag(signs) for signs in ((1.0, 1, 1), (1.0, -1, -1), (-1.0, 1, -1), (-1.0, -1, 1))]
_AXES += [np.array([[sign, 0, 0], [0, 0, 1.0], [0, -sign, 0]]) for sign in (1, -1)]
#: Expressions move the mouth and the cheeks, so the last steps trust the nose, the eyes and the brow.
_RIGID = np.maximum(1 / (1 + np.exp((10 - grid.Y) / 6)), np.exp(-((grid.X / 22) ** 2) - ((grid.Y - 5) / 18) ** 2)) + 0.1
_CENTRAL = 0.3 + np.exp(-((grid.X / 28) ** 2) - ((grid.Y - 12) / 36) ** 2)


@dataclass(frozen=True)
class Model:
    """The average face as ICP wants it, at three densities."""

    coarse: Array
    middle: Array
    fine: Array

    @classmethod
    def of(cls, depth: Array) -> "Model":
        surface = np.dstack([grid.X, grid.Y, depth, grid.normals(grid.blurred(depth, 1.0))])

        def every(step: int, weights: Array) -> Array:
            lattice = (slice(step // 2, None, step),) * 2
            rows: Array = np.dstack([surface, weights])[lattice][grid.INSIDE[lattice]]
            return rows

        return cls(every(7, _CENTRAL), every(3, _CENTRAL), every(2, _RIGID))


def _improved(model: Array, image: RangeImage, poses: Array, scales: list[float]) -> tuple[Array, Array]:
    """Poses and their misfits, best first."""
    misfits, poses = np.empty(len(poses)), poses.copy()
    poses[:, :2, 3] -= image.corner
    align(model, image.surface, poses, np.array(scales, float), misfits)
    poses[:, :2, 3] += image.corner
    order = np.argsort(misfits, kind="stable")
    return poses[order], misfits[order]


def _searched(model: Model, image: RangeImage, noses: Array, degrees: list[tuple[int, int]]) -> tuple[Array, Array]:
    """From every possible nose at every turn: the few poses that end best, and their misfits."""
    poses = np.empty((len(noses), len(degrees), 3, 4))
    poses[..., :3], poses[..., 3] = Rotation.from_euler("yx", degrees, degrees=True).as_matrix(), noses[:, None]
    poses = _improved(model.coarse, image, poses.reshape(-1, 3, 4), [12, 10, 8, 6, 5, 4, 4])[0]
    return _improved(model.middle, image, poses[: 6 + len(poses) // 100], [6, 5, 4, 4, 4, 4])


def pose_from_landmarks(landmarks: Array) -> Array:
    """4 x 4, from four eye corners, the nose tip and two mouth corners, in any order from side to side."""

    def frame(eyes: Array, nose: Array, mouth: Array) -> Array:
        up, across = unit(eyes - mouth), unit(np.cross(eyes - mouth, nose - mouth))
        return affine(np.column_stack([across, up, np.cross(across, up)]), nose)

    theirs = frame(landmarks[:4].mean(0), landmarks[4], landmarks[5:].mean(0))
    pose: Array = theirs @ np.linalg.inv(frame(EYES, NOSE, MOUTH))
    return pose


def registrations(points: Array, model: Model, given: Array | None = None) -> Iterator[tuple[Array, Array, float]]:
    """For each way that the scan may lie: its sound points in the face's frame, the 4 x 4 to there, and the misfit.

    `given` is a rough pose of the face in the scan, which spares the search.
    """
    for axes in _AXES if given is None else sorted(_AXES, key=lambda axes: -(axes @ given[:3, 2])[2])[:1]:
        image = RangeImage.of(points @ axes.T)
        if given is not None:
            poses, misfits = _improved(model.middle, image, (affine(axes) @ given)[None, :3], [8, 6, 5, 4, 4, 4])
        else:
            poses, misfits = _searched(model, image, image.prominences(_NOSES), _TURNS)
            if axes is _AXES[0] and misfits.min(initial=1) > DOUBTFUL:  # in profile, a nose does not stand out
                others, their_misfits = _searched(model, image, image.lattice(8), _ALL_TURNS)
                if their_misfits.min(initial=1) < misfits.min(initial=1):
                    poses, misfits = others, their_misfits
        if not misfits.min(initial=1) < _MOST_MISFIT:
            continue
        pose = _improved(model.fine, image, poses[:1], [3.0] * 8)[0][0]
        to_face = affine(pose[:, :3].T, -pose[:, 3] @ pose[:, :3])
        yield (image.points - pose[:, 3]) @ pose[:, :3], to_face @ affine(axes), float(misfits[0])
