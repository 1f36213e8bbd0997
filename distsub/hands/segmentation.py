"""The hand's outline against an even background (thesis 3.4.1). Points are complex: column + 1j * row."""

from collections.abc import Iterator

import cv2
import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError

#: Of the way from the background's colour to the hand's. Under a half, since the edges of fingers lie in shade.
_LEVEL = 0.33
_LEAST_CONTRAST, _LEAST_REDNESS = 12, 12


def _two_means(values: Array) -> Array:
    """K-means with two clusters, started from the two ends of the brightness range so that it needs no seed."""
    brightness = values.sum(1)
    labels = (brightness > np.percentile(brightness, (2, 98)).mean()).astype(np.int32)[:, None]
    stop = (cv2.TERM_CRITERIA_MAX_ITER, 6, 0.0)
    centres: Array = cv2.kmeans(values, 2, labels, stop, 1, cv2.KMEANS_USE_INITIAL_LABELS)[2]
    return centres


def _foreground(image: Array, channels: Array) -> tuple[Array, Array]:
    """By K-means on some mixtures of the colours: the mask, and the hand's median colour."""
    sample = image[2::8, 2::8].astype(np.float32)
    if min(sample.shape[:2]) < 8:
        raise BadFileError("shows no hand: the image is too narrow")
    centres = _two_means(sample.reshape(-1, 3) @ channels.T)
    border = np.median(np.concatenate([sample[0], sample[-1], sample[:, 0], sample[:, -1]]), axis=0) @ channels.T
    background, hand = centres[np.argsort(np.linalg.norm(centres - border, axis=1))]
    if (contrast := np.linalg.norm(hand - background)) < _LEAST_CONTRAST:
        raise BadFileError("shows no hand: nothing stands out from the background")
    axis = 128 * (hand - background) / contrast**2
    mask = (cv2.transform(image, np.append(axis @ channels, -axis @ background)[None]) > 128 * _LEVEL).view(np.uint8)
    return mask, np.median(sample[mask[2::8, 2::8] > 0], axis=0)


def _disc(radius: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def _without_pegs(image: Array, mask: Array, skin: Array) -> Array:
    """Where the hand has a skin's colour, drop what is green, blue or yellow, with its highlights."""
    if skin[0] - skin[1] < _LEAST_REDNESS:
        return mask
    # Each row is positive for one such colour, and none is for skin or for grey.
    tests = np.array([[-1.0, 1.0, 0, -6], [-1.0, 0, 1.0, -12], [-1.3, 1.8, -0.5, -22]])
    coloured = cv2.transform(cv2.transform(image, tests), np.ones((1, 3))) > 0
    pegs: Array = cv2.dilate(cv2.morphologyEx(coloured.view(np.uint8) & mask, cv2.MORPH_CLOSE, _disc(4)), _disc(1))
    kept: Array = mask & ~pegs
    return kept


def _outline(mask: Array) -> Array:
    """Of the largest part, joined to any finger that a dark ring has cut off it."""
    parts = sorted(
        cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea, reverse=True
    )
    if not parts or (area := cv2.contourArea(parts[0])) < 0.005 * mask.size:
        raise BadFileError("shows no hand: nothing large enough stands out from the background")
    hand, reach = parts[0][::2, 0], 0.07 * np.sqrt(area)
    pieces = [part[::2, 0] for part in parts[1:6] if 0.015 * area < cv2.contourArea(part) < 0.15 * area]
    for piece in pieces:
        gaps = np.abs((piece @ [1, 1j])[:, None] - hand @ [1, 1j])
        if gaps.min() < reach:
            rows, columns = np.nonzero(gaps < gaps.min() + 3)
            cv2.fillConvexPoly(mask, cv2.convexHull(np.vstack([piece[rows], hand[columns]])), 1)
    if pieces:
        parts = [max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea)]
    return np.asarray(parts[0][:, 0] @ [1, 1j])


def outlines(image: Array) -> Iterator[Array | BadFileError]:
    """The hand's outline, by one way of segmenting after another: each caller takes the first that shows a hand."""
    colour, redness = np.eye(3, dtype=np.float32), np.array([[1, -1, 0]], np.float32)
    # Redness sees through shadows on a light background; a wide opening removes pegs that have no colour.
    for channels, radius in ((colour, 3), (redness, 3), (colour, 11)):
        try:
            mask = _without_pegs(image, *_foreground(image, channels))
            yield _outline(cv2.morphologyEx(mask, cv2.MORPH_OPEN, _disc(radius)))
        except BadFileError as error:
            yield error
