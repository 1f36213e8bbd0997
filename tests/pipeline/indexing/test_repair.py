import json
import shutil

import numpy as np
import pytest
import trimesh

import distsub
from distsub.errors import DamagedIndexError
from distsub.runtime import sandbox
from distsub.store.versions import Snapshot
from tests.helpers import ROOT, Meddling, features, run
from tests.store.harm import as_released, flip, flip_chunk

pytestmark = pytest.mark.slow
METHOD = "pca:dimension=4"
PCA = "pca_dimension_4"


@pytest.fixture(scope="module")
def made(gallery, tmp_path_factory, cluster):
    """Two segments, of ten models and of two; a failed file; lists; and vectors for all models."""
    folder = tmp_path_factory.mktemp("sound")
    source = folder / "source"
    source.mkdir()
    (source / "bad.off").write_text("OFF\n")
    paths = sorted(gallery.rglob("*.ply"))[::8]
    for path in paths[:10]:
        shutil.copy(path, source)
    distsub.index(source, folder / "index", methods=[METHOD], cluster=cluster)
    for path in paths[10:]:
        shutil.copy(path, source)
    vectors = np.random.default_rng(0).normal(size=(12, 5))
    np.savez(folder / "own.npz", ids=[path.name for path in paths], vectors=vectors)
    distsub.index(source, folder / "index", vectors={"own": folder / "own.npz"}, top_k=3, cluster=cluster)
    return folder


@pytest.fixture
def store(made, tmp_path):
    return shutil.copytree(made / "index", tmp_path / "index")


def last(layer):
    return min(layer.segments, key=layer.segments.get)


#: By role: the group, its array, and what the repair must cost in files read, bases fitted and rows of lists.
HARMS = {
    "fields": (lambda stored: last(stored.fields), "*", (2, [], 0)),
    "places of fields": (lambda stored: stored.fields.places, "*", (12, [], 0)),
    "features": (lambda stored: last(stored.methods[METHOD].features), "*", (0, [], 0)),
    "places of features": (lambda stored: stored.methods[METHOD].features.places, "*", (0, [], 0)),
    "neighbours": (lambda stored: stored.methods[METHOD].neighbours, "*", (0, [], 12)),
    "basis": (lambda stored: stored.methods[METHOD].fitted.basis, "*", (0, [METHOD], 12)),
    "stamps": (lambda stored: stored.models[0].group, "stamp", (0, [], 0)),
    "failures": (lambda stored: stored.failures, "*", (1, [], 0)),
}


@pytest.mark.parametrize("role", HARMS)
def test_a_night_stops_at_damage_and_a_repair_rebuilds_no_more_than_that(made, store, cluster, role):
    group_of, array, cost = HARMS[role]
    group = group_of(Snapshot.open(store).manifest)
    flip_chunk(store, group, array)
    with pytest.raises(DamagedIndexError, match=f"{group}.* --repair"):
        distsub.index(made / "source", store, cluster=cluster)
    result = distsub.index(made / "source", store, repair=True, cluster=cluster)
    assert (result["version"], result["repaired"], len(result["failed"])) == (3, [group], 1)
    assert (result["described"], result["fitted"], result["neighbour_rows"]) == cost
    assert distsub.info(store, verify=True, changes=True)["changes"]["changed"] == []
    found, wanted = distsub.open_index(store), distsub.open_index(made / "index")
    for name in wanted:
        if role != "basis" or not name.startswith("pca"):  # it is now fitted on twelve models
            np.testing.assert_allclose(found[name], wanted[name], atol=1e-4)


def test_vectors_cannot_be_rebuilt_but_can_be_given_again_or_dropped(made, store, tmp_path, cluster):
    flip_chunk(store, last(Snapshot.open(store).manifest.inputs_of("own")))
    with pytest.raises(distsub.DistsubError, match=r"cannot be rebuilt from the source; .* --vectors own=FILE"):
        distsub.index(made / "source", store, repair=True, cluster=cluster)
    other = shutil.copytree(store, tmp_path / "other")
    distsub.index(made / "source", other, repair=True, drop_methods=["own"], cluster=cluster)
    assert list(distsub.info(other, verify=True)["methods"]) == [METHOD]
    distsub.index(made / "source", store, repair=True, vectors={"own": made / "own.npz"}, cluster=cluster)
    assert distsub.info(store, verify=True)["missing"] == {"own": []}
    np.testing.assert_array_equal(features(store, "own"), features(made / "index", "own"))


def test_vectors_outlast_the_loss_of_all_that_was_made_from_them(made, store, cluster):
    own = Snapshot.open(store).manifest.methods["own"]
    for group in (own.own.missing, own.fitted.basis, own.neighbours, *own.features.groups()):
        shutil.rmtree(store / "data" / group)
    distsub.index(made / "source", store, repair=True, cluster=cluster)
    assert distsub.info(store, verify=True)["missing"] == {"own": []}
    np.testing.assert_array_equal(features(store, "own"), features(made / "index", "own"))


def test_a_plug_in_describes_its_damaged_rows_again(made, tmp_path, monkeypatch):
    site = shutil.copytree(ROOT / "tests/shapes/plug_in", tmp_path / "site")
    (site / "toy-1.dist-info").mkdir()
    (site / "toy-1.dist-info/METADATA").write_text("Name: toy\nVersion: 1\n")
    (site / "toy-1.dist-info/entry_points.txt").write_text("[distsub.methods]\nradii = toy_descriptors:radii\n")
    monkeypatch.syspath_prepend(site)
    store = tmp_path / "index"
    with distsub.Cluster(workers=0) as cluster:
        sandbox.close_idle()  # its children have the path as it was
        distsub.index(made / "source", store, methods=["radii"], cluster=cluster)
        wanted = features(store, "radii")
        for group_of in (last, lambda layer: layer.places):
            flip_chunk(store, group_of(Snapshot.open(store).manifest.inputs_of("radii")))
            distsub.index(made / "source", store, repair=True, cluster=cluster)
            assert distsub.info(store, verify=True)["missing"] == {"radii": []}
            np.testing.assert_array_equal(features(store, "radii"), wanted)


def test_without_the_ids_all_is_described_again_but_a_loss_is_still_seen(made, store, tmp_path, cluster):
    flip_chunk(store, Snapshot.open(store).manifest.models[0].group, "id")
    options = {"repair": True, "drop_methods": ["own"], "cluster": cluster}
    with pytest.raises(distsub.DistsubError, match="11 of 12 models"):
        distsub.index(shutil.copy(max((made / "source").iterdir()), tmp_path).rpartition("/")[0], store, **options)
    assert distsub.index(made / "source", store, **options)["fitted"] == []
    assert distsub.info(store, verify=True)["models"] == 12
    np.testing.assert_allclose(features(store, PCA), features(made / "index", PCA), atol=1e-4)


@pytest.mark.parametrize("name", ["versions/00000002.json", "distsub-index.json"])
@pytest.mark.parametrize("harm", [flip, lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_the_latest_manifest_and_the_marker_come_back_whole(made, store, cluster, name, harm):
    harm(store / name)
    for use in (lambda: distsub.info(store, verify=True), lambda: distsub.index(made / "source", store)):
        with pytest.raises(DamagedIndexError, match=f"{name} .* --repair"):
            use()
    result = distsub.index(made / "source", store, repair=True, cluster=cluster)
    assert (result["version"], result["repaired"], result["described"]) == (3, [name], 0)
    assert distsub.info(store, verify=True)["methods"].keys() == {METHOD, "own"}


def test_without_a_spare_manifest_an_earlier_version_serves(made, store, cluster):
    as_released(store)
    flip(store / "versions/00000002.json")
    run("index", made / "source", store, "--repair")
    result = distsub.info(store, verify=True)
    assert (result["version"], result["models"], result["described"]) == (3, 12, 2)

    for path in [*store.glob("versions/*"), store / "spare-manifest.json"]:
        path.write_bytes(b"")
    with pytest.raises(distsub.DistsubError, match="repair with --kind"):
        distsub.index(made / "source", store, repair=True)
    distsub.index(made / "source", store, repair=True, kind="shape", methods=["direct"], cluster=cluster)
    assert distsub.info(store, verify=True)["version"] == 4


def test_a_borrowed_basis_is_copied_again(made, tmp_path, cluster):
    store = tmp_path / "index"
    distsub.index(made / "source", store, basis=made / "index", cluster=cluster)
    wanted = features(store, PCA)
    flip_chunk(store, Snapshot.open(store).manifest.methods[METHOD].fitted.basis)
    distsub.index(made / "source", store, repair=True, cluster=cluster)
    np.testing.assert_array_equal(features(store, PCA), wanted)


def stopped_before_its_commit(source, store):
    def stop(name):
        if name == "commit":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        distsub.index(source, store, cluster=distsub.Cluster(workers=0, watcher=Meddling(stop)))
    [receipt] = (store / "pending").iterdir()
    return receipt


def tear(receipt):
    receipt.write_bytes(receipt.read_bytes()[:20])


def change_a_digest(receipt):
    [entry] = json.loads(receipt.read_text())
    receipt.write_text(receipt.read_text().replace(entry[4], entry[4][::-1]))


def damage_its_segment(receipt):
    flip_chunk(receipt.parent.parent, receipt.name.partition(".")[0])


@pytest.mark.parametrize("harm", [tear, change_a_digest, damage_its_segment])
def test_a_bad_receipt_costs_only_its_batch(made, store, tmp_path, cluster, harm):
    source = shutil.copytree(made / "source", tmp_path / "source", ignore=shutil.ignore_patterns("bad.off"))
    trimesh.creation.box().export(source / "box.stl")
    harm(stopped_before_its_commit(source, store))
    assert distsub.index(source, store, cluster=cluster)["described"] == 1
    assert distsub.info(store, verify=True)["models"] == 13
    assert not any((store / "pending").iterdir())


def test_prune_clears_torn_receipts_and_what_a_first_run_left(made, tmp_path):
    tear(stopped_before_its_commit(made / "source", tmp_path))
    assert distsub.prune(tmp_path)["groups"] == 0
    assert not any((tmp_path / "pending").iterdir())
    distsub.prune(tmp_path, grace_hours=0)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["distsub-index.json"]
