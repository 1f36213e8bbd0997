"""Hands as people hold them. They are drawn here from a few strokes, so that their tips and webs are known."""

from functools import cache, partial

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distsub
from distsub.errors import BadFileError
from distsub.hands import synthetic
from distsub.hands.finding import find_hand
from distsub.hands.kind import Hands
from distsub.hands.landmarks import Found
from distsub.hands.points import mirrored
from distsub.kinds.base import InputFile
from tests.hands.test_photographs import saved
from tests.helpers import run

#: A left hand with its fingers up, in pixels and degrees, from the thumb to the little finger.
KNUCKLES = np.array([255 + 340j, 272 + 250j, 304 + 244j, 336 + 248j, 368 + 262j])
LENGTHS = np.array([95, 125, 140, 130, 95])
OPEN = (-55, -16, -2, 12, 30)
CLOSED = (-12, 0, 0, 0, 0)
HALF_WIDTH = 16
PALM = np.array([(256, 240), (320, 228), (384, 250), (384, 350), (362, 400), (278, 400), (240, 350), (256, 300)])
WEBS = np.array([288 + 234j, 320 + 230j, 352 + 240j])
WHITE = (250, 250, 250)
FAIR = (225, 165, 140)
DARK = (85, 52, 36)

open_or_closed = pytest.mark.parametrize("angles", [OPEN, CLOSED], ids=["open", "closed"])


def axes(angles):
    return -1j * np.exp(1j * np.radians(angles))


def pixel(point):
    return round(point.real), round(point.imag)


@cache
def drawn(angles, skin=FAIR, ground=WHITE, seams=True, fingers=range(5), shadow=0, arm=None, height=480):
    """`arm` is its colour and its half-width at the frame."""
    shape = np.zeros((height, 640), np.uint8)
    light = np.ones(shape.shape, np.float32)
    for finger in fingers:
        axis = axes(angles)[finger]
        root, web, tip = KNUCKLES[finger] + axis * np.array([0, 16, LENGTHS[finger]])
        cv2.line(shape, pixel(root), pixel(tip), 1, 2 * HALF_WIDTH)
        for edge in HALF_WIDTH * axis * np.array([-1j, 1j] * seams):
            cv2.line(light, pixel(web + edge), pixel(tip + edge), 0.6, 2)
    cv2.fillPoly(shape, [PALM], 1)
    shade = cv2.blur(np.roll(shape, (6, 18), (0, 1)).astype(np.float32), (15, 15))
    image = np.where(shape[..., None], light[..., None] * skin, (1 - shadow * shade[..., None]) * ground)
    colour, half_width = arm or (skin, 45)
    forearm = np.array([(278, 400), (362, 400), (320 + half_width, height), (320 - half_width, height)])
    return cv2.GaussianBlur(cv2.fillPoly(image.astype(np.uint8), [forearm], colour), (0, 0), 0.7)


SCENES = {
    "plain": drawn,
    "shadow": partial(drawn, shadow=0.6),
    "bright skin": partial(drawn, skin=(255, 228, 208), shadow=0.4),
    "dark skin": partial(drawn, skin=DARK, shadow=0.7),
    "dark skin on black": partial(drawn, skin=DARK, ground=(25, 25, 25)),
    "on green": partial(drawn, ground=(50, 140, 70)),
    "on red": partial(drawn, ground=(150, 20, 30)),
    "grey": partial(drawn, skin=(170, 170, 170), ground=(30, 30, 30)),
    "ring": lambda angles: cv2.line(drawn(angles).copy(), (328, 205), (352, 207), (200, 200, 205), 10),
    "long forearm": partial(drawn, arm=(FAIR, 85), height=900),
    "red sleeve": partial(drawn, arm=((200, 40, 50), 130), height=700),
    "black sleeve": partial(drawn, arm=((20, 20, 25), 130), height=700),
}


@open_or_closed
@pytest.mark.parametrize("scene", SCENES)
def test_all_fingers_are_found_down_to_their_webs(scene, angles):
    marks = find_hand(SCENES[scene](angles))
    assert (marks.found, marks.left) == (Found.ALL, True)
    tips = KNUCKLES + (LENGTHS + HALF_WIDTH) * axes(angles)
    assert np.abs(marks.outline[marks.tips] - tips).max() < HALF_WIDTH
    assert np.abs(marks.webs - WEBS).max() < HALF_WIDTH


@open_or_closed
@pytest.mark.parametrize("top", [88, 125])
def test_finger_tips_may_reach_the_frame_or_leave_it(top, angles):
    whole = find_hand(drawn(angles))
    marks = find_hand(drawn(angles)[top:])
    assert marks.found == Found.ALL
    assert np.abs(marks.webs + 1j * top - whole.webs).max() < 4


@pytest.mark.parametrize("step", [1, -1], ids=["left", "right"])
@pytest.mark.parametrize(
    ("options", "found"),
    [
        ({"angles": OPEN, "fingers": (1, 2, 3, 4)}, Found.NO_THUMB),
        ({"angles": (-50, 1, 0, -1, -1), "seams": False}, Found.NO_FINGERS),
        ({"angles": OPEN, "fingers": (0, 1, 2, 4)}, Found.NO_FINGERS),
    ],
    ids=["no thumb", "no seams", "no ring finger"],
)
def test_a_hand_that_is_seen_in_part_keeps_its_side_and_its_place(options, found, step):
    marks, whole = (find_hand(image[:, ::step].copy()) for image in (drawn(**options), drawn(OPEN)))
    assert (marks.found, marks.left) == (found, step == 1)
    assert abs(marks.webs.mean() - whole.webs.mean()) < 2 * HALF_WIDTH


@given(st.integers(0, 2**32 - 1))
def test_any_blotch_on_a_hand_gives_sound_fields_or_a_refusal(seed):
    rng = np.random.default_rng(seed)
    image = drawn((OPEN, CLOSED)[seed % 2]).copy()
    for _ in range(3):
        ends = rng.integers((180, 80), (460, 420), (2, 2)).tolist()
        cv2.line(image, *ends, (FAIR, WHITE)[rng.integers(2)], int(rng.integers(3, 50)))
    try:
        fields = Hands().describe(InputFile("a.bmp", saved(image, "BMP")), {})
    except BadFileError as error:
        assert "hand" in str(error)
    else:
        assert all(np.isfinite(values).all() for values in fields.values())
        assert fields["contour"].shape == (435, 2)


def in_a_mitten(photograph):
    """With skin painted over the gaps and seams of the four fingers of a right hand."""
    marks = find_hand(photograph)
    fingers = mirrored(marks.outline[marks.roots[1, 0] : marks.roots[4, 1]])
    column, row = pixel(mirrored(marks.webs.mean() - 50 * marks.axes[2]))
    skin = np.median(photograph[row - 9 : row + 9, column - 9 : column + 9], axis=(0, 1))
    return cv2.fillConvexPoly(photograph.copy(), cv2.convexHull(np.array(list(map(pixel, fingers)))), skin.tolist())


@pytest.mark.slow
def test_a_hand_without_fingers_is_recognised_from_its_palm_and_the_user_is_told(tmp_path, monkeypatch):
    monkeypatch.setattr(synthetic, "_HELD_TOGETHER", np.inf)
    source, index = tmp_path / "source", tmp_path / "index"
    for person, sample in np.ndindex(6, 2):
        photograph = synthetic.hand_photograph(0, person, 2 * sample, 0.3)
        if person < 2:
            photograph = in_a_mitten(photograph)
        (source / f"p{person}").mkdir(parents=True, exist_ok=True)
        (source / f"p{person}/{sample}.bmp").write_bytes(saved(photograph, "BMP"))
    made = distsub.index(source, index, kind="hand", methods=list(Hands().methods))
    assert (made["failed"], [note["id"][:2] for note in made["notes"]]) == ([], ["p0", "p0", "p1", "p1"])
    scores = distsub.evaluate(index, enrol=1, folds=1, report=tmp_path / "report.html")
    assert all(np.isfinite(row["eer"]) for row in scores["results"])
    assert "from the palm and the outline" in (tmp_path / "report.html").read_text()

    by_file, by_id, whole = distsub.query(index, source / "p0/0.bmp", ids=["p1/0.bmp", "p2/0.bmp"])
    assert by_file["note"] == by_id["note"] == made["notes"][0]["reason"]
    assert "note" not in whole
    assert [by_file["matches"][1]["id"], by_id["matches"][0]["id"]] == ["p0/1.bmp", "p1/1.bmp"]
    assert "from the palm and the outline" in run("verify", index, "p0", source / "p0/0.bmp").stdout
