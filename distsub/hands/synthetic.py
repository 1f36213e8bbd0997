"""Procedural photographs of hands, with fingers that move, rings and palm lines. Units are tenths of a palm."""

import cv2
import numpy as np

from distsub.arrays import Array
from distsub.kinds.genes import Genes

_WIDTH, _HEIGHT = 640, 480
# From the thumb to the little finger: knuckle, length, half-width, resting angle and how far it moves.
_KNUCKLES = np.array([-3.9 + 5.6j, -3.45 + 0.3j, -1.1 - 0.2j, 1.25 + 0.2j, 3.45 + 1.1j])
_LENGTHS, _HALF_WIDTHS = np.array([8.6, 10.6, 11.6, 10.7, 8.5]), np.array([1.15, 0.98, 1.0, 0.94, 0.84])
_ANGLES, _PLAY = np.radians([-60, -22, -2, 18, 42]), np.radians([18, 11, 8, 8, 13])
_PALM = np.array(
    [
        -4.4 - 1.4j,
        -1 - 2.1j,
        2 - 1.6j,
        4.4 - 0.4j,
        4.9 + 4j,
        4.3 + 8j,
        3 + 10.5j,
        3.3 + 30j,
        -3.3 + 30j,
        -3 + 10.5j,
        -5.2 + 7j,
        -4.6 + 3j,
    ]
)
_LINES = np.array(
    [[4.6 + 2.2j, 0.5 + 2.4j, -2 + 0.2j], [-4.4 + 2j, -0.5 + 3j, 3 + 5j], [-4.4 + 2.4j, 0 + 4.5j, -0.8 + 9.5j]]
)


def _curve(controls: Array) -> Array:
    t = np.linspace(0, 1, 16)
    return np.asarray(controls[0] * (1 - t) ** 2 + 2 * controls[1] * t * (1 - t) + controls[2] * t**2)


def hand_photograph(seed: int, person: int, sample: int, difficulty: float) -> Array:
    """(480, 640, 3) RGB. Odd samples are of the left hand, which has the right's build and lines of its own."""
    gene = Genes(seed, person, sample, 0.03 * difficulty)
    rng, build, lines = gene.sample, gene.family, np.random.default_rng([seed, person, sample % 2, 1])

    def scattered(source: np.random.Generator, shape: tuple[int, ...], spread: float) -> Array:
        return spread * (source.normal(size=shape) + 1j * source.normal(size=shape))

    factor = gene(13.5, 15.5) * np.exp(1j * rng.uniform(0, 2 * np.pi))
    centre = complex(_WIDTH, _HEIGHT) / 2 + scattered(rng, (), 6)

    def pixels(points: Array) -> list[Array]:
        placed = centre + factor * (points if sample % 2 else -points.conj())
        return [(16 * placed.astype(complex)).view(float).reshape(-1, 2).astype(np.int32)]

    shape, creases = np.zeros((2, _HEIGHT, _WIDTH), np.uint8)
    breadth, girth, reach, rings = gene(0.94, 1.06), gene(0.88, 1.02), gene(0.94, 1.06), []
    palm = _PALM + scattered(build, _PALM.shape, 0.04) + scattered(rng, _PALM.shape, 0.06 * difficulty)
    cv2.fillPoly(shape, pixels(breadth * palm.real + 1j * palm.imag), (255,), cv2.LINE_AA, 4)
    for knuckle, length, half, angle, play in zip(_KNUCKLES, _LENGTHS, _HALF_WIDTHS, _ANGLES, _PLAY, strict=True):
        length, half, taper = length * reach * gene(0.95, 1.05), half * girth * gene(0.95, 1.05), gene(0.72, 0.9)
        knuckle += (breadth - 1) * knuckle.real
        axis = -1j * np.exp(1j * (angle + play * min(difficulty, 1.1) * rng.uniform(-1, 1)))
        tip = length - taper * half + taper * half * np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 9))
        cv2.fillPoly(
            shape, pixels(knuckle + axis * np.array([-1j * half, *tip, 1j * half, -1.5])), (255,), cv2.LINE_AA, 4
        )
        for joint in (gene(0.2, 0.3), gene(0.44, 0.58), gene(0.68, 0.84)):
            cv2.polylines(
                creases,
                pixels(knuckle + axis * (joint * length + half * np.array([-1j, 1j]))),
                False,
                (150,),
                2,
                cv2.LINE_AA,
                4,
            )
        if build.random() < 0.06 and rng.random() < 0.7:
            rings.append(
                knuckle
                + axis * (0.38 * length + np.array([-0.2, 0.2, 0.2, -0.2]) + 1.12j * half * np.array([-1, -1, 1, 1]))
            )
    # Folds come and go with the pressure on the palm; only the three main lines stay.
    minor = rng.uniform(-3, 3, (4, 1)) + 1j * rng.uniform(1, 9, (4, 1)) + scattered(rng, (4, 3), 0.7)
    for number, controls in enumerate(np.vstack([_LINES + scattered(lines, (3, 3), 0.12), minor])):
        depth = (200 if number < 3 else 50) * rng.uniform(0.3, 1)
        cv2.polylines(
            creases,
            pixels(_curve(controls + scattered(rng, (3,), 0.22 * difficulty))),
            False,
            (depth,),
            2,
            cv2.LINE_AA,
            4,
        )

    light = cv2.resize(
        rng.uniform(0.85, 1.1, (3, 4)).astype(np.float32), (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC
    )
    skin = (
        (light * (1 - cv2.GaussianBlur(creases, (0, 0), 1.2) / np.float32(800)))[..., None]
        * np.float32(gene(0.7, 1.0))
        * np.array([215, 150, 120], np.float32)
    )
    background = np.float32(rng.uniform(15, 45) if rng.random() < 0.75 else rng.uniform(235, 250))
    image = background + (skin - background) * (shape / np.float32(255))[..., None]
    for ring in rings:
        cv2.fillPoly(image, pixels(ring), (200, 200, 205) if background < 128 else (90, 80, 70), cv2.LINE_8, 4)
    noisy: Array = (
        (image + 2 * difficulty * rng.standard_normal((_HEIGHT, _WIDTH, 1), np.float32)).clip(0, 255).astype(np.uint8)
    )
    return noisy
