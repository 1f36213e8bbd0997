import json
import re
import shutil
import time

import pytest

import distsub
from distsub.errors import DamagedIndexError
from distsub.store import leases
from distsub.store.storage import Storage
from distsub.store.versions import Snapshot


@pytest.fixture
def store(index, tmp_path):
    return shutil.copytree(index, tmp_path / "index")


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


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


def test_the_lease_of_a_dead_writer_expires(store):
    storage = Storage.at(store)
    storage.put("leases/1-writer-0", str(time.time()).encode())
    assert distsub.prune(store)["busy"]
    storage.put("leases/1-writer-0", str(time.time() - leases.EXPIRY_SECONDS).encode())
    assert not distsub.prune(store)["busy"]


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


def test_prune_clears_a_damaged_old_version(store):
    distsub.restore(store, 1)
    flip(store / "versions/00000001.json")
    assert distsub.prune(store)["versions"] == [1]
    assert distsub.info(store, verify=True)["version"] == 2
