"""With a real package, installed by pip."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import distributed
import numpy as np
import pytest
import trimesh
from scipy.spatial.distance import cdist

import distsub
from distsub.geometry.poses import MATRICES
from tests.helpers import features, moved, run, run_json

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plug-in")
    package = shutil.copytree(Path(__file__).with_name("plug_in"), folder / "package")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder / "site", package], check=True
    )
    return folder / "site"


@pytest.fixture
def site(installed, tmp_path, monkeypatch):
    """A copy that this process and its children see, until the test removes it."""
    copy = shutil.copytree(installed, tmp_path / "site")
    monkeypatch.syspath_prepend(copy)
    yield copy
    sys.modules.pop("toy_descriptors", None)


def uninstall(site):
    shutil.rmtree(site)
    sys.modules.pop("toy_descriptors", None)
    importlib.invalidate_caches()


def test_a_function_is_a_method_in_nights_queries_scores_and_fusion(site, repository, tmp_path):
    import toy_descriptors

    store = tmp_path / "index"
    distsub.index(repository, store)
    result = distsub.index(repository, store, methods=["radii"], top_k=3)
    assert (result["described"], result["missing"]) == (0, {"radii": []})
    trimesh.creation.torus(1, 0.3).export(repository / "ring.stl")
    night = distsub.index(repository, store)
    assert (night["added"], night["fitted"]) == (1, [])

    opened = distsub.Index(store)
    vectors = np.array([toy_descriptors.radii(opened.mesh(name, normalised=True)) for name in opened.ids])
    np.testing.assert_allclose(features(store, "radii"), vectors, rtol=1e-6)
    wanted = cdist(vectors, vectors, "cosine") + np.diag(np.full(97, np.inf))
    np.testing.assert_allclose(distsub.open_index(store)["radii_distances"], np.sort(wanted)[:, :3], atol=1e-6)
    [answer] = opened.query(moved(trimesh.load(repository / "ring.stl"), scale=3), method="radii")
    nearest = answer["matches"][0]
    assert (nearest["id"], nearest["distance"]) == ("ring.stl", pytest.approx(0, abs=1e-6))
    results = distsub.evaluate(store, fuse="sum")["results"]
    assert [each["method"] for each in results] == ["equivariant", "radii", "equivariant+radii"]
    assert distsub.prune(store, grace_hours=0)["versions"] == [1, 2]
    assert distsub.info(store, verify=True)["methods"].keys() == {"equivariant", "radii"}


def test_a_field_is_matched_over_all_poses(site, gallery, tmp_path):
    import toy_descriptors

    # With every direction kept and none whitened, the subspace only takes off the mean.
    distsub.index(gallery, tmp_path / "index", methods=["cells"], settings={"dimension": 216, "whitening": 0})
    opened = distsub.Index(tmp_path / "index")
    mean_free = np.array([toy_descriptors.area_by_cell(opened.mesh(name, normalised=True)) for name in opened.ids])
    posed = np.array([distsub.pose_volume(mean_free, matrix).reshape(96, -1) for matrix in MATRICES])
    stored = features(tmp_path / "index", "cells")
    found = distsub.feature_distances(opened, stored[:8], stored)
    mean = posed.mean((0, 1))
    wanted = np.min([cdist(posed[0, :8] - mean, pose - mean, "cosine") for pose in posed], axis=0)
    assert np.corrcoef(found.ravel(), wanted.ravel())[0, 1] > 0.95  # procedural shapes move the fitted mean a little

    [answer] = opened.query(moved(opened.mesh(opened.ids[5]), seed=3, mirror=True))
    nearest = answer["matches"][0]
    assert (nearest["id"], nearest["distance"]) == (opened.ids[5], pytest.approx(0, abs=1e-5))


def test_workers_load_their_own_copy(site, gallery, tmp_path):
    distsub.index(gallery, tmp_path / "here", methods=["cells"])
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster:
        distsub.index(gallery, tmp_path / "there", methods=["cells"], cluster=cluster)
        np.testing.assert_allclose(
            features(tmp_path / "there", "cells"), features(tmp_path / "here", "cells"), atol=1e-3
        )
        with distributed.Client(cluster, set_as_default=False) as client:
            client.run(lambda path: sys.path.remove(path), str(site))
        with pytest.raises(distsub.DistsubError, match="plug-in that is not installed"):
            distsub.index(gallery, tmp_path / "lacking", methods=["radii"], cluster=cluster)


def test_an_index_opens_without_its_plug_in(site, repository, tmp_path):
    store = tmp_path / "index"
    distsub.index(repository, store, methods=["equivariant", "radii", "cells"])
    scores, first = distsub.evaluate(store), min(repository.rglob("*.ply"))
    uninstall(site)
    assert distsub.evaluate(store) == scores
    assert distsub.open_index(store)["cells_features"].shape[0] == 96
    assert len(distsub.query(store, ids=first.name, method="cells")[0]["matches"]) == 10
    assert distsub.query(store, first)[0]["matches"][0]["distance"] == 0
    for attempt in (lambda: distsub.query(store, first, method="radii"), lambda: distsub.index(repository, store)):
        with pytest.raises(distsub.DistsubError, match="radii comes from a plug-in that is not installed"):
            attempt()
    assert "toy_descriptors" not in sys.modules
    distsub.index(repository, store, drop_methods=["radii", "cells"])
    assert list(distsub.info(store)["methods"]) == ["equivariant"]


def test_a_new_version_describes_again_unless_its_revision_is_the_same(site, gallery, tmp_path):
    distsub.index(gallery, tmp_path / "index", methods=["radii", "cells"])
    [metadata] = site.glob("*.dist-info/METADATA")
    metadata.write_text(metadata.read_text().replace("Version: 1.0", "Version: 1.1"))
    with pytest.raises(distsub.DistsubError, match="describes files differently"):
        distsub.query(tmp_path / "index", min(gallery.rglob("*.ply")), method="radii")
    assert distsub.index(gallery, tmp_path / "index")["fitted"] == ["radii"]


def test_a_mesh_that_the_plug_in_fails_on_stays_in_the_other_methods(site, repository, tmp_path):
    trimesh.creation.box().export(repository / "chair-000/box.stl")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = run("index", repository, tmp_path / "index", "--method", "direct", "--method", "fussy", env=environment)
    assert done.stderr == "not in fussy: chair-000/box.stl: failed in the plug-in fussy: ValueError: no boxes\n"
    for method, count in (("direct", 96), ("fussy", 95)):
        [answer] = run_json("query", tmp_path / "index", "--id", "chair-000-000000", "--method", method, "-k", 200)
        assert len(answer["matches"]) == count


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        ("ragged", "must give all files one shape of array"),
        ("backwards", "posing by A and then B"),
        ("broken", "cannot load the plug-in broken .* AttributeError"),
        ("os.system", "unknown method 'os.system' .* radii"),
    ],
)
def test_a_faulty_plug_in_is_named(site, gallery, tmp_path, method, cause):
    with pytest.raises(distsub.DistsubError, match=cause):
        distsub.index(gallery, tmp_path / "index", methods=[method])


def test_a_plug_in_cannot_take_a_built_in_name(site, gallery, tmp_path):
    assert "missing" not in distsub.index(gallery, tmp_path / "index", methods=["pca:dimension=4,poses=none"])
