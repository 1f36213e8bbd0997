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
#: The pose that undoes each pose: the one whose product with it has the largest trace.
INVERSES = np.einsum("gij,hji->gh", MATRICES, MATRICES).argmax(1)

#: Orthonormal rows that span the plane x + y + z = 0, on which relabelings act as a triangle's symmetries.
PLANE = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])


def _determinants(matrices: Array) -> Array:
    """(pose, 1, 1): 1 or -1, as a representation of degree one."""
    return np.asarray(np.linalg.det(matrices).round().reshape(COUNT, 1, 1))


def _irreducible_representations() -> list[Array]:
    """Five that a point reflection leaves alone, then the same five times the determinant."""
    relabelings = np.abs(MATRICES)
    parity = _determinants(relabelings)
    handedness = _determinants(MATRICES)
    rotations = MATRICES * handedness
    even = [np.ones_like(parity), parity, PLANE @ relabelings @ PLANE.T, rotations * parity, rotations]
    odd = [irrep * handedness for irrep in even]
    return even + odd


def _fourier_rows(irrep: Array) -> Array:
    """(d * d, pose): orthonormal rows, with each matrix transposed so that a pose acts on a block from the left."""
    degree = irrep.shape[1]
    rows: Array = irrep.T.reshape(degree * degree, COUNT) * np.sqrt(degree / COUNT)
    return rows.astype(np.float32)


#: Ten arrays (pose, d, d), where d is the representation's degree.
IRREPS = _irreducible_representations()
DEGREES = tuple(irrep.shape[1] for irrep in IRREPS)
#: (pose, 48): every matrix entry of every irreducible representation.
ENTRIES = np.hstack([irrep.reshape(COUNT, -1) for irrep in IRREPS])
_FOURIER = [_fourier_rows(irrep) for irrep in IRREPS]

#: posing(field, matrix): the field of the posed shape, which must be the same entries, moved and perhaps negated.
Posing = Callable[[Array, Array], Array]


def pose_volume(volume: Array, matrix: Array) -> Array:
    """A field whose last three axes are a grid centred on the origin, as it would be for the posed shape.

    This is the posing rule of a `Descriptor` whose field is a cube of cells along x, y and z.
    """
    first_axis = volume.ndim - 3
    source_axes = first_axis + np.abs(matrix).argmax(1)
    reversed_axes = first_axis + np.flatnonzero(matrix.sum(1) < 0)
    relabeled = volume.transpose(*range(first_axis), *source_axes)
    return np.flip(relabeled, tuple(reversed_axes))


@dataclass(frozen=True)
class Orbits:
    """How the poses move the entries of a field: per orbit, the 48 positions visited and signed weights."""

    positions: Array  #: (pose, orbit), in the flattened field
    weights: Array  #: (pose, orbit)

    @classmethod
    def of(cls, posing: Posing, shape: tuple[int, ...]) -> "Orbits":
        # Pose a field that holds its own positions, counted from one so that each can show a change of sign.
        labels = np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)
        visits = np.stack([posing(labels, matrix).ravel() for matrix in MATRICES])
        first_of_its_orbit = np.abs(visits).min(0) == labels.ravel()
        return cls.visiting(visits[:, first_of_its_orbit])

    @classmethod
    def visiting(cls, visits: Array) -> "Orbits":
        """From (pose, orbit) positions counted from one, negative where the pose changes the sign."""
        positions = np.abs(visits).astype(np.intp) - 1
        # An entry on a plane or an axis of symmetry is visited several times, but must count once in the norm.
        repeats = (positions == positions[0]).sum(0)
        weights = np.sign(visits) / np.sqrt(repeats)
        return cls(positions, weights.astype(np.float32))

    def spectrum(self, fields: Array) -> list[Array]:
        """Ten blocks (field, d, d * orbits) of the same total norm. Pose g multiplies block b by IRREPS[b][g]."""
        gathered = fields.reshape(len(fields), -1).take(self.positions, axis=1)
        gathered *= self.weights
        return [(rows @ gathered).reshape(len(fields), d, -1) for rows, d in zip(_FOURIER, DEGREES, strict=True)]


class Unmoved:
    """In place of the orbits of a field that the poses leave alone. Its spectrum is the first block, and no other."""

    def spectrum(self, fields: Array) -> list[Array]:
        return [fields.reshape(len(fields), 1, -1)]


def _block_products(first: Array, second: Array) -> Array:
    """(first, second, d * d): a @ b.T for each pair of blocks (d, width), all in one matrix product."""
    _, d, width = first.shape
    products = first.reshape(len(first) * d, width) @ second.reshape(len(second) * d, width).T
    by_pair: Array = products.reshape(len(first), d, len(second), d).swapaxes(1, 2)
    return by_pair.reshape(len(first), len(second), d * d)


def posed_products(first: list[Array], second: list[Array]) -> Array:
    """(first, second, pose): the inner product of each spectrum in `first` with each posed one in `second`."""
    products = np.concatenate([_block_products(a, b) for a, b in zip(first, second, strict=True)], axis=2)
    by_pose: Array = products @ ENTRIES.T.astype(first[0].dtype)
    return by_pose
