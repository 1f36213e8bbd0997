"""Procedural faces. With average proportions, one also starts the average face off."""

from collections.abc import Callable

import numpy as np

from distsub.arrays import Array
from distsub.kinds.genes import Genes

Gene = Callable[[float, float], float]
#: Of the average face: the middle of the eye corners, the nose tip, and the middle of the mouth corners.
EYES, NOSE, MOUTH = np.array([0, 35, -40.0]), np.zeros(3), np.array([0, -32, -25.0])


def face_depth(x: Array, y: Array, gene: Gene = lambda low, high: (low + high) / 2, smile: float = 0.0) -> Array:
    def bump(height: float, across: float, up: float, width: float, tall: float) -> Array:
        """At both sides of the face."""
        return np.asarray(height * np.exp(-(((np.abs(x) - across) / width) ** 2) - ((y - up) / tall) ** 2))

    nose, bridge, eyes, mouth = gene(24, 33), gene(40, 52), gene(32, 40), gene(-36, -28)
    ridge = np.where(y > 0, (1 - (np.hypot(y, 4) - 4) / bridge).clip(0), np.exp(-((y / gene(8, 12)) ** 2)))
    depth: Array = (
        -28 - gene(0.003, 0.006) * x**2 * (1 + (y / 85) ** 2) - 9e-7 * x**4 - gene(0, 0.001) * y**2
        + nose * ridge * np.exp(-((x / gene(11, 16)) ** 2))
        + bump(gene(1, 5), gene(12, 16), -2, 6, 7)
        + bump(-gene(7, 13), gene(19, 25), eyes - 4, gene(15, 21), gene(12, 17))
        + bump(gene(3, 8), gene(6, 16), eyes + 17, 30, 13)
        + bump(gene(-1, 4) + 3 * smile, gene(36, 46), gene(0, 14), 18, 16)
        + bump(gene(12, 19) - 3 * smile, 0, mouth + 3, gene(24, 32) + 6 * smile, 20)
        + bump(-2 - 4 * smile, 0, mouth, 22, 2.5 + 2 * smile)
        + bump(gene(8, 16), 0, gene(-70, -60) - 4 * smile, 22, 13)
    )  # fmt: skip
    return depth


def face_scan(seed: int, person: int, sample: int, difficulty: float) -> Array:
    """(point, 3): a face before shoulders, at a random pose, with noise, holes and spikes."""
    from scipy.spatial.transform import Rotation

    gene = Genes(seed, person, sample, 0.02 * difficulty)
    rng, pitch = gene.sample, 2.0
    x, y = np.mgrid[-80:80:pitch, -90:110:pitch].reshape(2, -1) + rng.uniform(-0.5, 0.5, (2, 8000))
    head = np.abs(x / 78) ** 2.5 + np.abs((y - 10) / 98) ** 2.5 < 1
    face = np.column_stack([x, y, face_depth(x, y, gene, rng.uniform(0, 0.6) * difficulty)])[head]
    for centre in rng.choice(face, 2):
        face = face[np.linalg.norm(face - centre, axis=1) > rng.uniform(3, 8)]
    face = Rotation.from_euler("yxz", rng.uniform(-1, 1, 3) * (20, 12, 10), degrees=True).apply(
        face + np.array([0, 0, 90])
    )
    x, y = np.mgrid[-150:150:2.5, -190:-120:2.5].reshape(2, -1)
    points = np.vstack([face, np.column_stack([x, y, 20 - 0.003 * x**2 - 0.5 * (y + 150)])])
    points[:, 2] += rng.normal(0, 0.5 * difficulty, len(points))
    points[rng.choice(len(points), 12), 2] += rng.normal(0, 25, 12)
    placed: Array = points + rng.uniform(-50, 50, 3) + (0, 0, -900)
    return placed
