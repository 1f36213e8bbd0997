"""What is stored for a photograph of a hand."""

import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from PIL import Image

from distsub.arrays import Array, Arrays
from distsub.errors import BadFileError
from distsub.hands.images import read_image
from distsub.hands.landmarks import Landmarks, find_landmarks
from distsub.hands.measures import measures
from distsub.hands.normalisation import normalise
from distsub.hands.representations import TEXTURE_STEPS
from distsub.hands.segmentation import outlines
from distsub.hands.synthetic import hand_photograph
from distsub.kinds.base import Field, InputFile, Kind
from distsub.labels.classes import ViewColumn
from distsub.settings import between, one_of


def _landmarks(image: Array) -> Landmarks:
    faults = []
    for outline in outlines(image):
        try:
            if isinstance(outline, BadFileError):
                raise outline
            return find_landmarks(outline)
        except BadFileError as error:
            faults.append(error)
    raise faults[0]


def _pixel(point: complex) -> tuple[int, int]:
    return round(point.real), round(point.imag)


@dataclass(frozen=True)
class Hands(Kind):
    fingers: bool = one_of(True, False)
    shrink: float = between(1.0, 1, 20)

    name = "hand"
    revision = 1
    extensions = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp"})
    picture_fields = ("silhouette", "texture")
    default_method = "hand"
    biometric = True
    view_column = ViewColumn("side", {"r": 0, "right": 0, "l": 1, "left": 1}, "left or right")
    file_seconds = 0.008
    fields: ClassVar[Mapping[str, Field]] = {
        "silhouette": Field(("y", "x"), "the normalised hand, from 0 to 255, fading out at the wrist"),
        "texture": Field(("y", "x"), "its grey texture, corrected for light, in 30ths of a standard deviation"),
        "palm": Field(("palm_y", "palm_x"), "the palmprint, likewise"),
        "contour": Field(("point", "axis"), "435 corresponding points"),
        "measures": Field(("measure",), "28 lengths, widths and areas"),
        "side": Field((), "1 for a left palm, 0 for a right one"),
        "thumbnail": Field(("small_y", "small_x"), "the photograph as it was, in grey: a baseline"),
    }

    @property
    def batch_size(self) -> int:
        return 128

    def describe(self, file: InputFile, template: Arrays) -> Arrays:
        image = read_image(file.name, file.data, self.shrink)
        hand = normalise(image, _landmarks(image), self.fingers)
        return {
            "silhouette": np.rint(255 * hand.silhouette).astype(np.uint8),
            "texture": np.rint(TEXTURE_STEPS * hand.texture).astype(np.int8),
            "palm": np.rint(TEXTURE_STEPS * hand.palm).astype(np.int8),
            "contour": hand.contour.astype(np.complex64).view(np.float32).reshape(-1, 2),
            "measures": measures(hand),
            "side": np.array(hand.marks.left, np.uint8),
            "thumbnail": cv2.cvtColor(cv2.resize(image, (32, 24), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY),
        }

    def picture(self, fields: Arrays, file: InputFile | None) -> Array:
        shade = (175 + 0.9 * fields["texture"]).clip(0, 255)
        return np.asarray(255 + (shade - 255) * (fields["silhouette"] / 255), np.uint8)

    def steps(self, file: InputFile, template: Arrays) -> Arrays:
        image = read_image(file.name, file.data, self.shrink)
        steps = {"photograph": image}
        if not isinstance(outline := next(outlines(image)), BadFileError):
            steps["segmented"] = cv2.fillPoly(
                np.zeros(image.shape[:2], np.uint8), [np.array(list(map(_pixel, outline)))], (255,)
            )
        with suppress(BadFileError):
            marks, marked, fields = _landmarks(image), image.copy(), self.describe(file, template)
            kinds = {
                (220, 38, 38): marks.outline[marks.tips],
                (37, 99, 235): marks.outline[marks.valleys],
                (16, 185, 129): marks.pivots,
            }
            for colour, points in kinds.items():
                for point in points if marks.left else -points.conj():
                    cv2.circle(marked, _pixel(point), 11, colour, -1)
            steps |= {
                "tips, valleys, pivots": marked,
                "silhouette": 255 - fields["silhouette"],
                "normalised": self.picture(fields, None),
            }
            steps["palmprint"] = (fields["palm"].astype(int) + 128).astype(np.uint8)
        return steps

    def synthesise(self, seed: int, family: int, member: int, difficulty: float) -> tuple[str, bytes]:
        Image.fromarray(hand_photograph(seed, family, member, difficulty)).save(out := io.BytesIO(), "JPEG", quality=85)
        return f"s{seed}p{family:04d}/{member // 2:02d}-{'left' if member % 2 else 'right'}.jpg", out.getvalue()


KIND = Hands()
