"""The stated rates of `query` and `verify`, over many galleries."""

import shutil
import tarfile
from pathlib import Path

import pytest

import distsub
from tests.kinds.strangers import Crowd

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["face", "hand"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    distsub.synth(folder / "source", kind=request.param, count=3 * 70, classes=70, seed=3)
    distsub.index(folder / "source", folder / "index", kind=request.param)
    return folder


@pytest.mark.parametrize(
    ("size", "each", "galleries", "borrowed", "most_rejected"),
    [(5, 2, 12, False, 60), (10, 2, 8, False, 25), (40, 2, 4, False, 10), (10, 1, 8, False, 35), (10, 2, 6, True, 50)],
)
def test_strangers_stay_out(folder, size, each, galleries, borrowed, most_rejected):
    errors = Crowd(folder / "index").errors(size, each, galleries, borrowed)
    assert errors.named <= 1
    assert errors.accepted <= 0.1
    assert errors.rejected <= most_rejected


def test_someone_enrolled_after_the_fit_has_the_threshold_of_a_borrowed_basis(folder, tmp_path):
    *founders, newcomer = sorted((folder / "source").glob("s*"))[:9]
    for person in founders:
        shutil.copytree(person, tmp_path / "source" / person.name)
    distsub.index(tmp_path / "source", tmp_path / "index", kind=distsub.info(folder / "index")["kind"])
    for source in ("source", "other"):
        shutil.copytree(newcomer, tmp_path / source / newcomer.name)
    assert distsub.index(tmp_path / "source", tmp_path / "index")["fitted"] == []
    distsub.index(tmp_path / "other", tmp_path / "borrower", basis=tmp_path / "index")

    claims = [("index", founders[0]), ("index", newcomer), ("borrower", newcomer)]
    seen, unseen, borrowed = (distsub.verify(tmp_path / at, who.name, min(who.iterdir())) for at, who in claims)
    assert seen["threshold"] != unseen["threshold"] == borrowed["threshold"]
    assert seen["accepted"]
    assert unseen["accepted"]


@pytest.mark.parametrize("kind", ["face", "hand"])
def test_the_thresholds_of_an_earlier_release_name_nobody(kind, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "store/released/0.1.0.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    index = distsub.Index(tmp_path / kind / "index")
    [answer] = index.query(ids=index.ids[0])
    assert answer["person"] is None
    assert "run distsub index" in answer["undecided"]
    with pytest.raises(distsub.DistsubError, match="run distsub index"):
        distsub.verify(index, index.ids[0].partition("/")[0], tmp_path / kind / "source" / index.ids[0])
