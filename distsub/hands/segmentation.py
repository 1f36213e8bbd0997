"""Which pixels show skin, against an even background (thesis 3.4.1)."""

from functools import partial

import cv2
import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.hands.masks import opened

#: Colours are clustered at every eighth row and column, of which there must be so many.
_SAMPLED = np.s_[2::8, 2::8]
_LEAST_SAMPLED = 8

#: Of the way from the background's colour to the hand's. Under a half, since the edges of fingers lie in shade.
_COLOUR_LEVEL = 0.33
#: Between the two, in levels of 255.
_LEAST_CONTRAST = 12
#: The way from the background to the hand is measured in so many steps, which leaves a byte room beyond the hand.
_STEPS = 128

#: Redness is the lesser of two mixtures of red, green and blue, over a third. The first holds for skin so bright that
#: its red is clipped, and the second leaves out what is yellow.
_REDS = np.array([[1, -0.7, -0.3], [2.5, -2.5, 0]], np.float32)
_LIGHT = np.array([1, 1, 0], np.float32)
#: Added to the light, so that the noise of a black cloth is not red.
_DARK_LEVEL = 60
#: Skin is so much redder than the background. A pink sleeve must not set the standard, and a red one is no skin.
_LEAST_REDNESS = 0.04
_MOST_REDNESS = 0.17
_RED_CLOTH = 0.35
#: As a share of the skin's usual light. The shade between two fingers takes on their colour.
_DARKEST_SKIN = 0.3

_NOTHING = "shows no hand: nothing stands out from the background"


def _two_means(values: Array) -> Array:
    """K-means with two clusters, started from the two ends of the values' range so that it needs no seed."""
    totals = values.sum(1)
    trimmed = len(totals) // 50
    middle = np.sort(totals)[[trimmed, -1 - trimmed]].mean()
    labels = (totals > middle).astype(np.int32)[:, None]
    six_rounds = (cv2.TERM_CRITERIA_MAX_ITER, 6, 0.0)
    _, _, centres = cv2.kmeans(values, 2, labels, six_rounds, 1, cv2.KMEANS_USE_INITIAL_LABELS)
    return centres


def _sample(image: Array) -> Array:
    sample = image[_SAMPLED].astype(np.float32)
    if min(sample.shape[:2]) < _LEAST_SAMPLED:
        raise BadFileError("shows no hand: the image is too narrow")
    return sample


def _border(sample: Array) -> Array:
    return np.concatenate([sample[0], sample[-1], sample[:, 0], sample[:, -1]])


def _redder_than(level: float) -> Array:
    """Multiplied out, that is two linear tests: rows of three weights and an offset."""
    return np.column_stack([_REDS - level * _LIGHT, np.full(2, -level * _DARK_LEVEL)])


def _passing(image: Array, tests: Array) -> Array:
    """Where three linear tests are all positive. OpenCV is far slower with any other number."""
    margins = cv2.transform(image, tests)  # bytes, so that negative values become zero
    first, second, third = cv2.split(margins)
    passing: Array = cv2.min(cv2.min(first, second), third) > 0
    return passing.view(np.uint8)


def _by_redness(image: Array, share: float) -> Array:
    """Light and shade leave redness alone, so this sees through shadows, and takes dark skin as it takes fair.

    Skin ends at this share of the way from the background's redness to its own.
    """
    colours = _sample(image)
    light = colours @ _LIGHT
    redness = np.minimum(colours @ _REDS[0], colours @ _REDS[1]) / (light + _DARK_LEVEL)
    # The background is what most of the border shows. What is green or blue is as far from skin as what is grey.
    background = max(float(np.median(_border(redness))), 0)
    cloth = background + _RED_CLOTH
    is_skin = (redness > background + _LEAST_REDNESS) & (redness < cloth)
    if not is_skin.any():
        raise BadFileError(_NOTHING)
    level = background + share * min(float(np.median(redness[is_skin])) - background, _MOST_REDNESS)
    light_enough = np.append(_LIGHT, -_DARKEST_SKIN * np.median(light[is_skin]))
    skin = _passing(image, np.vstack([_redder_than(level), light_enough]))
    red_cloth = _passing(image, np.vstack([_redder_than(cloth), light_enough]))
    return opened(skin & ~red_cloth, 2)


def _by_colour(image: Array, opening: int) -> Array:
    """By K-means. The background is the cluster nearer to what the image's border shows."""
    sample = _sample(image)
    centres = _two_means(sample.reshape(-1, 3))
    border = np.median(_border(sample), axis=0)
    background, hand = centres[np.argsort(np.linalg.norm(centres - border, axis=1))]
    contrast = np.linalg.norm(hand - background)
    if contrast < _LEAST_CONTRAST:
        raise BadFileError(_NOTHING)
    axis = _STEPS * (hand - background) / contrast**2
    towards_hand = cv2.transform(image, np.append(axis, -axis @ background)[None])
    is_hand: Array = towards_hand > _STEPS * _COLOUR_LEVEL
    return opened(is_hand.view(np.uint8), opening)


#: From an RGB image to a mask of ones and zeros, the best way first. The second is for pale skin, the third for warm
#: shadows, and the others for grey photographs and red backgrounds. A wide opening removes pegs that have no colour.
WAYS = (
    partial(_by_redness, share=0.37),
    partial(_by_redness, share=0.18),
    partial(_by_redness, share=0.55),
    partial(_by_colour, opening=3),
    partial(_by_colour, opening=11),
)
