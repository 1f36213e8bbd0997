"""The representations of thesis 3.5, from a block of stored fields."""

from functools import cache

import cv2
import numpy as np

from distsub.arrays import Array, Arrays
from distsub.hands.normalisation import PIXELS, SIDE, sampled

TEXTURE_STEPS = 30
_CIRCLES, _HARMONICS = 20, 16
_CONTROL_STEP, _WARPED_SIDE = 8, 100


def silhouettes(stored: Arrays) -> Array:
    return stored["silhouette"] / np.float32(255)


def appearances(stored: Arrays, alpha: float) -> Array:
    """Equation 3.2."""
    appearance: Array = silhouettes(stored) + stored["texture"] * np.float32(alpha / TEXTURE_STEPS)
    return appearance


def line_directions(stored: Arrays) -> list[Array]:
    """Two images, cos 2a and sin 2a of the texture's gradient times its strength.

    Pooled, they say which way the creases run, and stay alike when a crease shifts by its own width.
    """
    images = []
    for texture in stored["texture"] / np.float32(TEXTURE_STEPS):
        even = cv2.GaussianBlur(texture / np.sqrt(cv2.GaussianBlur(texture * texture, (25, 25), 6) + 0.3), (7, 7), 1)
        down, right = np.gradient(even)
        images.append(np.array([right * right - down * down, 2 * right * down]) / (np.sqrt(right**2 + down**2) + 0.02))
    return list(np.stack(images, 1))


def distance_signatures(stored: Arrays) -> Array:
    """3.5.2.8: the distance from the contour on concentric circles, as the magnitudes of each circle's DFT."""
    circles = (
        (SIDE - 1) / 2 * (1 + 1j + np.outer(np.linspace(0.05, 1, _CIRCLES), np.exp(2j * np.pi * np.arange(128) / 128)))
    )
    profiles = []
    for contour in stored["contour"]:
        drawn = cv2.polylines(np.ones((SIDE, SIDE), np.uint8), [np.rint(contour).astype(np.int32)], False, (0,))
        profiles.append(sampled(cv2.distanceTransform(drawn, cv2.DIST_L2, cv2.DIST_MASK_PRECISE), circles))
    return np.abs(np.fft.rfft(profiles)[..., :_HARMONICS])


@cache
def _spline(controls: bytes) -> Array:
    """(pixel, control): a thin-plate spline from these control points is linear in where they go."""
    from scipy.interpolate import RBFInterpolator

    points, step = np.frombuffer(controls, np.float32).reshape(-1, 2), SIDE // _WARPED_SIDE
    spline = RBFInterpolator(points, np.eye(len(points)), kernel="thin_plate_spline", smoothing=5)
    return np.asarray(spline(np.ascontiguousarray(PIXELS[::step, ::step]).view(np.float32).reshape(-1, 2)), np.float32)


def warped_textures(stored: Arrays, mean_contour: Array) -> Array:
    """3.5.5: each texture as it would be on the mean shape."""
    spline = _spline(np.ascontiguousarray(mean_contour[::_CONTROL_STEP], np.float32).tobytes())
    sources = (
        (spline @ stored["contour"][:, ::_CONTROL_STEP]).view(np.complex64).reshape(-1, _WARPED_SIDE, _WARPED_SIDE)
    )
    textures = (cv2.GaussianBlur(texture / np.float32(TEXTURE_STEPS), (0, 0), 1) for texture in stored["texture"])
    return np.array([sampled(texture, source) for texture, source in zip(textures, sources, strict=True)])
