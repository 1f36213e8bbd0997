"""Procedural photographs of hands, with fingers that move and close, rings, palm lines and shadows.

Points are complex, in tenths of a palm, on a left hand with its fingers up. `gene.family` draws what a person keeps,
and `gene.sample` what changes between photographs. The order of the draws is part of what a seed means.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from distsub.arrays import Array
from distsub.hands.points import SUBPIXEL_BITS, mirrored, subpixel_corners
from distsub.kinds.genes import Genes

_WIDTH = 640
_HEIGHT = 480
#: At difficulty one: how far a photograph strays from its person, as a share of each proportion's range.
_SAMPLE_SPREAD = 0.03


@dataclass(frozen=True)
class _Finger:
    knuckle: complex
    length: float
    half_width: float
    angle: float  #: at rest, in degrees clockwise from upright
    play: float  #: how many degrees it moves either way
    closed: float  #: its angle when it lies against its neighbours


#: From the thumb to the little finger.
_FINGERS = [
    _Finger(knuckle=-3.9 + 5.6j, length=8.6, half_width=1.15, angle=-60, play=18, closed=-12),
    _Finger(knuckle=-3.45 + 0.3j, length=10.6, half_width=0.98, angle=-22, play=11, closed=5),
    _Finger(knuckle=-1.1 - 0.2j, length=11.6, half_width=1.0, angle=-2, play=8, closed=0),
    _Finger(knuckle=1.25 + 0.2j, length=10.7, half_width=0.94, angle=18, play=8, closed=-5),
    _Finger(knuckle=3.45 + 1.1j, length=8.5, half_width=0.84, angle=42, play=13, closed=-10),
]
#: Beyond this difficulty the fingers move no further, or they would touch.
_MOST_PLAY = 1.1
#: The share of photographs in which they are held together, from difficulty one up.
_HELD_TOGETHER = 0.3
#: The share of fingers that own a ring, and of photographs in which they wear it.
_OWNS_RING = 0.06
_WEARS_RING = 0.7

_PALM = np.concatenate(
    [
        [-4.4 - 1.4j, -1 - 2.1j, 2 - 1.6j, 4.4 - 0.4j],  # along the fingers' roots
        [4.9 + 4j, 4.3 + 8j, 3 + 10.5j],  # down to the wrist
        [3.3 + 30j, -3.3 + 30j],  # the arm, out of the picture
        [-3 + 10.5j, -5.2 + 7j, -4.6 + 3j],  # up the ball of the thumb
    ]
)
#: How far its corners differ between people. The edge of real palms strays by about twice this, pose included.
_PALM_SPREAD = 0.2
#: The control points of the heart, head and life lines.
_MAIN_LINES = np.array(
    [[4.6 + 2.2j, 0.5 + 2.4j, -2 + 0.2j], [-4.4 + 2j, -0.5 + 3j, 3 + 5j], [-4.4 + 2.4j, 0 + 4.5j, -0.8 + 9.5j]]
)
#: How far they differ from hand to hand. A hand also keeps its minor lines, while folds come and go.
_MAIN_LINES_SPREAD = 0.5
_MINOR_LINES = 10
_FOLDS = 4
#: The depth of each kind of crease. One as deep as _BLACK would take all the light.
_MAIN_LINE_DEPTH = 200
_JOINT_DEPTH = 150
_MINOR_LINE_DEPTH = 120
_FOLD_DEPTH = 50
_BLACK = np.float32(800)
#: The share of the light that is lost at a finger's edge, which makes the seam between two that touch.
_EDGE_SHADE = np.float32(0.4)

_SKIN = np.array([215, 150, 120], np.float32)
_SILVER = (200, 200, 205)
_BRONZE = (90, 80, 70)
#: The share of each colour that the deepest shadow takes. Light from the hand leaves it a little warm.
_SHADOW = np.array([0.44, 0.46, 0.5], np.float32)
#: In pixels: how far a shadow falls, and how soft it is.
_SHADOW_OFFSET = 14
_SHADOW_BLUR = (21, 21)


class _Sketch:
    """A hand as it lies in the photograph, before light and colour."""

    def __init__(self, centre: Array, factor: complex, left: bool) -> None:
        self.centre = centre
        self.factor = factor  #: turns and scales
        self.left = left
        self.shape = np.zeros((_HEIGHT, _WIDTH), np.uint8)
        self.creases = np.zeros((_HEIGHT, _WIDTH), np.uint8)
        self.edges = np.zeros((_HEIGHT, _WIDTH), np.uint8)
        self.rings: list[Array] = []

    def _corners(self, points: Array) -> Array:
        if not self.left:
            points = mirrored(points)
        return subpixel_corners(self.centre + self.factor * points)

    def add_skin(self, polygon: Array) -> None:
        cv2.fillPoly(self.shape, [self._corners(polygon)], (255,), cv2.LINE_AA, SUBPIXEL_BITS)

    def add_edge(self, line: Array) -> None:
        """Of a finger, which hides any edge beneath it."""
        cv2.fillPoly(self.edges, [self._corners(line)], (0,), cv2.LINE_8, SUBPIXEL_BITS)
        cv2.polylines(self.edges, [self._corners(line)], False, (255,), 2, cv2.LINE_AA, SUBPIXEL_BITS)

    def add_crease(self, line: Array, depth: float) -> None:
        cv2.polylines(self.creases, [self._corners(line)], False, (depth,), 2, cv2.LINE_AA, SUBPIXEL_BITS)

    def add_ring(self, polygon: Array) -> None:
        self.rings.append(self._corners(polygon))


def _scatter(rng: np.random.Generator, shape: tuple[int, ...], spread: float) -> Array:
    return spread * (rng.normal(size=shape) + 1j * rng.normal(size=shape))


def _bezier(controls: Array) -> Array:
    t = np.linspace(0, 1, 16)
    return np.asarray(controls[0] * (1 - t) ** 2 + 2 * controls[1] * t * (1 - t) + controls[2] * t**2)


def _draw_finger(sketch: _Sketch, gene: Genes, finger: _Finger) -> None:
    length = finger.length * gene(0.95, 1.05)
    half_width = finger.half_width * gene(0.95, 1.05)
    tip_radius = gene(0.72, 0.9) * half_width
    axis = -1j * np.exp(1j * np.radians(finger.angle))

    def placed(along_and_across: Array) -> Array:
        return np.asarray(finger.knuckle + axis * along_and_across)

    web = 0.2 * length
    tip = length - tip_radius + tip_radius * np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 9))
    sketch.add_skin(placed(np.array([-1j * half_width, *tip, 1j * half_width, -1.5])))
    sketch.add_edge(placed(np.array([web - 1j * half_width, *tip, web + 1j * half_width])))
    for joint in (gene(0.2, 0.3), gene(0.44, 0.58), gene(0.68, 0.84)):
        sketch.add_crease(placed(joint * length + half_width * np.array([-1j, 1j])), _JOINT_DEPTH)
    if gene.family.random() < _OWNS_RING and gene.sample.random() < _WEARS_RING:
        along = 0.38 * length + np.array([-0.2, 0.2, 0.2, -0.2])
        across = 1.12j * half_width * np.array([-1, -1, 1, 1])
        sketch.add_ring(placed(along + across))


def _draw_hand(sketch: _Sketch, gene: Genes, difficulty: float) -> None:
    breadth = gene(0.94, 1.06)
    girth = gene(0.88, 1.02)
    reach = gene(0.94, 1.06)
    palm = _PALM + _scatter(gene.family, _PALM.shape, _PALM_SPREAD)
    palm += _scatter(gene.sample, _PALM.shape, 0.06 * difficulty)
    sketch.add_skin(breadth * palm.real + 1j * palm.imag)
    held_together = gene.sample.random() < _HELD_TOGETHER * min(difficulty, 1)
    for average in _FINGERS:
        sway = average.play * min(difficulty, _MOST_PLAY) * gene.sample.uniform(-1, 1)
        finger = replace(
            average,
            knuckle=average.knuckle + (breadth - 1) * average.knuckle.real,
            length=average.length * reach,
            half_width=average.half_width * girth,
            angle=average.closed if held_together else average.angle + sway,
        )
        _draw_finger(sketch, gene, finger)


def _short_lines(rng: np.random.Generator, count: int) -> Array:
    """(line, control point), anywhere on the palm."""
    centres = rng.uniform(-3.2, 3.2, (count, 1)) + 1j * rng.uniform(0, 8, (count, 1))
    return np.asarray(centres + _scatter(rng, (count, 1), 0.8) * [-1, 0, 1] + _scatter(rng, (count, 3), 0.2))


def _draw_palm_lines(sketch: _Sketch, hand: np.random.Generator, rng: np.random.Generator, difficulty: float) -> None:
    """`hand` draws what this hand keeps. Each line shifts and fades with the pressure on the palm."""
    main_lines = _MAIN_LINES + _scatter(hand, _MAIN_LINES.shape, _MAIN_LINES_SPREAD)
    by_depth = {
        _FOLD_DEPTH: _short_lines(rng, _FOLDS),
        _MINOR_LINE_DEPTH: _short_lines(hand, _MINOR_LINES),
        _MAIN_LINE_DEPTH: main_lines,
    }
    for full_depth, lines in by_depth.items():
        for controls in lines:
            depth = full_depth * rng.uniform(0.5, 1)
            moved = controls + _scatter(rng, controls.shape, 0.1 * difficulty)
            sketch.add_crease(_bezier(moved), depth)


def _shadow(shape: Array, rng: np.random.Generator) -> Array:
    """From 0 to 1, to one side of the hand."""
    right, down = rng.normal(0, _SHADOW_OFFSET, 2)
    fallen = cv2.warpAffine(shape, np.array([[1, 0, right], [0, 1, down]]), (_WIDTH, _HEIGHT), flags=cv2.INTER_NEAREST)
    return np.asarray(cv2.blur(fallen, _SHADOW_BLUR) * np.float32(rng.uniform(0.2, 1) / 255))


def _background_grey(rng: np.random.Generator) -> np.float32:
    """Dark cloth or white paper."""
    if rng.random() < 0.5:
        return np.float32(rng.uniform(15, 45))
    return np.float32(rng.uniform(235, 250))


def _photographed(sketch: _Sketch, gene: Genes, difficulty: float) -> Array:
    rng = gene.sample
    patches = rng.uniform(0.85, 1.1, (3, 4)).astype(np.float32)
    light = cv2.resize(patches, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC)
    creases = cv2.GaussianBlur(sketch.creases, (0, 0), 1.2) / _BLACK
    edges = cv2.GaussianBlur(sketch.edges, (0, 0), 1.2) * (_EDGE_SHADE / 255)
    fairness = np.float32(gene(0.45, 1.1))
    cover = sketch.shape / np.float32(255)
    skin = cover * light * fairness * (1 - creases) * (1 - edges)

    background = _background_grey(rng)
    ground = background * (1 - cover)
    amounts = cv2.merge([skin, ground, ground * _shadow(sketch.shape, rng)])
    image = cv2.transform(amounts, np.column_stack([_SKIN, np.ones(3), -_SHADOW]))
    metal = _SILVER if background < 128 else _BRONZE
    for ring in sketch.rings:
        cv2.fillPoly(image, [ring], metal, cv2.LINE_8, SUBPIXEL_BITS)

    noise = np.float32(2 * difficulty) * rng.standard_normal((_HEIGHT, _WIDTH), np.float32)
    return np.asarray((image + cv2.merge([noise] * 3)).clip(0, 255), np.uint8)


def hand_photograph(seed: int, person: int, sample: int, difficulty: float) -> Array:
    """(480, 640, 3) RGB. Odd samples are of the left hand, which has the right's build and lines of its own."""
    gene = Genes(seed, person, sample, _SAMPLE_SPREAD * difficulty)
    side = sample % 2
    factor = gene(13.5, 15.5) * np.exp(1j * gene.sample.uniform(0, 2 * np.pi))
    centre = complex(_WIDTH, _HEIGHT) / 2 + _scatter(gene.sample, (), 6)
    sketch = _Sketch(centre, factor, left=side == 1)
    _draw_hand(sketch, gene, difficulty)

    _draw_palm_lines(sketch, np.random.default_rng([seed, person, side, 1]), gene.sample, difficulty)
    return _photographed(sketch, gene, difficulty)
