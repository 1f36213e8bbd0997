"""The required figures, on real photographs and scans and on the simulated sets."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import distsub
from tests.helpers import SHARED
from tests.kinds.strangers import Crowd

pytestmark = pytest.mark.slow


def rates(index, enrol, **options):
    return distsub.evaluate(index, enrol=enrol, **options)["results"][0]


def turned(image, rng):
    return image.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR, True, translate=tuple(rng.uniform(-20, 20, 2)))


def in_grey(image, _):
    return image.convert("L")


def at_a_third(image, _):
    return image.reduce(3)


def altered_copy(source, out, alter):
    rng = np.random.default_rng(1)
    for path in sorted(source.glob("*/*.jpg")):
        (out / path.parent.name).mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            alter(image, rng).save(out / path.relative_to(source), quality=90)
    return out


def test_real_hands(data, tmp_path):
    assert len(distsub.index(data / "hands", tmp_path, kind="hand")["failed"]) <= 1
    assert not distsub.open_index(tmp_path)["side"].any()
    found = rates(tmp_path, 2)
    assert found["rank1"] >= 99.4
    assert found["eer"] <= 0.5


@pytest.mark.parametrize(("alter", "least"), [(turned, 99.4), (in_grey, 99), (at_a_third, 96)])
def test_real_hands_altered(data, tmp_path, alter, least):
    made = distsub.index(altered_copy(data / "hands", tmp_path / "source", alter), tmp_path / "index", kind="hand")
    assert made["models"] >= 0.99 * 192
    assert rates(tmp_path / "index", 2)["rank1"] >= least


@pytest.mark.parametrize("alter", [None, turned], ids=["as taken", "turned"])
def test_hands_held_freely(data, tmp_path, alter):
    source = altered_copy(data / "free-hands", tmp_path / "source", alter) if alter else data / "free-hands"
    assert distsub.index(source, tmp_path / "index", kind="hand")["models"] >= 0.95 * 185
    assert rates(tmp_path / "index", 1)["rank1"] >= 90
    fields = distsub.open_index(tmp_path / "index")
    is_left = np.array(["left" in name for name in fields["model"].values])
    assert (fields["side"].values == is_left).mean() >= 0.98


def test_kinect_faces(data, tmp_path):
    assert distsub.index(data / "faces", tmp_path, kind="face")["models"] >= 0.9 * 133
    assert rates(tmp_path, 2)["rank1"] >= 80


def simulated(folder, *options):
    subprocess.run([sys.executable, "-B", SHARED / "data/scan_faces.py", folder, *map(str, options)], check=True)
    return folder


def test_simulated_set_a_with_and_without_landmarks(data, tmp_path):
    source = simulated(tmp_path / "A")
    distsub.index(source, tmp_path / "index", kind="face")
    found = [rates(tmp_path / "index", enrol) for enrol in (2, 3, 4)]
    assert np.greater_equal([each["rank1"] for each in found], [99.5, 99.8, 99.8]).all()
    assert found[1]["eer"] <= 0.5
    assert distsub.index(source, tmp_path / "index", landmarks=source / "landmarks.csv")["described"] == 636
    assert rates(tmp_path / "index", 2)["rank1"] >= 99.5


def test_simulated_set_c_with_the_basis_of_b(data, tmp_path):
    distsub.index(
        simulated(tmp_path / "B", "--seed", 1, "--expressions", "--people", 150, "--scans", 4),
        tmp_path / "b",
        kind="face",
    )
    distsub.index(
        simulated(tmp_path / "C", "--seed", 2, "--expressions", "--people", 410, "--scans", 3),
        tmp_path / "c",
        basis=tmp_path / "b",
    )
    assert rates(tmp_path / "c", 1)["rank1"] >= 96
    errors = Crowd(tmp_path / "c").errors(200, each=2, galleries=1)
    assert errors.named <= 1
    assert errors.accepted <= 0.1
    assert errors.rejected <= 20
