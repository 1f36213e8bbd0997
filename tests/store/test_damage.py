import json
import re
import shutil
from contextlib import suppress

import numpy as np
import pytest

import distsub
from distsub.errors import DamagedIndexError
from distsub.settings import fingerprint
from distsub.store import checking, metadata
from distsub.store.groups import Group
from distsub.store.storage import Storage
from distsub.store.versions import Snapshot
from tests.store.harm import as_released, flip


@pytest.fixture
def store(index, tmp_path):
    return shutil.copytree(index, tmp_path / "index")


@pytest.mark.parametrize("harm", [flip, lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_a_bad_chunk_is_named_by_every_reader(store, harm):
    segment = next(iter(Snapshot.open(store).manifest.methods["equivariant"].features.segments))
    harm(chunk := store / "data" / segment / "features/c.0.0.0")
    readers = (
        lambda: distsub.info(store, verify=True),
        lambda: distsub.evaluate(store),
        lambda: distsub.open_index(store).load(),
    )
    for read in readers:
        with pytest.raises(DamagedIndexError, match=re.escape(str(chunk))):
            read()
    assert distsub.info(store)["models"] == 96


@pytest.mark.slow
def test_verify_finds_any_missing_file(store):
    for path in sorted(path for path in (store / "data").rglob("*") if path.is_file())[::7]:
        path.rename(hidden := store / "hidden")
        with pytest.raises(DamagedIndexError, match=re.escape(str(path))):
            distsub.info(store, verify=True)
        hidden.rename(path)


def test_an_edited_manifest_is_refused(store):
    manifest = store / "versions/00000001.json"
    manifest.write_text(manifest.read_text().replace('"models": 96', '"models": 97'))
    with pytest.raises(DamagedIndexError, match="checksum"):
        distsub.info(store)


@pytest.mark.parametrize("name", ["distsub-index.json", "versions/00000001.json"])
def test_a_newer_format_is_refused(store, gallery, name):
    (store / name).write_text(json.dumps({"format": 99}))
    for use in (lambda: distsub.info(store), lambda: distsub.index(gallery, store), lambda: distsub.prune(store)):
        with pytest.raises(distsub.DistsubError, match="format 99, newer"):
            use()


@pytest.mark.parametrize("url", ["s3://key:se/cret@bucket/a.stl", "https://127.0.0.1/a.stl?signature=secret"])
def test_keys_in_a_url_are_never_repeated(index, url):
    uses = (
        lambda: distsub.info(url),
        lambda: distsub.query(index, url),
        lambda: distsub.evaluate(index, labels=url),
        lambda: distsub.distances(index, url),
    )
    for use in uses:
        with pytest.raises(distsub.DistsubError) as refusal:
            use()
        assert "cret" not in str(refusal.value)


@pytest.mark.parametrize("released", [False, True])
def test_one_bit_in_the_length_of_the_ids_stops_every_reader(store, gallery, released):
    if released:
        as_released(store)
    path = store / "data" / Snapshot.open(store).manifest.models[0].group / "id/zarr.json"
    path.write_text(path.read_text().replace("96", "86", 1))
    readers = (
        lambda: distsub.info(store, verify=True),
        lambda: distsub.evaluate(store),
        lambda: distsub.open_index(store),
        lambda: distsub.index(gallery, store),
    )
    for read in readers:
        with pytest.raises(DamagedIndexError, match=f"{re.escape(str(path))} .* --repair"):
            read()


@pytest.mark.slow
@pytest.mark.parametrize("released", [False, True])
def test_no_flipped_bit_of_metadata_changes_what_is_read(tmp_path, released):
    storage = Storage.at(tmp_path)
    storage.put("distsub-index.json", b"{}")
    arrays = {"id": np.array(["a"], np.dtypes.StringDType()), "step": np.arange(36, dtype=np.float32).reshape(12, 3)}
    name = Group.write(storage, "basis", arrays).name
    if released:
        as_released(tmp_path)
    for path in tmp_path.rglob("zarr.json"):
        whole = json.dumps(json.loads(path.read_text()), separators=(",", ":")).encode()
        for at, byte in enumerate(whole):
            for bit in range(4) if chr(byte).isdigit() else [0]:
                path.write_bytes(whole[:at] + bytes([byte ^ 1 << bit]) + whole[at + 1 :])
                with suppress(DamagedIndexError):
                    np.testing.assert_equal(dict(Group(storage, name)), arrays)
        path.write_bytes(whole)
    np.testing.assert_equal(dict(Group(storage, name)), arrays)


@pytest.mark.slow
def test_the_manifest_vouches_for_the_length_of_a_released_array_of_many_chunks(gallery, tmp_path, monkeypatch):
    monkeypatch.setattr(metadata, "_CHUNK_BYTES", 1 << 15)
    distsub.index(gallery, tmp_path, methods=["direct"], include=["chair*"])
    as_released(tmp_path)
    assert distsub.info(tmp_path, verify=True)["models"] == 12
    [path] = tmp_path.glob("data/*-features-*/features/zarr.json")
    path.write_text(path.read_text().replace("[12,", "[10,"))
    for read in (lambda: distsub.info(tmp_path, verify=True), lambda: distsub.open_index(tmp_path).load()):
        with pytest.raises(DamagedIndexError, match="gives 10 rows"):
            read()


def test_each_night_checks_a_share_and_a_round_covers_all(store, monkeypatch):
    checked = []
    monkeypatch.setattr(checking, "MODELS_A_RUN", 30)
    monkeypatch.setattr(checking, "faults_of", lambda groups, decode: checked.append([each.name for each in groups]))
    for _ in range(4):
        distsub.restore(store, 1)
        checking.verify_share(Snapshot.open(store))
    assert sorted(name for night in checked for name in night) == sorted(Snapshot.open(store).manifest.groups())


def test_a_reader_whose_version_was_pruned_is_told_so(store, gallery):
    reader = distsub.Index(store)
    distsub.index(gallery, store, drop_methods=["direct"])
    distsub.prune(store, grace_hours=0)
    with pytest.raises(distsub.PassingError, match="has been pruned; open the index again"):
        reader.query(ids=reader.ids[0], method="direct")
    shutil.rmtree(store / "data" / Snapshot.open(store).manifest.models[0].group)
    with pytest.raises(DamagedIndexError, match="is missing"):
        distsub.evaluate(store)


def test_unknown_keys_can_be_read_past_and_are_never_lost(store, gallery):
    path = store / "versions/00000001.json"
    content = json.loads(path.read_text())
    del content["format"], content["checksum"]
    cells = Group.write(Storage.at(store), "cells", {"centres": np.zeros(3)})
    content["methods"]["direct"]["graph"] = cells.name
    content["recipe"]["probes"] = 4
    path.write_text(json.dumps({"format": 1, "checksum": fingerprint(content), **content}))
    assert distsub.info(store, verify=True)["models"] == 96
    assert distsub.prune(store, grace_hours=0)["groups"] == 0
    for write in (lambda: distsub.index(gallery, store), lambda: distsub.restore(store, 1)):
        with pytest.raises(distsub.DistsubError, match="does not know graph, probes; upgrade"):
            write()
