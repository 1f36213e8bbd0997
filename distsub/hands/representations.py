"""The representations of thesis 3.5, from a block of stored fields."""

from functools import cache

import cv2
import numpy as np

from distsub.arrays import Array, Arrays
from distsub.hands.normalisation import PIXELS, RESOLUTION
from distsub.hands.points import as_pairs, from_pairs, sampled

#: A texture is stored in so many steps to a standard deviation.
TEXTURE_STEPS = 30

#: A distance signature has so many circles, each sampled at so many angles, of which it keeps so many harmonics.
_CIRCLES = 20
_ANGLES = 128
_HARMONICS = 16

#: The warp to the mean shape follows every so many points of the contour, and gives a square of so many pixels.
_CONTROL_STEP = 8
_WARPED_RESOLUTION = 100


def silhouettes(stored: Arrays) -> Array:
    return stored["silhouette"] / np.float32(255)


def in_deviations(texture: Array) -> Array:
    return texture / np.float32(TEXTURE_STEPS)


def appearances(stored: Arrays, alpha: float) -> Array:
    """Equation 3.2."""
    appearance: Array = silhouettes(stored) + stored["texture"] * np.float32(alpha / TEXTURE_STEPS)
    return appearance


def _circles() -> Array:
    """(circle, angle): points about the middle of the standard frame, out to its border."""
    radii = np.linspace(0.05, 1, _CIRCLES)
    directions = np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)
    half_frame = (RESOLUTION - 1) / 2
    return np.asarray(half_frame * (1 + 1j + np.outer(radii, directions)))


def _distances_from(contour: Array) -> Array:
    canvas = np.ones((RESOLUTION, RESOLUTION), np.uint8)
    drawn = cv2.polylines(canvas, [np.rint(contour).astype(np.int32)], isClosed=False, color=(0,))
    return cv2.distanceTransform(drawn, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def distance_signatures(stored: Arrays) -> Array:
    """3.5.2.8: the distance from the contour on concentric circles, as the magnitudes of each circle's DFT."""
    circles = _circles()
    profiles = [sampled(_distances_from(contour), circles) for contour in stored["contour"]]
    return np.abs(np.fft.rfft(profiles)[..., :_HARMONICS])


@cache
def _spline(controls: bytes) -> Array:
    """(pixel, control): a thin-plate spline from these control points is linear in where they go."""
    from scipy.interpolate import RBFInterpolator

    points = np.frombuffer(controls, np.float32).reshape(-1, 2)
    spline = RBFInterpolator(points, np.eye(len(points)), kernel="thin_plate_spline", smoothing=5)
    step = RESOLUTION // _WARPED_RESOLUTION
    pixels = as_pairs(PIXELS[::step, ::step].ravel())
    return np.asarray(spline(pixels), np.float32)


def warped_textures(stored: Arrays, mean_contour: Array) -> Array:
    """3.5.5: each texture as it would be on the mean shape."""
    mean_controls = np.asarray(mean_contour[::_CONTROL_STEP], np.float32)
    spline = _spline(mean_controls.tobytes())  # as bytes, which a cache can look up
    all_sources = from_pairs(spline @ stored["contour"][:, ::_CONTROL_STEP])
    warped = []
    for texture, sources in zip(stored["texture"], all_sources, strict=True):
        smooth = cv2.GaussianBlur(in_deviations(texture), (0, 0), 1)
        warped.append(sampled(smooth, sources.reshape(_WARPED_RESOLUTION, _WARPED_RESOLUTION)))
    return np.array(warped)
