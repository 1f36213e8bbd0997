"""The default representation: which way the creases run in the palm and four fingers, and the palm's appearance."""

import cv2
import numpy as np

from distsub.arrays import Array, Arrays
from distsub.hands.normalisation import PIXELS, WRIST
from distsub.hands.representations import appearances, in_deviations

#: The rows and columns of the standard frame without the thumb, whose skin folds anew whenever it moves.
_STEADY = np.s_[16:WRIST, 60:184]
#: The palm's weight grows over so many pixels from the thumb's side, and from this row down.
_THUMB_FADE = 25
_PALM_FADE = 12
_PALM_TOP = 85
#: Beside the palm's creases. Fingers bend and throw shadows, and an outline changes as the hand is held.
_FINGERS_WEIGHT = 0.5
_APPEARANCE_WEIGHT = 0.3

#: Added to a texture's local variance and to its gradient's strength, so that smooth skin is not blown up to noise.
_VARIANCE_FLOOR = 0.3
_STRENGTH_FLOOR = 0.1
#: The outline was seen wherever it is within this square of skin that was.
_NEAR_SKIN = np.ones((17, 17), np.uint8)


def _weights() -> Array:
    """(image, row, column)."""
    beside_thumb = ((PIXELS.real - _STEADY[1].start) / _THUMB_FADE).clip(0, 1)
    in_palm = ((PIXELS.imag - _PALM_TOP) / _PALM_FADE).clip(0, 1)
    palm = (in_palm * beside_thumb)[_STEADY]
    hand = palm + _FINGERS_WEIGHT * (1 - in_palm[_STEADY])
    return np.stack([_APPEARANCE_WEIGHT * palm, hand, hand])


_WEIGHTS = _weights()


def _directions(texture: Array) -> Array:
    """(2, row, column): cos 2a and sin 2a of the gradient's angle, so that both banks of a crease agree.

    Pooled, they stay alike when a crease shifts by its own width, or deepens as the hand closes.
    """
    local_variance = cv2.GaussianBlur(texture * texture, (25, 25), 6)
    levelled = texture / np.sqrt(local_variance + _VARIANCE_FLOOR)
    down, right = np.gradient(cv2.GaussianBlur(levelled, (7, 7), 1))
    squared = np.array([right * right - down * down, 2 * right * down])
    strength = np.sqrt(right**2 + down**2)
    return np.asarray(squared / (strength + _STRENGTH_FLOOR) ** 2)


def _seen(texture: Array) -> Array:
    """(image, row, column): ones where the photograph showed what each image holds."""
    skin = (texture != 0).view(np.uint8)
    return np.stack([cv2.dilate(skin, _NEAR_SKIN), skin, skin])


def _images(stored: Arrays, alpha: float) -> tuple[Array, Array]:
    """(sample, image, row, column): the appearance and the two directions; and where they were seen."""
    steady = {name: stored[name][:, *_STEADY] for name in ("silhouette", "texture")}
    directions = np.stack([_directions(texture) for texture in in_deviations(steady["texture"])])
    images = np.concatenate([appearances(steady, alpha)[:, None], directions], axis=1)
    return images, np.stack([_seen(texture) for texture in steady["texture"]])


def sightings(stored: Arrays, alpha: float) -> Array:
    """(sample, 2, ...): what `usual_images` needs the mean of."""
    images, seen = _images(stored, alpha)
    return np.stack([images * seen, seen], axis=1)


def usual_images(mean_sightings: Array) -> Array:
    """Each pixel's mean over the hands that showed it."""
    totals, counts = mean_sightings
    return np.asarray(totals / np.maximum(counts, 1e-6), np.float32)


def departures(stored: Arrays, alpha: float, usual: Array) -> Array:
    """(sample, image, row, column): from the usual hand, and zero where nothing was seen.

    Otherwise two strangers would be alike for lacking the same part, such as a palm's heel beyond the frame.
    """
    images, seen = _images(stored, alpha)
    weighted: Array = _WEIGHTS * seen * (images - usual)
    return weighted
