import json
import os
import shutil
from pathlib import Path

import dask.array
import numpy as np
import pytest
import trimesh

import distsub
from distsub.pipeline.indexing.layers import MOST_SMALL_SEGMENTS
from distsub.shapes.kind import Shapes
from distsub.store.versions import Snapshot
from tests.helpers import features, snapshot_of

pytestmark = pytest.mark.slow


@pytest.fixture
def store(repository, index, tmp_path):
    """An index of the repository, with neighbour lists."""
    distsub.index(repository, tmp_path / "index", basis=index, methods=["equivariant"], top_k=5)
    return tmp_path / "index"


def counts(result):
    return tuple(result[key] for key in ("models", "added", "changed", "removed", "described"))


def files(folder):
    return sorted(folder.rglob("*.ply"))


def test_only_new_contents_are_described_and_the_result_is_a_fresh_build(repository, store, tmp_path):
    assert counts(distsub.index(repository, store)) == (96, 0, 0, 0, 0)
    touched, renamed, copied, removed, changed = files(repository)[::20]
    os.utime(touched)
    renamed.rename(repository / "renamed.ply")
    shutil.copy(copied, repository / "copy.ply")
    removed.unlink()
    trimesh.creation.torus(1, 0.2).export(changed)
    trimesh.creation.cone(1, 3).export(repository / "cone.STL")
    result = distsub.index(repository, store)
    assert counts(result) == (97, 3, 1, 2, 2)
    assert result["fitted"] == []
    assert 4 <= result["neighbour_rows"] < 30

    distsub.index(repository, tmp_path / "fresh", basis=store)
    np.testing.assert_allclose(features(store), features(tmp_path / "fresh"), atol=1e-6)
    opened, stored = distsub.Index(store), distsub.open_index(store)
    full = opened.query(ids=opened.ids, k=5)
    assert [[opened.ids[at] for at in row] for row in stored["equivariant_neighbours"].values] == [
        [match["id"] for match in each["matches"]] for each in full
    ]
    assert stored["equivariant_distances"].values.tolist() == [
        [match["distance"] for match in each["matches"]] for each in full
    ]


def test_a_replacement_with_the_same_size_and_time_is_seen(repository, store):
    victim = files(repository)[0]
    before, data = victim.stat(), bytearray(victim.read_bytes())
    data[400] ^= 1
    victim.write_bytes(data)
    os.utime(victim, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counts(distsub.index(repository, store)) == (96, 0, 1, 0, 1)


def test_side_files_count_and_stay_within_the_source(repository, store, tmp_path):
    def export(mesh, only=None):
        for name, data in mesh.export(file_type="gltf", merge_buffers=True).items():
            if only is None or name.endswith(only):
                (repository / name).write_bytes(data)

    export(trimesh.creation.box([1, 2, 3]), only=".gltf")
    assert "side file" in distsub.index(repository, store)["failed"][0]["reason"]
    export(trimesh.creation.box([1, 2, 3]), only=".bin")
    assert counts(distsub.index(repository, store)) == (97, 1, 0, 0, 1)
    assert counts(distsub.index(repository, store)) == (97, 0, 0, 0, 0)
    export(trimesh.creation.box([1, 2, 9]), only=".bin")
    assert counts(distsub.index(repository, store)) == (97, 0, 1, 0, 1)

    document = json.loads((repository / "model.gltf").read_text())
    outside = shutil.copy(repository / document["buffers"][0]["uri"], tmp_path / "outside.bin")
    (repository / "link.bin").symlink_to(outside)
    for number, uri in enumerate(
        ["../outside.bin", "%2E%2E/outside.bin", str(outside), f"file://{outside}", "link.bin"]
    ):
        document["buffers"][0]["uri"] = uri
        (repository / f"escape{number}.gltf").write_text(json.dumps(document))
    reasons = [each["reason"] for each in distsub.index(repository, store)["failed"]]
    assert len(reasons) == 5
    assert all("outside the source" in reason for reason in reasons)


def test_failures_are_remembered_and_a_known_model_goes_stale(repository, store):
    half, whole = files(repository)[0], files(repository)[0].read_bytes()
    before = features(store)
    half.write_bytes(whole[:1000])
    (repository / "bad.off").write_text("OFF\n3 1 0\n")
    (repository / "dangling.off").symlink_to(repository / "nowhere")
    os.mkfifo(repository / "pipe.stl")
    result = distsub.index(repository, store)
    assert [(each["id"].rpartition("/")[2], each["stale"]) for each in result["failed"]] == [
        (half.name, True),
        ("bad.off", False),
        ("dangling.off", False),
        ("pipe.stl", False),
    ]
    assert np.array_equal(features(store), before)
    assert distsub.open_index(store)["stale"].sum() == 1
    assert distsub.index(repository, store)["failed"] == result["failed"]
    assert distsub.index(repository, store)["described"] == 1  # only the link, whose fault lies outside it
    assert distsub.index(repository, store, retry_failed=True)["described"] == 4
    half.write_bytes(whole)
    assert len(distsub.index(repository, store)["failed"]) == 3


def test_a_large_loss_needs_confirming_but_a_move_does_not(repository, store, tmp_path):
    (repository / "moved").mkdir()
    for folder in sorted(repository.glob("*-000"))[:4]:
        folder.rename(repository / "moved" / folder.name)
    assert counts(distsub.index(repository, store)) == (96, 48, 0, 48, 0)
    shutil.rmtree(repository / "moved")
    before = snapshot_of(store)
    with pytest.raises(distsub.DistsubError, match="48 of 96 models"):
        distsub.index(repository, store)
    assert snapshot_of(store) == before
    assert distsub.index(repository, store, max_loss=0.6)["models"] == 48
    shutil.rmtree(repository)
    with pytest.raises(distsub.PassingError, match="does not exist"):
        distsub.index(repository, store, confirm_removals=True)
    repository.mkdir()
    with pytest.raises(distsub.DistsubError, match="--confirm-removals"):
        distsub.index(repository, store)
    assert distsub.index(repository, store, confirm_removals=True)["models"] == 0
    assert distsub.open_index(store).sizes["model"] == 0


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text("junk")], ids=["gone", "stale"])
def test_losing_half_of_a_small_gallery_needs_confirming(gallery, tmp_path, lose):
    source, store = tmp_path / "source", tmp_path / "index"
    source.mkdir()
    paths = [Path(shutil.copy(path, source)) for path in files(gallery)[:7]]
    with distsub.Cluster(workers=0) as cluster:
        distsub.index(source, store, methods=["direct"], cluster=cluster)
        lose(paths[0])
        distsub.index(source, store, cluster=cluster)
        for path in paths[1:5]:
            lose(path)
        with pytest.raises(distsub.DistsubError, match=r"4 of [67] models .* --confirm-removals"):
            distsub.index(source, store, cluster=cluster)
        assert distsub.index(source, store, confirm_removals=True, cluster=cluster)["version"] == 3
        assert distsub.index(source, store, cluster=cluster)["version"] == 4  # they are no longer newly stale


def test_what_a_scan_passes_over(repository, index):
    first = files(repository)[0]
    for name in (
        ".hidden.ply",
        "._a.ply",
        "__MACOSX/a.ply",
        ".git/a.ply",
        "drafts/deep/a.ply",
        "a.TXT",
        "b.txt",
        "UPPER.PLY",
    ):
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(first, repository / name)
    (repository / "chair-000/loop").symlink_to(repository)
    shutil.copy(first, os.fsdecode(bytes(repository) + b"/latin\xe9.ply"))
    for _ in range(2):
        result = distsub.index(repository, repository / "index", basis=index, methods=["direct"], exclude=["drafts"])
        assert (result["models"], result["unsupported"]) == (97, {".txt": 2})
        assert "not UTF-8" in result["failed"][0]["reason"]
    assert distsub.index(repository, repository / "index", include=["chair*", "upper.ply"], max_loss=1)["models"] == 13


def test_a_small_gallery_is_refitted_as_it_grows(gallery, tmp_path):
    source, store, refits = tmp_path / "source", tmp_path / "index", []
    source.mkdir()
    for count in (1, 2, 3, 40):
        for path in files(gallery)[::2][:count]:
            shutil.copy(path, source)
        refits.append(distsub.index(source, store, methods=["equivariant", "pca"])["fitted"] != [])
        [answer] = distsub.query(store, files(gallery)[-1])
        assert answer["matches"][0]["distance"] > 0.01
    assert refits == [True, True, False, True]
    result = distsub.index(source, store, refit=True)
    assert (result["fitted"], result["described"]) == (["equivariant", "pca"], 0)


def test_changing_a_setting_reuses_what_it_can(repository, tmp_path):
    store = tmp_path / "index"
    distsub.index(repository, store, methods=["direct"])
    result = distsub.index(repository, store, methods=["pca"], settings={"function": "gdt", "pca.dimension": 5})
    assert (result["described"], result["fitted"]) == (0, ["direct", "pca"])
    assert distsub.index(repository, store, settings={"resolution": 16}, drop_methods=["direct"])["described"] == 96
    stored = distsub.open_index(store)
    assert isinstance(stored["occupancy"].data, dask.array.Array)
    assert (stored.sizes["voxel_byte"], stored["pca_features"].shape) == (16**3 // 8, (96, 48, 5))


def test_after_a_new_revision_features_serve_and_files_wait(repository, store, index, monkeypatch):
    distsub.index(repository, store, refit=True)
    monkeypatch.setattr(Shapes, "revision", Shapes.revision + 1)
    assert distsub.query(store, ids=distsub.Index(store).ids[0])[0]["matches"]
    with pytest.raises(distsub.DistsubError, match="run distsub index"):
        distsub.query(store, files(repository)[0])
    with pytest.raises(distsub.DistsubError, match="another distsub release"):
        distsub.index(repository, store, basis=index)
    assert distsub.index(repository, store)["described"] == 96
    assert distsub.query(store, files(repository)[0])[0]["matches"][0]["distance"] < 1e-6


def test_many_nights_leave_few_segments_and_old_versions_stay_whole(repository, store):
    reader, first = distsub.Index(store), features(store)
    with distsub.Cluster() as cluster:
        for night in range(20):
            trimesh.creation.box([1, 2, 3 + night]).export(repository / f"night{night}.stl")
            distsub.index(repository, store, cluster=cluster)
    manifest = Snapshot.open(store).manifest
    assert (
        max(len(manifest.fields.segments), len(manifest.methods["equivariant"].features.segments)) < MOST_SMALL_SEGMENTS
    )
    assert len(reader.query(ids=reader.ids[0], k=500)[0]["matches"]) == 95
    assert np.array_equal(distsub.open_index(store)["equivariant_features"].sel(model=reader.ids), first)
    assert [each["version"] for each in distsub.info(store)["versions"]] == [*range(1, 22)]

    assert distsub.prune(store)["versions"] == []
    assert distsub.restore(store, 1)["version"] == 22
    assert distsub.prune(store, grace_hours=0, keep=2)["versions"] == [*range(1, 21)]
    assert np.array_equal(features(store), first)
    assert distsub.info(store, at=21, verify=True)["models"] == 116
    kept = {name for version in (21, 22) for name in Snapshot.open(store, version).manifest.groups()}
    assert {path.name for path in (store / "data").iterdir()} == kept


def test_a_linked_folder_that_went_away_is_no_removal(repository, store, tmp_path):
    (repository / "vase-000").rename(tmp_path / "mount")
    (repository / "vase-000").symlink_to(tmp_path / "mount")
    assert counts(distsub.index(repository, store)) == (96, 0, 0, 0, 0)
    (tmp_path / "mount").rename(tmp_path / "unmounted")
    with pytest.raises(distsub.PassingError, match="leads nowhere"):
        distsub.index(repository, store)


def test_a_lender_that_has_changed_lends_nothing_more(repository, tmp_path):
    distsub.index(repository, tmp_path / "basis_index", methods=["direct"])
    distsub.index(repository, tmp_path / "index", basis=tmp_path / "basis_index")
    distsub.index(repository, tmp_path / "basis_index", methods=["pca"], settings={"box": 3})
    assert distsub.index(repository, tmp_path / "index")["fitted"] == []
    with pytest.raises(distsub.DistsubError, match="other settings"):
        distsub.index(repository, tmp_path / "index", methods=["pca"])
