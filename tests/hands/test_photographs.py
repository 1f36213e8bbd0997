import io

import cv2
import numpy as np
import pytest
from PIL import Image

from distsub.arrays import stacked
from distsub.errors import BadFileError
from distsub.hands import representations
from distsub.hands.finding import find_hand
from distsub.hands.images import read_image
from distsub.hands.kind import Hands
from distsub.hands.synthetic import hand_photograph
from distsub.kinds.base import InputFile

PHOTOGRAPH = hand_photograph(0, 3, 0, 1.0)
MARKS = find_hand(PHOTOGRAPH)
BACKGROUND = np.median(PHOTOGRAPH, axis=(0, 1)).tolist()


def saved(image, format="PNG", **options):
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(out := io.BytesIO(), format, **options)
    return out.getvalue()


def described(data, **settings):
    return Hands(**settings).describe(InputFile("a.png", data), {})


def contour_gap(first, second):
    return np.linalg.norm(first["contour"] - second["contour"], axis=1)[60:380].mean()


def pixel(point):
    point = point if MARKS.left else -point.conjugate()
    return round(point.real), round(point.imag)


def painted(start, end, colour, thickness):
    return cv2.line(PHOTOGRAPH.copy(), pixel(start), pixel(end), colour, thickness)


def across_middle_finger(colour, reach):
    middle, across = MARKS.bases[2] + 0.3 * MARKS.lengths[2] * MARKS.axes[2], reach * 1j * MARKS.axes[2]
    return painted(middle - across, middle + across, colour, 5)


GREY = np.asarray(Image.fromarray(PHOTOGRAPH).convert("L"))
PEG = (MARKS.outline[MARKS.tips[1] + 35] + MARKS.outline[MARKS.tips[2] - 40]) / 2
VARIANTS = {
    "jpeg": saved(PHOTOGRAPH, "JPEG"),
    "tiff": saved(PHOTOGRAPH, "TIFF"),
    "bmp": saved(PHOTOGRAPH, "BMP"),
    "grey": saved(GREY),
    "16 bits": saved(GREY.astype(np.uint16) * 257),
    "negative": saved(255 - GREY),
    "large": saved(Image.fromarray(PHOTOGRAPH).resize((3200, 2400)), "JPEG"),
    "small": saved(Image.fromarray(PHOTOGRAPH).resize((213, 160))),
    "turned": saved(
        Image.fromarray(PHOTOGRAPH).rotate(130, Image.Resampling.BILINEAR, True, fillcolor=tuple(map(int, BACKGROUND)))
    ),
    "bright ring": saved(across_middle_finger((220, 180, 110), 15)),
    "ring that cuts": saved(across_middle_finger(BACKGROUND, 18)),
    "peg": saved(painted(PEG, PEG + 1, (30, 90, 200), 30)),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_one_hand_however_it_is_photographed(name):
    found, wanted = described(VARIANTS[name]), described(saved(PHOTOGRAPH))
    assert found["side"] == 0
    assert contour_gap(found, wanted) < 1.5
    assert found["measures"][:5] == pytest.approx(wanted["measures"][:5], rel=0.05)


def test_exif_rotation_is_honoured():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(read_image("a.png", saved(np.rot90(PHOTOGRAPH), exif=exif)), PHOTOGRAPH)


def test_a_mirrored_hand_is_the_other_side_of_the_same_shape():
    right, left = described(saved(PHOTOGRAPH)), described(saved(PHOTOGRAPH[:, ::-1]))
    assert (right["side"], left["side"]) == (0, 1)
    assert contour_gap(left, right) < 0.7
    assert (right["contour"].shape, right["measures"].shape, right["silhouette"].shape) == ((435, 2), (28,), (200, 200))


@pytest.mark.slow
def test_turning_the_fingers_undoes_their_movement():
    files = [saved(hand_photograph(0, 3, sample, 1.0)) for sample in range(0, 12, 2)]
    spreads = [
        np.std([described(each, fingers=fingers)["silhouette"] for each in files], axis=0).sum()
        for fingers in (True, False)
    ]
    assert spreads[0] < 0.6 * spreads[1]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (saved(np.full((100, 100), 30, np.uint8)), "no hand"),
        (saved(np.full((3, 300), 30, np.uint8)), "too narrow"),
        (saved(cv2.circle(np.zeros((300, 300), np.uint8), (150, 150), 90, 255, -1)), "no open hand"),
        (saved(cv2.line(np.zeros((300, 300), np.uint8), (80, 150), (220, 150), 255, 90)), "no open hand"),
        (saved(cv2.rectangle(np.zeros((300, 300), np.uint8), (40, 100), (260, 200), 255, -1)), "no open hand"),
        (VARIANTS["jpeg"][:5000], "cut short"),
        (b"GIF89a", "not a JPEG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_failures_give_their_cause(data, cause):
    with pytest.raises(BadFileError, match=cause):
        described(data)


def test_warping_to_a_shifted_contour_shifts_the_texture():
    stored = stacked([described(saved(PHOTOGRAPH))])
    still, shifted = (
        representations.warped_textures(stored, stored["contour"][0] + [shift, 0])[0] for shift in (0, 10)
    )
    np.testing.assert_allclose(shifted[:, 5:], still[:, :-5], atol=0.05)
    assert np.corrcoef(still.ravel(), stored["texture"][0, ::2, ::2].ravel())[0, 1] > 0.8
