"""From a photograph to a hand's landmarks, by one way of segmenting after another."""

from collections.abc import Iterator

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.hands.guessing import guess_landmarks
from distsub.hands.landmarks import Landmarks, find_landmarks
from distsub.hands.seams import parted_outline
from distsub.hands.segmentation import WAYS


def outlines(image: Array) -> Iterator[Array]:
    """By each way that finds anything. If none does, the last one says why."""
    faults = []
    for segment in WAYS:
        try:
            yield parted_outline(image, segment(image))
        except BadFileError as fault:
            faults.append(fault)
    if len(faults) == len(WAYS):
        raise faults[-1]


def find_hand(image: Array) -> Landmarks:
    """Fingers are guessed only if no way shows four of them."""
    loops = []
    for loop in outlines(image):
        if marks := find_landmarks(loop):
            return marks
        loops.append(loop)
    for loop in loops:
        if marks := guess_landmarks(loop):
            return marks
    raise BadFileError("shows no open hand: what stands out from the background is no palm with fingers")
