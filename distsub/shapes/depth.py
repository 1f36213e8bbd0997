"""Orthographic depth images of a mesh, from the front and the back at once."""

import numpy as np

from distsub.arrays import Array
from distsub.kernels.jit import kernel
from distsub.kernels.simd import LANES, fma, greater, if_less, lesser, load, store

_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
# Pixels on a shared edge belong to both triangles, or rounding would open cracks.
_EDGE = np.float32(-1e-4)
#: In square pixels, doubled. A smaller triangle is seen edge-on, and its plane cannot be solved for.
_LEAST_AREA = 1e-7
_ORIGIN = np.zeros(3)


@kernel
def _draw(points: Array, faces: Array, images: Array) -> None:
    """Fill the front and back images (2, size, size + LANES), LANES pixels of a row at a time.

    A row of `points` is a pixel row, a pixel column and a nearness from 0 to 1. A pixel's barycentric coordinates
    u and v say both whether it is in a triangle and how near it is.
    """
    size, width = images.shape[1:]
    back, last, lanes = size * width, np.float32(size - 1), load(_LANE_NUMBERS, 0)
    zero, one = np.float32(0), np.float32(1)
    for face in range(len(faces)):
        a, b, c = np.uint64(faces[face, 0]), np.uint64(faces[face, 1]), np.uint64(faces[face, 2])
        x0, x1, x2, y0, y1, y2 = (points[a, 0], points[b, 0], points[c, 0], points[a, 1], points[b, 1], points[c, 1])
        top, bottom = np.ceil(max(min(x0, x1, x2), zero)), min(max(x0, x1, x2), last)
        left, right = np.ceil(max(min(y0, y1, y2), zero)), min(max(y0, y1, y2), last)
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if (top > bottom) | (left > right) | (abs(area) < _LEAST_AREA):
            continue
        scale, z0 = one / area, points[a, 2]
        rise1, rise2 = points[b, 2] - z0, points[c, 2] - z0
        for y in range(int(left), int(right) + 1, LANES):
            down = lanes + (np.float32(y) - y0)
            u0, v0 = down * ((x0 - x2) * scale), down * ((x1 - x0) * scale)
            for x in range(int(top), int(bottom) + 1):
                along = (np.float32(x) - x0) * scale
                u, v = u0 + along * (y2 - y0), v0 + along * (y0 - y1)
                inside, at = lesser(lesser(u, v), 1 - u - v), x * width + y
                z = lesser(greater(fma(u, rise1, fma(v, rise2, z0)), 0), 1)
                store(images, at, greater(load(images, at), if_less(inside, _EDGE, 0, z)))
                store(images, back + at, greater(load(images, back + at), if_less(inside, _EDGE, 0, 1 - z)))


def _projections(axes: Array, size: int, box: float, centre: Array) -> Array:
    """(view, 3, 4): from homogeneous coordinates to pixel row, pixel column and nearness."""
    middle = (size - 1) / 2
    scales = np.array([size, size, 1]) / (2 * box)
    projections = np.empty((len(axes), 3, 4), np.float32)
    projections[:, :, :3] = axes * scales[:, None]
    projections[:, :, 3] = (middle, middle, 0.5) - projections[:, :, :3] @ centre
    return projections


def depth_images(vertices: Array, faces: Array, axes: Array, size: int, box: float, centre: Array = _ORIGIN) -> Array:
    """(view, front or back, size, size or more): nearness, from 0 (empty) to 1, within `box` of the centre.

    `axes` is (view, 3, 3), with rows for the image's two axes and the direction of the eye in front.
    Columns past `size` are padding.
    """
    homogeneous = np.ones((len(vertices), 4), np.float32)
    homogeneous[:, :3] = vertices
    images = np.zeros((len(axes), 2, size, size + LANES), np.float32)
    for projection, front_and_back in zip(_projections(axes, size, box, centre), images, strict=True):
        _draw(homogeneous @ projection.T, faces, front_and_back)
    return images
