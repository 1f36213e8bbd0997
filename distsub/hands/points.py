"""Points of an image as complex numbers, column + 1j * row, and their passage to and from OpenCV's pairs."""

import cv2
import numpy as np

from distsub.arrays import Array

#: OpenCV draws between pixels if it is given whole numbers with so many binary places.
SUBPIXEL_BITS = 4


def mirrored(points: Array) -> Array:
    """Left for right."""
    return -points.conj()


def evenly(curve: Array, count: int) -> Array:
    """Points at equal steps along an open curve, both ends included."""
    along = np.append(0, np.cumsum(np.abs(np.diff(curve))))
    points: Array = np.interp(np.linspace(0, along[-1], count), along, curve)
    return points


def direction(offset: complex) -> complex:
    """Of unit length, even if the offset has none."""
    return complex(np.exp(1j * np.angle(offset)))


def principal_axis(offsets: Array, towards: complex) -> complex:
    """The unit direction along which they spread most, on the side of `towards`."""
    axis = complex(np.exp(0.5j * np.angle((offsets**2).sum())))  # squaring makes opposite offsets agree
    return axis if (towards / axis).real >= 0 else -axis


def as_pairs(points: Array) -> Array:
    """(..., 2) float32: column and row."""
    return np.ascontiguousarray(points, np.complex64).view(np.float32).reshape(*points.shape, 2)


def from_pairs(pairs: Array) -> Array:
    """The reverse of `as_pairs`, for contiguous float32."""
    return pairs.view(np.complex64)[..., 0]


def subpixel_corners(points: Array) -> Array:
    """(point, 2) int32, to be drawn with shift=SUBPIXEL_BITS."""
    scaled: Array = 2**SUBPIXEL_BITS * points.astype(complex)
    return scaled.view(float).reshape(-1, 2).astype(np.int32)


def sampled(image: Array, points: Array) -> Array:
    """The image, interpolated at a two-dimensional array of points. It is zero beyond its border."""
    return cv2.remap(image, as_pairs(points), None, cv2.INTER_LINEAR)  # type: ignore[arg-type,call-overload,no-any-return,unused-ignore]
