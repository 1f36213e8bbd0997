"""A hand in the standard pose (thesis 3.4.2): upright, at one size, with each finger turned to a set angle."""

from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from distsub.arrays import Array
from distsub.hands.landmarks import FINGERS, INDEX, LITTLE, THUMB, Found, Landmarks
from distsub.hands.placement import Placement
from distsub.hands.points import SUBPIXEL_BITS, as_pairs, evenly, from_pairs, mirrored, sampled, subpixel_corners

#: The standard frame and the palmprint are squares of so many pixels.
RESOLUTION = 200
PALM_RESOLUTION = 64
PIXELS = np.add.outer(1j * np.arange(RESOLUTION), np.arange(RESOLUTION)).astype(np.complex64)
#: The row at which the wrist is cut, and over how many rows the hand fades out before it.
WRIST = 184
_FADE_ROWS = 36
#: An outline that sinks less than this as it runs inwards follows the edge of the photograph, and not of the hand.
_CORNER = 0.3
#: Room around the frame for fingers that are not turned yet.
_MARGIN = 40

#: From the thumb to the little finger, clockwise from upright.
_SET_AXES = -1j * np.exp(1j * np.radians([-45, -12, 0, 11, 26]))
#: A finger's turn sets in between these distances from its pivot, where its base is at one.
_BEND_START = 0.6
_BEND_END = 1.5
#: The turn is worked out at every so many pixels, and interpolated between them.
_WARP_STEP = 4
#: A finger that is so many pixels further away than the nearest has 1/e of its say in a pixel's shift.
_WARP_BLEND = 1.2
#: In pixels: a finger's edge that strays further from its running median is not skin.
_LEAST_BUMP = 0.5
#: Steps of the contour between its eleven landmarks, which makes 435 points.
_STEPS = (50, 35, 55, 45, 45, 45, 45, 35, 35, 44)

#: Added to grey levels, so that the logarithm does not blow up the noise of dark ones.
_DARK_LEVEL = np.float32(8)
#: More contrast than this, in the logarithm, is a ring and not skin.
_MOST_CONTRAST = 0.2
#: In standard deviations, so that a texture fits the byte in which it is stored.
_MOST_TEXTURE = 4
#: The palmprint is at least this share of its width deep, however high the thumb's pivot lies.
_LEAST_PALM_DEPTH = 0.8


def _wrist_fade() -> Array:
    """(row, 1): a raised cosine, from one down to zero at the wrist."""
    faded = ((np.arange(RESOLUTION) - WRIST) / _FADE_ROWS + 1).clip(0, 1)
    return np.asarray(0.5 + 0.5 * np.cos(np.pi * faded[:, None]), np.float32)


_FADE = _wrist_fade()


def _smoothstep(along: Array, start: float, end: float) -> Array:
    share = ((along - start) / (end - start)).clip(0, 1)
    smooth: Array = share * share * (3 - 2 * share)
    return smooth


def _without_bumps(offsets: Array) -> Array:
    """An edge's offsets from its finger's axis, held to their running median over half its length."""
    reach = len(offsets) // 4
    reflected = np.concatenate([offsets[reach:0:-1], offsets, offsets[-2 : -2 - reach : -1]], dtype=np.float32)
    medians = np.sort(sliding_window_view(reflected, 2 * reach + 1))[:, reach]
    return np.where(np.abs(offsets - medians) > _LEAST_BUMP, medians, offsets)


def without_rings(marks: Landmarks) -> Landmarks:
    """A ring or a peg leaves a short bump or notch in a finger's edge, which a running median removes."""
    outline = marks.outline.copy()
    for tip, roots, axis, base in zip(marks.tips, marks.roots, marks.axes, marks.bases, strict=True):
        for root in roots:
            span = root - tip
            edge = np.arange(tip + span // 4, root - span // 10, np.sign(span))  # its straight part
            local = (outline[edge] - base) / axis
            outline[edge] = base + axis * (local.real + 1j * _without_bumps(local.imag))
    return replace(marks, outline=outline)


def _turned_outline(marks: Landmarks, turns: Array) -> Array:
    """Each finger turned about its pivot; the turn fades out between the finger's base and the pivot."""
    pivots = marks.pivots
    pieces = np.split(marks.outline, marks.valleys)
    for finger in range(FINGERS):
        pivot = pivots[finger]
        axis = marks.axes[finger]
        to_base = abs(marks.bases[finger] - pivot)
        local = (pieces[finger] - pivot) / axis
        bend = _smoothstep(local.real, _BEND_START * to_base, _BEND_END * to_base)
        pieces[finger] = pivot + axis * local * np.exp(1j * turns[finger] * bend)
    return np.concatenate(pieces)


def _by_finger(values: Array) -> Array:
    """(finger, 1, 1), in single precision."""
    return values.astype(np.complex64 if np.iscomplexobj(values) else np.float32)[:, None, None]


def _unturned_pixels(marks: Landmarks, turns: Array) -> Array:
    """For each pixel of the result, where it lay before the fingers were turned."""
    block_centres = PIXELS[::_WARP_STEP, ::_WARP_STEP] + (_WARP_STEP - 1) / 2 * (1 + 1j)
    from_pivots = block_centres - _by_finger(marks.pivots)
    local = from_pivots * _by_finger(np.exp(-1j * turns) / marks.axes)
    to_bases = _by_finger(np.abs(marks.bases - marks.pivots))
    bends = _smoothstep(local.real / to_bases, _BEND_START, _BEND_END)
    angles = _by_finger(turns) * bends
    shifts = from_pivots * (np.cos(angles) - 1 - 1j * np.sin(angles))  # far quicker than a complex exponential

    # A pixel follows the fingers whose bones, from pivot to tip, are nearest.
    to_bones = np.abs(local - local.real.clip(0, to_bases + _by_finger(marks.lengths)))
    shares = np.exp(-(to_bones - to_bones.min(0)) / _WARP_BLEND)
    blended = (shares * shifts).sum(0) / shares.sum(0)
    fine = cv2.resize(as_pairs(blended), (RESOLUTION, RESOLUTION))
    return np.asarray(PIXELS + from_pairs(fine))


def _steps_to_wrist(path: Array) -> int:
    """How far along a path down the right of the hand it reaches the wrist, or turns in along the photograph's edge."""
    last = np.argmax(path.imag >= min(WRIST, path.imag.max()))
    return int(np.argmax((path.imag + _CORNER * path.real)[: last + 1]))


def _contour(marks: Landmarks, outline: Array) -> Array:
    """435 points that correspond from hand to hand, from one end of the wrist's cut to the other."""
    thumb = marks.tips[THUMB]
    little = marks.tips[LITTLE]
    first = thumb - _steps_to_wrist(mirrored(outline[thumb::-1]))
    last = little + _steps_to_wrist(outline[little:])
    stops = np.sort([first, *marks.tips, *marks.valleys, last])
    pieces = []
    for (start, end), steps in zip(pairwise(stops), _STEPS, strict=True):
        pieces.append(evenly(outline[start : end + 1], steps + 1)[:-1])
    return np.append(np.concatenate(pieces), outline[stops[-1]])


def _filled(outline: Array, size: int) -> Array:
    """(size, size), from 0 outside to 255 inside."""
    canvas = np.zeros((size, size), np.uint8)
    return cv2.fillPoly(canvas, [subpixel_corners(outline)], (255,), cv2.LINE_AA, SUBPIXEL_BITS)


def _silhouette(contour: Array) -> Array:
    """The contour filled, with the wrist carried straight down to the frame's border."""
    below_wrist = contour[[-1, 0]].real + 1j * RESOLUTION
    return _filled(np.append(contour, below_wrist), RESOLUTION)


def _skin(silhouette: Array, unturned_outline: Array, sources: Array) -> Array:
    """1 at the pixels above the wrist that are well within the hand, and 0 elsewhere.

    They must have been within it before the turn too: closing a web would otherwise pull background into it.
    """
    margin = _MARGIN * (1 + 1j)
    unturned = _filled(unturned_outline + margin, RESOLUTION + 2 * _MARGIN)
    in_both = np.minimum(silhouette, sampled(unturned, sources + margin))
    well_within = cv2.erode(in_both, np.ones((7, 7), np.uint8)) > 200
    return np.asarray(well_within & (PIXELS.imag < WRIST), np.float32)


def _grey(image: Array, placement: Placement, sources: Array) -> Array:
    """The photograph at these points of the standard frame, blurred first so that shrinking it does not alias."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    smooth = cv2.GaussianBlur(grey, (0, 0), 0.4 * abs(placement.factor))
    return sampled(smooth, placement.photographed(sources)).astype(np.float32)


def _local_mean(values: Array, skin: Array) -> Array:
    """A blur that leaves the background out."""
    total = cv2.GaussianBlur(values * skin, (21, 21), 4)
    weight = cv2.GaussianBlur(skin, (21, 21), 4)
    return np.asarray(total / np.maximum(weight, 1e-3))


def _texture(grey: Array, skin: Array) -> Array:
    """The high-pass of the logarithm, which uneven light and pressure leave alone, at unit variance."""
    logarithm = np.log(grey + _DARK_LEVEL)
    contrast = logarithm - _local_mean(logarithm, skin)
    detail = contrast.clip(-_MOST_CONTRAST, _MOST_CONTRAST) * skin
    deviation = np.sqrt(np.square(detail).sum() / max(skin.sum(), 1) + 1e-9)
    texture: Array = (detail / deviation).clip(-_MOST_TEXTURE, _MOST_TEXTURE)
    return texture


def _palmprint(texture: Array, pivots: Array) -> Array:
    """Thesis 3.5.3: from the line of the index and little fingers' pivots down to the thumb's pivot."""
    corner = pivots[INDEX]
    across = pivots[LITTLE] - corner
    depth = max(((pivots[THUMB] - corner) / across).imag, _LEAST_PALM_DEPTH)
    steps = (np.arange(PALM_RESOLUTION) + 0.5) / PALM_RESOLUTION
    return sampled(texture, corner + across * np.add.outer(1j * depth * steps, steps))


@dataclass(frozen=True)
class Hand:
    marks: Landmarks  #: in the standard frame, before the fingers were turned
    contour: Array
    silhouette: Array  #: (RESOLUTION, RESOLUTION) from 0 to 1, fading out at the wrist
    texture: Array
    palm: Array  #: (PALM_RESOLUTION, PALM_RESOLUTION)


def _turns(marks: Landmarks) -> Array:
    """To the set angles, for the fingers that were found."""
    turns = np.angle(_SET_AXES / marks.axes)
    if marks.found == Found.NO_THUMB:
        turns[THUMB] = 0
    if marks.found == Found.NO_FINGERS:
        turns[:] = 0
    return turns


def normalise(image: Array, found: Landmarks, turn_fingers: bool = True) -> Hand:
    placement = Placement.of(found)
    marks = placement.standard(found)
    if marks.found != Found.NO_FINGERS:
        marks = without_rings(marks)
    turns = _turns(marks) if turn_fingers else np.zeros(FINGERS)
    contour = _contour(marks, _turned_outline(marks, turns))
    silhouette = _silhouette(contour)
    sources = _unturned_pixels(marks, turns)
    skin = _skin(silhouette, marks.outline, sources)
    if marks.found == Found.NO_FINGERS:  # their seams would look alike in all such hands, and like no others
        skin[PIXELS.imag < marks.webs.imag.max()] = 0
    texture = _texture(_grey(image, placement, sources), skin)
    return Hand(marks, contour, silhouette * _FADE / 255, texture * _FADE, _palmprint(texture, marks.pivots))
