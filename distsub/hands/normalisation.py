"""A hand in the standard pose (thesis 3.4.2): upright, at one size, with each finger turned to a set angle."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from distsub.arrays import Array
from distsub.hands.landmarks import Landmarks, evenly

SIDE, PALM_SIDE = 200, 64
#: Where the fingers' roots go, the hand's size there, and the row at which the wrist is cut.
_ORIGIN, _SIZE, WRIST = 112 + 93j, 62.0, 184
#: Room around the frame for fingers that are not turned yet.
_MARGIN = 40
#: From the thumb to the little finger, clockwise from upright.
_SET_AXES = -1j * np.exp(1j * np.radians([-45, -12, 0, 11, 26]))
#: Steps of the contour between its eleven landmarks, which makes 435 points.
_STEPS = (50, 35, 55, 45, 45, 45, 45, 35, 35, 44)
PIXELS = np.add.outer(1j * np.arange(SIDE), np.arange(SIDE)).astype(np.complex64)
_TAPER = (0.5 + 0.5 * np.cos(np.pi * ((np.arange(SIDE) - WRIST) / 36 + 1).clip(0, 1)))[:, None].astype(np.float32)


@dataclass(frozen=True)
class Placement:
    """From the standard frame to the photograph, which is mirrored for a right hand."""

    origin: complex
    factor: complex
    left: bool

    @classmethod
    def of(cls, marks: Landmarks) -> "Placement":
        valleys = marks.outline[marks.valleys]
        # The valleys lie close together and the fingers sway, so the direction is a blend of both.
        across = valleys[3] - valleys[1]
        upright = -1j * across / abs(across) * np.exp(-0.25j) + 0.15 * marks.axes[1:].sum()
        size = (marks.lengths[1:].sum() + 2 * abs(across)) / 5.2
        return cls(valleys[1:].mean(), upright / abs(upright) * 1j * size / _SIZE, marks.left)

    def standard(self, marks: Landmarks) -> Landmarks:
        outline, bases = ((each - self.origin) / self.factor + _ORIGIN for each in (marks.outline, marks.bases))
        return replace(marks, outline=outline, bases=bases, axes=marks.axes * abs(self.factor) / self.factor)

    def photographed(self, points: Array) -> Array:
        placed: Array = (points - _ORIGIN) * np.complex64(self.factor) + np.complex64(self.origin)
        return placed if self.left else -placed.conj()


def _ramp(along: Array, start: float, end: float) -> Array:
    share = ((along - start) / (end - start)).clip(0, 1)
    smooth: Array = share * share * (3 - 2 * share)
    return smooth


def without_rings(marks: Landmarks) -> Landmarks:
    """A ring or a peg leaves a short bump or notch in a finger's side, which a running median removes."""
    outline = marks.outline.copy()
    for tip, roots, axis, base in zip(marks.tips, marks.roots, marks.axes, marks.bases, strict=True):
        for root in roots:
            side = np.arange(tip + (root - tip) // 4, root - (root - tip) // 10, np.sign(root - tip))
            local, half = (outline[side] - base) / axis, len(side) // 4
            level = np.median(sliding_window_view(np.pad(local.imag, half, "reflect"), 2 * half + 1), axis=1)
            outline[side] = base + axis * (
                local.real + 1j * np.where(np.abs(local.imag - level) > 0.5, level, local.imag)
            )
    return replace(marks, outline=outline)


def _turned_outline(marks: Landmarks, turns: Array) -> Array:
    """Each finger turned about its pivot; the turn fades out between the finger's base and the pivot."""
    outline = marks.outline.copy()
    for finger, (pivot, axis, base, turn) in enumerate(zip(marks.pivots, marks.axes, marks.bases, turns, strict=True)):
        own = slice(marks.valleys[finger - 1] if finger else 0, marks.valleys[finger] if finger < 4 else None)
        local, knuckle = (outline[own] - pivot) / axis, abs(base - pivot)
        outline[own] = pivot + axis * local * np.exp(1j * turn * _ramp(local.real, 0.6 * knuckle, 1.5 * knuckle))
    return outline


def _unturned_pixels(marks: Landmarks, turns: Array) -> Array:
    """For each pixel of the result, where it lay before the fingers were turned. Every fourth is computed."""
    pixels = (PIXELS[::4, ::4] + 1.5 + 1.5j)[..., None]
    local, knuckles = (pixels - marks.pivots) / (marks.axes * np.exp(1j * turns)), np.abs(marks.bases - marks.pivots)
    apart = np.abs(local - local.real.clip(0, knuckles + marks.lengths))
    shares = np.exp(-(apart - apart.min(-1, keepdims=True)) / 1.2)
    shifts = (pixels - marks.pivots) * (np.exp(-1j * turns * _ramp(local.real / knuckles, 0.6, 1.5)) - 1)
    blended = ((shares * shifts).sum(-1) / shares.sum(-1)).astype(np.complex64)
    fine = cv2.resize(blended.view(np.float32).reshape(*blended.shape, 2), (SIDE, SIDE))
    return np.asarray(PIXELS + fine.view(np.complex64)[..., 0])


def _contour(marks: Landmarks, outline: Array) -> Array:
    """435 points that correspond from hand to hand, from one side of the wrist to the other."""
    thumb, little = marks.tips[[0, -1]]
    sides = (outline[thumb::-1].imag, outline[little:].imag)
    before, after = (int(np.argmax(rows >= min(WRIST, rows.max()))) for rows in sides)
    stops = np.sort([thumb - before, *marks.tips, *marks.valleys, little + after])
    pieces = [evenly(outline[a : b + 1], steps + 1)[:-1] for a, b, steps in zip(stops, stops[1:], _STEPS, strict=False)]
    return np.append(np.concatenate(pieces), outline[stops[-1]])


def sampled(image: Array, points: Array) -> Array:
    return cv2.remap(
        image, points.astype(np.complex64).view(np.float32).reshape(*points.shape, 2), None, cv2.INTER_LINEAR
    )  # type: ignore[arg-type,call-overload,no-any-return,unused-ignore]


def _filled(outline: Array, margin: int = 0) -> Array:
    corners = (16 * outline).view(float).reshape(-1, 2).astype(np.int32)
    return cv2.fillPoly(np.zeros((SIDE + 2 * margin,) * 2, np.uint8), [corners], (255,), cv2.LINE_AA, 4)


def _texture(grey: Array, inside: Array) -> Array:
    """The high-pass of the logarithm, which uneven light and pressure leave alone, at unit variance."""
    logarithm = np.log(grey + np.float32(8))
    local, weight = (cv2.GaussianBlur(each, (21, 21), 4) for each in (logarithm * inside, inside))
    detail = (logarithm - local / np.maximum(weight, 1e-3)).clip(-0.2, 0.2) * inside  # more is a ring, not skin
    texture: Array = (detail / np.sqrt(np.square(detail).sum() / inside.sum() + 1e-9)).clip(-4, 4)
    return texture


@dataclass(frozen=True)
class Hand:
    marks: Landmarks  #: in the standard frame, before the fingers were turned
    contour: Array
    silhouette: Array  #: (SIDE, SIDE) from 0 to 1, fading out at the wrist
    texture: Array
    palm: Array  #: (PALM_SIDE, PALM_SIDE)


def normalise(image: Array, found: Landmarks, turn_fingers: bool = True) -> Hand:
    placement = Placement.of(found)
    marks = without_rings(placement.standard(found))
    turns = np.angle(_SET_AXES / marks.axes) * turn_fingers
    contour = _contour(marks, _turned_outline(marks, turns))
    filled, sources = _filled(np.append(contour, contour[[-1, 0]].real + 1j * SIDE)), _unturned_pixels(marks, turns)
    # Only pixels that were skin before the turn too: closing a web would otherwise pull background into it.
    skin = np.minimum(
        filled, sampled(_filled(marks.outline + _MARGIN * (1 + 1j), _MARGIN), sources + _MARGIN * (1 + 1j))
    )
    inside = (cv2.erode(skin, np.ones((7, 7), np.uint8)) > 200) * (PIXELS.imag < WRIST).astype(np.float32)
    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (0, 0), 0.4 * abs(placement.factor))
    texture = _texture(sampled(grey, placement.photographed(sources)).astype(np.float32), inside)
    # Thesis 3.5.3: from the line of the index and little fingers' pivots down to the thumb's pivot.
    index, across = marks.pivots[1], marks.pivots[4] - marks.pivots[1]
    depth = max(((marks.pivots[0] - index) / across).imag, 0.8)
    steps = (np.arange(PALM_SIDE) + 0.5) / PALM_SIDE
    palm = sampled(texture, index + across * np.add.outer(1j * depth * steps, steps))
    return Hand(marks, contour, filled * _TAPER / 255, texture * _TAPER, palm)
