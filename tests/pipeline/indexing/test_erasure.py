import shutil

import numpy as np
import pytest

import distsub
from distsub.store.versions import Snapshot
from tests.helpers import features
from tests.store.harm import flip_chunk

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["face", "hand"])
def test_erasing_the_last_person_leaves_nothing_of_them(kind, tmp_path, cluster):
    source, store = tmp_path / "source", tmp_path / "index"
    distsub.synth(source, kind=kind, count=3, classes=3, difficulty=0.5)
    distsub.index(source, store, kind=kind, top_k=1, cluster=cluster)
    first, *others = sorted(source.glob("s*"))
    (store / "pending/1-fields-0.0.0.json").write_text(f'[["{first.name}"]]')
    kept = shutil.move(first, tmp_path)
    assert distsub.index(source, store, refit=True, cluster=cluster)["models"] == 2
    for person in others:
        shutil.rmtree(person)
    with pytest.raises(distsub.DistsubError, match="--confirm-removals"):
        distsub.index(source, store, refit=True, cluster=cluster)
    for _ in range(2):
        assert distsub.index(source, store, confirm_removals=True, cluster=cluster)["models"] == 0
    distsub.prune(store, grace_hours=0)
    files = [path for path in store.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json"}  # no chunk of any array
    assert not any(b"s0p000" in path.read_bytes() for path in files)

    assert distsub.info(store, verify=True)["methods"][kind]["fitted_on"] == 0
    assert distsub.open_index(store).sizes["model"] == 0
    shutil.move(kept, source)
    with pytest.raises(distsub.DistsubError, match="holds no models"):
        distsub.query(store, min(first.iterdir()))
    with pytest.raises(distsub.DistsubError, match="no basis to copy"):
        distsub.index(source, tmp_path / "other", basis=store)
    with pytest.raises(distsub.DistsubError, match="is for shapes"):
        distsub.info(store, changes=True)
    assert distsub.index(source, store, cluster=cluster)["fitted"] == [kind]
    assert distsub.info(store, verify=True)["models"] == 1


def test_a_damaged_average_face_is_made_or_copied_again(tmp_path, cluster):
    source = tmp_path / "source"
    distsub.synth(source, kind="face", count=3, classes=3)
    distsub.index(source, tmp_path / "own", kind="face", cluster=cluster)
    distsub.index(source, tmp_path / "borrowed", basis=tmp_path / "own", cluster=cluster)
    for store in (tmp_path / "own", tmp_path / "borrowed"):
        wanted = features(store, "face")
        flip_chunk(store, Snapshot.open(store).manifest.description.template)
        assert distsub.index(source, store, repair=True, cluster=cluster)["described"] == 0
        assert distsub.info(store, verify=True)["models"] == 3
        np.testing.assert_array_equal(features(store, "face"), wanted)
