"""Morphology and drawing on masks of ones and zeros."""

from functools import cache

import cv2
import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.hands.points import SUBPIXEL_BITS, subpixel_corners

TOO_SMALL = "shows no hand: nothing large enough stands out from the background"


@cache
def _rim(radius: int) -> Array:
    """A circle and its centre. On anything larger than itself it acts as the whole disc, at a fraction of the cost."""
    element = cv2.circle(np.zeros((2 * radius + 1,) * 2, np.uint8), (radius, radius), radius, (1,))
    element[radius, radius] = 1
    return element


def opened(mask: Array, radius: int) -> Array:
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, _rim(radius))


def closed(mask: Array, radius: int) -> Array:
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _rim(radius))


def cropped(mask: Array, margin: int) -> tuple[Array, complex]:
    """The least rectangle that holds all of it, with an empty margin; and where that starts."""
    left, top, width, height = cv2.boundingRect(mask)
    content = mask[top : top + height, left : left + width]
    padded = cv2.copyMakeBorder(content, margin, margin, margin, margin, cv2.BORDER_CONSTANT | cv2.BORDER_ISOLATED)
    return padded, complex(left - margin, top - margin)


def stroked(lines: list[Array], shape: tuple[int, ...], thickness: int) -> Array:
    corners = [subpixel_corners(line) for line in lines]
    return cv2.polylines(np.zeros(shape, np.uint8), corners, False, (1,), thickness, cv2.LINE_8, SUBPIXEL_BITS)


def largest_part(mask: Array, least_area: float) -> Array:
    """Its outline, as (point, 2) pixels."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < least_area:
        raise BadFileError(TOO_SMALL)
    return largest[:, 0]
