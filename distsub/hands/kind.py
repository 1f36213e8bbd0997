"""What is stored for a photograph of a hand."""

import io
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from PIL import Image

from distsub.arrays import Array, Arrays
from distsub.errors import BadFileError
from distsub.evaluation.samples import Samples
from distsub.hands import sides
from distsub.hands.finding import find_hand, outlines
from distsub.hands.images import read_image
from distsub.hands.landmarks import Found
from distsub.hands.measures import measures
from distsub.hands.normalisation import normalise
from distsub.hands.representations import TEXTURE_STEPS
from distsub.hands.synthetic import hand_photograph
from distsub.kinds.base import NOTE_FIELD, Field, InputFile, PeopleKind
from distsub.kinds.method import Method
from distsub.kinds.study import Study
from distsub.report import Section
from distsub.settings import between, one_of


def _pixel(point: complex) -> tuple[int, int]:
    return round(point.real), round(point.imag)


def _with_landmarks(image: Array) -> Array:
    marks = find_hand(image)
    by_colour = {
        (220, 38, 38): marks.outline[marks.tips],
        (37, 99, 235): marks.outline[marks.valleys],
        (16, 185, 129): marks.pivots,
    }
    marked = image.copy()
    for colour, points in by_colour.items():
        if not marks.left:  # a right hand's landmarks are those of its mirror image
            points = -points.conj()
        for point in points:
            cv2.circle(marked, _pixel(point), 11, colour, -1)
    return marked


@dataclass(frozen=True)
class Hands(PeopleKind):
    fingers: bool = one_of(True, False)
    shrink: float = between(1.0, 1, 20)

    name = "hand"
    revision = 2
    extensions = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp"})
    plain_formats = extensions  # packed, but the limit on pixels bounds them
    picture_fields = ("silhouette", "texture")
    default_method = "hand"
    view_count = 2
    view_field = "side"
    view_column = sides.COLUMN
    file_seconds = 0.01
    fields: ClassVar[Mapping[str, Field]] = {
        "silhouette": Field(("y", "x"), "the normalised hand, from 0 to 255, fading out at the wrist"),
        "texture": Field(("y", "x"), "its grey texture, corrected for light, in 30ths of a standard deviation"),
        "palm": Field(("palm_y", "palm_x"), "the palmprint, likewise"),
        "contour": Field(("point", "axis"), "435 corresponding points"),
        "measures": Field(("measure",), "28 lengths, widths and areas"),
        "side": Field((), "1 for a left palm, 0 for a right one"),
        "thumbnail": Field(("small_y", "small_x"), "the photograph as it was, in grey: a baseline"),
        NOTE_FIELD: Field((), "0 if all five fingers were found, 1 if all but the thumb, and 2 otherwise"),
    }
    notes: ClassVar[Mapping[int, str]] = {
        Found.NO_THUMB: "its thumb was not found, so it is recognised without",
        Found.NO_FINGERS: "its fingers could not be told apart, so it is recognised from the palm and the outline",
    }

    @property
    def batch_size(self) -> int:
        return 128

    @property
    def methods(self) -> Mapping[str, Method]:
        from distsub.hands.methods import METHODS

        return METHODS

    def describe(self, file: InputFile, template: Arrays) -> Arrays:
        image = read_image(file.name, file.data, self.shrink)
        hand = normalise(image, find_hand(image), self.fingers)
        return {
            "silhouette": np.rint(255 * hand.silhouette).astype(np.uint8),
            "texture": np.rint(TEXTURE_STEPS * hand.texture).astype(np.int8),
            "palm": np.rint(TEXTURE_STEPS * hand.palm).astype(np.int8),
            "contour": hand.contour.astype(np.complex64).view(np.float32).reshape(-1, 2),
            "measures": measures(hand),
            "side": np.array(hand.marks.left, np.uint8),
            "thumbnail": cv2.cvtColor(cv2.resize(image, (32, 24), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY),
            NOTE_FIELD: np.array(hand.marks.found, np.uint8),
        }

    def picture(self, fields: Arrays, file: InputFile | None) -> Array:
        shade = (175 + 0.9 * fields["texture"]).clip(0, 255)
        return np.asarray(255 + (shade - 255) * (fields["silhouette"] / 255), np.uint8)

    def steps(self, file: InputFile, template: Arrays) -> Arrays:
        image = read_image(file.name, file.data, self.shrink)
        steps = {"photograph": image}
        with suppress(BadFileError):
            corners = np.array([_pixel(point) for point in next(outlines(image))])
            steps["segmented"] = cv2.fillPoly(np.zeros(image.shape[:2], np.uint8), [corners], (255,))
            fields = self.describe(file, template)
            steps["tips, valleys, pivots"] = _with_landmarks(image)
            steps["silhouette"] = 255 - fields["silhouette"]
            steps["normalised"] = self.picture(fields, None)
            steps["palmprint"] = (fields["palm"].astype(int) + 128).astype(np.uint8)
        return steps

    def choose_views(self, samples: Samples, choice: str) -> Samples:
        return sides.choose(samples, choice)

    def synthesise(self, seed: int, family: int, member: int, difficulty: float) -> tuple[str, bytes]:
        jpeg = io.BytesIO()
        Image.fromarray(hand_photograph(seed, family, member, difficulty)).save(jpeg, "JPEG", quality=85)
        number, side = divmod(member, self.view_count)
        return f"s{seed}p{family:04d}/{number:02d}-{sides.NAMES[side]}.jpg", jpeg.getvalue()

    def tables(self, study: Study) -> Iterable[Section]:
        from distsub.hands.tables import chapter_3

        return chapter_3(study)
