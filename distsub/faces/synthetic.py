"""Procedural faces. With average proportions, one also starts the average face off.

Lengths are in millimetres. Each call of `gene` is a random draw, so their order is part of what a seed means.
"""

from collections.abc import Callable

import numpy as np

from distsub.arrays import Array
from distsub.kinds.genes import Genes

Gene = Callable[[float, float], float]
#: Of the average face: the middle of the eye corners, the nose tip, and the middle of the mouth corners.
EYES = np.array([0, 35, -40.0])
NOSE = np.zeros(3)
MOUTH = np.array([0, -32, -25.0])

#: At difficulty one: how far a scan strays from its person, as a share of each proportion's range.
_SAMPLE_SPREAD = 0.02
#: From one scanned point of the face to the next.
_PITCH = 2.0
#: The head turns about a point this far behind the nose tip, by up to so many degrees of yaw, pitch and roll.
_NECK_DEPTH = 90
_MOST_TURN = (20, 12, 10)
_SCANNER_DISTANCE = 900
_HOLES = 2
_SPIKES = 12


def _average(low: float, high: float) -> float:
    return (low + high) / 2


def face_depth(x: Array, y: Array, gene: Gene = _average, smile: float = 0.0) -> Array:
    def bump(height: float, across: float, up: float, width: float, length: float) -> Array:
        """On both halves of the face."""
        return np.asarray(height * np.exp(-(((np.abs(x) - across) / width) ** 2) - ((y - up) / length) ** 2))

    nose_height = gene(24, 33)
    bridge_length = gene(40, 52)
    eye_y = gene(32, 40)
    mouth_y = gene(-36, -28)
    nose_drop = gene(8, 12)
    curve_across = gene(0.003, 0.006)
    curve_up = gene(0, 0.001)
    nose_width = gene(11, 16)

    skull = -28 - curve_across * x**2 * (1 + (y / 85) ** 2) - 9e-7 * x**4 - curve_up * y**2
    above_tip = (1 - (np.hypot(y, 4) - 4) / bridge_length).clip(0)
    below_tip = np.exp(-((y / nose_drop) ** 2))
    nose = nose_height * np.where(y > 0, above_tip, below_tip) * np.exp(-((x / nose_width) ** 2))
    nostrils = bump(gene(1, 5), gene(12, 16), -2, 6, 7)
    sockets = bump(-gene(7, 13), gene(19, 25), eye_y - 4, gene(15, 21), gene(12, 17))
    brows = bump(gene(3, 8), gene(6, 16), eye_y + 17, 30, 13)
    cheeks = bump(gene(-1, 4) + 3 * smile, gene(36, 46), gene(0, 14), 18, 16)
    lips = bump(gene(12, 19) - 3 * smile, 0, mouth_y + 3, gene(24, 32) + 6 * smile, 20)
    parting = bump(-2 - 4 * smile, 0, mouth_y, 22, 2.5 + 2 * smile)
    chin = bump(gene(8, 16), 0, gene(-70, -60) - 4 * smile, 22, 13)
    depth: Array = skull + nose + nostrils + sockets + brows + cheeks + lips + parting + chin
    return depth


def _frontal_face(gene: Genes, difficulty: float) -> Array:
    """(point, 3), on a jittered lattice within the head's oval."""
    lattice = np.mgrid[-80:80:_PITCH, -90:110:_PITCH].reshape(2, -1)
    x, y = lattice + gene.sample.uniform(-0.5, 0.5, lattice.shape)
    smile = gene.sample.uniform(0, 0.6) * difficulty
    points: Array = np.column_stack([x, y, face_depth(x, y, gene, smile)])
    in_head = np.abs(x / 78) ** 2.5 + np.abs((y - 10) / 98) ** 2.5 < 1
    return np.asarray(points[in_head])


def _with_holes(face: Array, rng: np.random.Generator) -> Array:
    for centre in rng.choice(face, _HOLES):
        radius = rng.uniform(3, 8)
        face = face[np.linalg.norm(face - centre, axis=1) > radius]
    return face


def _turned(face: Array, rng: np.random.Generator) -> Array:
    from scipy.spatial.transform import Rotation

    turn = Rotation.from_euler("yxz", rng.uniform(-1, 1, 3) * _MOST_TURN, degrees=True)
    return np.asarray(turn.apply(face + np.array([0, 0, _NECK_DEPTH])))


def _shoulders() -> Array:
    x, y = np.mgrid[-150:150:2.5, -190:-120:2.5].reshape(2, -1)
    return np.column_stack([x, y, 20 - 0.003 * x**2 - 0.5 * (y + 150)])


def face_scan(seed: int, person: int, sample: int, difficulty: float) -> Array:
    """(point, 3): a face before shoulders, at a random pose, with noise, holes and spikes."""
    gene = Genes(seed, person, sample, _SAMPLE_SPREAD * difficulty)
    rng = gene.sample
    face = _with_holes(_frontal_face(gene, difficulty), rng)
    points = np.vstack([_turned(face, rng), _shoulders()])
    points[:, 2] += rng.normal(0, 0.5 * difficulty, len(points))
    spikes = rng.choice(len(points), _SPIKES)
    points[spikes, 2] += rng.normal(0, 25, _SPIKES)
    points += rng.uniform(-50, 50, 3)
    points[:, 2] -= _SCANNER_DISTANCE
    return points
