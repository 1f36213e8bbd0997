"""The hand's outline against an even background (thesis 3.4.1). Points are complex: column + 1j * row."""

from collections.abc import Iterator

import cv2
import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.hands.landmarks import FINGERS

#: Of the way from the background's colour to the hand's. Under a half, since the edges of fingers lie in shade.
_LEVEL = 0.33
#: In levels of 255: between the hand and the background, and between red and green in skin that has a colour.
_LEAST_CONTRAST = 12
_LEAST_REDNESS = 12
#: Colours are clustered at every eighth row and column, of which there must be so many.
_SAMPLED = np.s_[2::8, 2::8]
_LEAST_SAMPLED = 8
#: The way from the background to the hand is measured in so many steps, which leaves a byte room beyond the hand.
_STEPS = 128

#: Weights of red, green and blue, and an offset. Each row is positive for one colour of peg; none is for skin or grey.
_PEG_COLOURS = np.array([[-1.0, 1.0, 0, -6], [-1.0, 0, 1.0, -12], [-1.3, 1.8, -0.5, -22]])

#: A hand covers at least this share of the image.
_LEAST_HAND = 0.005
#: A finger that a ring has cut off has between these shares of the hand's area.
_LEAST_FINGER = 0.015
_MOST_FINGER = 0.15
#: It lies within this share of the square root of that area, and is bridged wherever it is nearly at its closest.
_WIDEST_RING = 0.07
_BRIDGE_PIXELS = 3

_COLOUR = np.eye(3, dtype=np.float32)
_REDNESS = np.array([[1, -1, 0]], np.float32)
#: The ways of segmenting, in order: the mixtures of red, green and blue to cluster, and the radius of the opening.
#: Redness sees through shadows on a light background; a wide opening removes pegs that have no colour.
_WAYS = ((_COLOUR, 3), (_REDNESS, 3), (_COLOUR, 11))


def _two_means(values: Array) -> Array:
    """K-means with two clusters, started from the two ends of the brightness range so that it needs no seed."""
    brightness = values.sum(1)
    middle = np.percentile(brightness, (2, 98)).mean()
    labels = (brightness > middle).astype(np.int32)[:, None]
    six_rounds = (cv2.TERM_CRITERIA_MAX_ITER, 6, 0.0)
    _, _, centres = cv2.kmeans(values, 2, labels, six_rounds, 1, cv2.KMEANS_USE_INITIAL_LABELS)
    return centres


def _background_and_hand(sample: Array, mixtures: Array) -> Array:
    """The two clusters' centres. The background is the one nearer to what the image's border shows."""
    centres = _two_means(sample.reshape(-1, 3) @ mixtures.T)
    border = np.concatenate([sample[0], sample[-1], sample[:, 0], sample[:, -1]])
    at_border = np.median(border, axis=0) @ mixtures.T
    ordered: Array = centres[np.argsort(np.linalg.norm(centres - at_border, axis=1))]
    return ordered


def _foreground(image: Array, mixtures: Array) -> tuple[Array, Array]:
    """By K-means on some mixtures of the colours: the mask, and the hand's median colour."""
    sample = image[_SAMPLED].astype(np.float32)
    if min(sample.shape[:2]) < _LEAST_SAMPLED:
        raise BadFileError("shows no hand: the image is too narrow")
    background, hand = _background_and_hand(sample, mixtures)
    contrast = np.linalg.norm(hand - background)
    if contrast < _LEAST_CONTRAST:
        raise BadFileError("shows no hand: nothing stands out from the background")
    axis = _STEPS * (hand - background) / contrast**2
    weights_and_offset = np.append(axis @ mixtures, -axis @ background)
    towards_hand = cv2.transform(image, weights_and_offset[None])
    is_hand = towards_hand > _STEPS * _LEVEL
    return is_hand.view(np.uint8), np.median(sample[is_hand[_SAMPLED]], axis=0)


def _disc(radius: int) -> Array:
    diameter = 2 * radius + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))


def _without_pegs(image: Array, mask: Array, skin: Array) -> Array:
    """Where the hand has a skin's colour, drop what is green, blue or yellow, with its highlights."""
    red, green, _ = skin
    if red - green < _LEAST_REDNESS:
        return mask
    by_colour = cv2.transform(image, _PEG_COLOURS)  # bytes, so that negative values become zero
    coloured = cv2.transform(by_colour, np.ones((1, 3))) > 0
    with_highlights = cv2.morphologyEx(coloured.view(np.uint8) & mask, cv2.MORPH_CLOSE, _disc(4))
    pegs: Array = cv2.dilate(with_highlights, _disc(1))
    kept: Array = mask & ~pegs
    return kept


def _parts(mask: Array) -> list[Array]:
    """The outline of each connected part as (point, 2) pixels, the largest first."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return [contour[:, 0] for contour in sorted(contours, key=cv2.contourArea, reverse=True)]


def _as_points(pixels: Array) -> Array:
    return np.asarray(pixels @ [1, 1j])


def _bridge(mask: Array, finger: Array, hand: Array, reach: float) -> None:
    """Fill the gap between two outlines, if they come within reach of each other."""
    gaps = np.abs(_as_points(finger)[:, None] - _as_points(hand))
    narrowest = gaps.min()
    if narrowest < reach:
        on_finger, on_hand = np.nonzero(gaps < narrowest + _BRIDGE_PIXELS)
        banks = np.vstack([finger[on_finger], hand[on_hand]])
        cv2.fillConvexPoly(mask, cv2.convexHull(banks), 1)


def _outline(mask: Array) -> Array:
    """Of the largest part, joined to any finger that a dark ring has cut off it."""
    parts = _parts(mask)
    if not parts or cv2.contourArea(parts[0]) < _LEAST_HAND * mask.size:
        raise BadFileError("shows no hand: nothing large enough stands out from the background")
    hand, *others = parts
    area = cv2.contourArea(hand)
    fingers = [part for part in others[:FINGERS] if _LEAST_FINGER * area < cv2.contourArea(part) < _MOST_FINGER * area]
    for finger in fingers:
        _bridge(mask, finger[::2], hand[::2], _WIDEST_RING * np.sqrt(area))  # every second point is enough
    if fingers:
        hand = _parts(mask)[0]
    return _as_points(hand)


def outlines(image: Array) -> Iterator[Array | BadFileError]:
    """The hand's outline, by one way of segmenting after another: each caller takes the first that shows a hand."""
    for mixtures, radius in _WAYS:
        try:
            mask, skin = _foreground(image, mixtures)
            mask = _without_pegs(image, mask, skin)
            yield _outline(cv2.morphologyEx(mask, cv2.MORPH_OPEN, _disc(radius)))
        except BadFileError as error:
            yield error
