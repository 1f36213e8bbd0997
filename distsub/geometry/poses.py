"""The 48 axis relabelings and reflections (ARR), and the Fourier transform over them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array

#: (48, 3, 3). Pose g takes a point p to MATRICES[g] @ p; pose 0 is the identity.
MATRICES = np.array(
    [
        np.array(signs)[:, None] * np.eye(3)[list(order)]
        for order in itertools.permutations(range(3))
        for signs in itertools.product((1, -1), repeat=3)
    ]
)
COUNT = len(MATRICES)
INVERSES = np.einsum("gij,hji->gh", MATRICES, MATRICES).argmax(1)

#: Orthonormal rows that span the plane x + y + z = 0, on which relabelings act as a triangle's symmetries.
PLANE = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])


def _irreducible_representations() -> list[Array]:
    """Five that a point reflection leaves alone, then the same five times the determinant."""
    relabelings = np.abs(MATRICES)
    parity, handedness = (np.linalg.det(m).round()[:, None, None] for m in (relabelings, MATRICES))
    rotations = MATRICES * handedness
    even = [np.ones_like(parity), parity, PLANE @ relabelings @ PLANE.T, rotations * parity, rotations]
    return even + [irrep * handedness for irrep in even]


IRREPS = _irreducible_representations()
DEGREES = tuple(irrep.shape[1] for irrep in IRREPS)
#: (pose, 48): every matrix entry of every irreducible representation.
ENTRIES = np.hstack([irrep.reshape(COUNT, -1) for irrep in IRREPS])
# Per block (d * d, pose), with each matrix transposed so that a pose acts on the block from the left.
_FOURIER = [(irrep.T.reshape(-1, COUNT) * np.sqrt(irrep.shape[1] / COUNT)).astype(np.float32) for irrep in IRREPS]

Posing = Callable[[Array, Array], Array]


def pose_volume(volume: Array, matrix: Array) -> Array:
    """The last three axes, a grid centred on the origin, as they would be for the posed shape."""
    lead = volume.ndim - 3
    moved = volume.transpose(*range(lead), *(lead + np.abs(matrix).argmax(1)))
    return np.flip(moved, tuple(lead + np.flatnonzero(matrix.sum(1) < 0)))


@dataclass(frozen=True)
class Orbits:
    """How the poses move the entries of a field: per orbit, the 48 positions visited and signed weights."""

    positions: Array
    weights: Array

    @classmethod
    def of(cls, posing: Posing, shape: tuple[int, ...]) -> "Orbits":
        labels = np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)
        visits = np.stack([posing(labels, matrix).ravel() for matrix in MATRICES])
        return cls.visiting(visits[:, np.abs(visits).min(0) == labels.ravel()])

    @classmethod
    def visiting(cls, visits: Array) -> "Orbits":
        """From (pose, orbit) positions counted from one, negative where the pose changes the sign."""
        positions = np.abs(visits).astype(np.intp) - 1
        repeats = (positions == positions[0]).sum(0)
        return cls(positions, (np.sign(visits) / np.sqrt(repeats)).astype(np.float32))

    def spectrum(self, fields: Array) -> list[Array]:
        """Ten blocks (field, d, d * orbits) of the same total norm. Pose g multiplies block b by IRREPS[b][g]."""
        gathered = fields.reshape(len(fields), -1).take(self.positions, axis=1)
        gathered *= self.weights
        return [(rows @ gathered).reshape(len(fields), d, -1) for rows, d in zip(_FOURIER, DEGREES, strict=True)]


def posed_products(first: list[Array], second: list[Array]) -> Array:
    """(first, second, pose): the inner product of each spectrum in `first` with each posed one in `second`."""
    products = [
        (a.reshape(len(a) * d, a.shape[2]) @ b.reshape(len(b) * d, b.shape[2]).T)
        .reshape(len(a), d, len(b), d)
        .swapaxes(1, 2)
        .reshape(len(a), len(b), d * d)
        for a, b, d in zip(first, second, DEGREES, strict=True)
    ]
    result: Array = np.concatenate(products, axis=2) @ ENTRIES.T.astype(first[0].dtype)
    return result
