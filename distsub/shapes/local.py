"""The local field: what the surface is like around its points, wherever those are and however they are turned.

Bending a figure moves its limbs but leaves most neighbourhoods as they were, and so it leaves this field.
"""

import numpy as np

from distsub.arrays import Array, aligned_zeros, ceil_div
from distsub.geometry.cells import cells_of
from distsub.kernels.jit import inline, kernel
from distsub.kernels.simd import LANES, Vector, fma, greater, lane_sum, load, magnitude, splat, square_root, store
from distsub.shapes.surface import Surface

#: Lengths are in a unit that gives the surface about this area, since bending keeps area but not the mean radius.
_AREA = 12.0
#: Area is counted in cells of so many mean radii, so that a thin sheet counts once, in a mesh as in a scan.
_AREA_CELL = 0.14
#: The surface is averaged in cells, which no tessellation shows through. Those of the coarser grid are keypoints.
_CELL = 0.14
_KEYPOINT_CELL = 0.28
#: Dust would fill more cells than any surface does.
_MOST_CELLS = 6000
#: A neighbourhood reaches so far, in so many shells that fade into each other.
_REACH = 0.9
_SHELLS = 5
#: Added to squared distances, so that the direction to a cell fades as it nears the keypoint.
_NEAR = np.float32(1e-3)
#: A shell with this share of a plane's area counts half, so that an almost empty one makes no noise.
_THIN = 0.1
#: Variances are raised to this power, which evens them out; those below the floor are noise.
_POWER = 0.25
_FLOOR = 1e-3

#: A cell's columns: its share of the area, its centroid, and the mean of n n^T over its normals, which has no sign.
_AREA_SHARE, _X, _Y, _Z, _XX, _YY, _ZZ, _YZ, _XZ, _XY = range(10)
_COLUMNS = 10
#: A shell's sums: its area, three squared cosines and their squares, and the offset.
_SUMS = 10
_DESCRIPTOR = 11 * _SHELLS
_UPPER = np.triu_indices(_DESCRIPTOR)
SHAPE = (len(_UPPER[0]),)


@kernel
def _add_points(points: Array, first_points: Array, normals: Array, numbers: Array, cells: Array) -> None:
    for patch in range(len(normals)):
        x, y, z = normals[patch, 0], normals[patch, 1], normals[patch, 2]
        for at in range(first_points[patch], first_points[patch + 1]):
            cell, area = np.uint64(numbers[at]), points[at, 3]
            values = (
                np.float32(1),
                points[at, 0],
                points[at, 1],
                points[at, 2],
                x * x,
                y * y,
                z * z,
                y * z,
                x * z,
                x * y,
            )
            for column in range(_COLUMNS):
                cells[cell, column] += area * values[column]


def _unit(aligned: Array, weights: Array) -> float:
    numbers, _ = cells_of(aligned, _AREA_CELL)
    # As many cells as share the area equally; unlike a plain count, it does not jump when a corner enters a new one.
    filled = np.sqrt(np.bincount(numbers, weights)).sum() ** 2
    return float(_AREA_CELL * np.sqrt(filled / _AREA))


def _cells(surface: Surface, aligned: Array, size: float) -> Array:
    """(cell, column), on a grid along the axes of `aligned` but in the surface's own coordinates."""
    numbers, count = cells_of(aligned, size)
    cells = np.zeros((count, _COLUMNS), np.float32)
    _add_points(surface.points, surface.first_points, surface.normals, numbers, cells)
    cells[:, _X:] /= cells[:, :_X] + np.float32(1e-30)
    return cells


@inline
def _squared_cosine(tensor: tuple[Vector, ...], outer: tuple[Vector, ...]) -> Vector:
    """The inner product of two symmetric matrices, each given as xx, yy, zz, yz, xz, xy."""
    diagonal = fma(tensor[0], outer[0], fma(tensor[1], outer[1], tensor[2] * outer[2]))
    return fma(fma(tensor[3], outer[3], fma(tensor[4], outer[4], tensor[5] * outer[5])), 2, diagonal)


@kernel
def _sum_shells(keypoints: Array, columns: Array, reach: float, work: Array, sums: Array) -> None:
    """sums (keypoint, shell, sum), from the cells as `columns` (column, cell), LANES cells at a time."""
    count, per_length, near = columns.shape[1], np.float32(_SHELLS / reach), _NEAR * np.float32(reach * reach)
    for keypoint in range(len(keypoints)):
        own = keypoints[keypoint]
        ours = splat(own[_XX]), splat(own[_YY]), splat(own[_ZZ]), splat(own[_YZ]), splat(own[_XZ]), splat(own[_XY])
        work[:] = 0
        for at in range(0, count, LANES):
            x = load(columns, _X * count + at) - own[_X]
            y = load(columns, _Y * count + at) - own[_Y]
            z = load(columns, _Z * count + at) - own[_Z]
            outer = x * x, y * y, z * z, y * z, x * z, x * y
            squared = outer[0] + outer[1] + outer[2]
            if lane_sum(greater(np.float32(reach * reach) - squared, 0)) == 0:
                continue
            theirs = (
                load(columns, _XX * count + at), load(columns, _YY * count + at), load(columns, _ZZ * count + at),
                load(columns, _YZ * count + at), load(columns, _XZ * count + at), load(columns, _XY * count + at),
            )  # fmt: skip
            inverse = 1 / (squared + near)
            u, v = _squared_cosine(ours, outer) * inverse, _squared_cosine(theirs, outer) * inverse
            t = _squared_cosine(ours, theirs)
            values = splat(1), u, u * u, v, v * v, t, t * t, x, y, z
            position, area = square_root(squared) * per_length, load(columns, _AREA_SHARE * count + at)
            for shell in range(_SHELLS):
                weight = area * greater(1 - magnitude(position - shell), 0)
                for each in range(_SUMS):
                    to = (shell * _SUMS + each) * LANES
                    store(work, to, fma(weight, values[each], load(work, to)))
        for shell in range(_SHELLS):
            for each in range(_SUMS):
                sums[keypoint, shell, each] = lane_sum(load(work, (shell * _SUMS + each) * LANES))


def _shell_sums(keypoints: Array, cells: Array, reach: float) -> Array:
    columns = aligned_zeros((_COLUMNS, ceil_div(len(cells), LANES) * LANES))
    columns[:, : len(cells)] = cells.T
    sums = np.empty((len(keypoints), _SHELLS, _SUMS), np.float32)
    _sum_shells(keypoints, columns, reach, aligned_zeros((_SHELLS * _SUMS * LANES,)), sums)
    return sums


def _descriptors(sums: Array, unit: float) -> Array:
    """(keypoint, _DESCRIPTOR). For each shell: how full it is, how lopsided, and soft histograms of three angles.

    The angles are those of the offset with each of the two normals, and of the normals with each other.
    """
    width = _REACH / _SHELLS
    radii = width * np.arange(_SHELLS, dtype=np.float32)
    of_a_plane = 2 * np.pi * width * radii.clip(width / 6) / _AREA
    areas = sums[..., :1]
    means = sums / (areas + _THIN * of_a_plane[:, None])
    counted, cosines, squares, offsets = means[..., :1], means[..., 1:7:2], means[..., 2:7:2], means[..., 7:]
    # Bernstein's three polynomials of degree two are bins for a squared cosine that is low, middling or high.
    shares = [areas / of_a_plane[:, None], counted - 2 * cosines + squares, 2 * (cosines - squares), squares]
    roots = np.sqrt(np.concatenate(shares, axis=2).clip(0))
    lopsidedness = 2 * np.linalg.norm(offsets, axis=2) / (unit * radii.clip(width))
    return np.hstack([roots.reshape(len(sums), -1), lopsidedness])


def _pooled(descriptors: Array, weights: Array) -> Array:
    """A root of their covariance. Unlike a bag of words, it needs no vocabulary, and so nothing from the gallery."""
    centred = descriptors - weights @ descriptors
    variances, directions = np.linalg.eigh((centred.T * weights) @ centred)
    evened = (variances.clip(0) + _FLOOR) ** _POWER - _FLOOR**_POWER
    root: Array = (directions * evened) @ directions.T
    return root


def local_field(surface: Surface, frame: Array) -> Array:
    """The upper triangle of a symmetric matrix. The frame only lays the grid, so all its 48 poses give one field."""
    aligned = surface.points[:, :3] @ frame.astype(np.float32)
    unit = _unit(aligned, surface.columns[3])
    while len(cells := _cells(surface, aligned, _CELL * unit)) > _MOST_CELLS:
        unit *= 1.5
    keypoints = _cells(surface, aligned, _KEYPOINT_CELL * unit)
    descriptors = _descriptors(_shell_sums(keypoints, cells, _REACH * unit), unit)
    field: Array = _pooled(descriptors, keypoints[:, _AREA_SHARE])[_UPPER]
    return field
