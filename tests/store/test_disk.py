import errno
import os
import stat

import pytest

import distsub
from distsub.store.storage import Storage
from tests.helpers import snapshot_of


def test_a_manifest_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    manifest = tmp_path / "versions/1.json"
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor), manifest.exists())))
    assert Storage.at(tmp_path).put("versions/1.json", b"whole", only_if_absent=True)
    order = [(found.st_ino, named) for found, named in synced]
    assert order == [(path.stat().st_ino, path != manifest) for path in (manifest, manifest.parent, tmp_path)]
    assert synced[0][0].st_size == len(b"whole")


def test_only_the_first_of_two_commits_wins(tmp_path):
    tmp_path.chmod(0o700)
    storage = Storage.at(tmp_path)
    assert [storage.put("versions/1", data, only_if_absent=True) for data in (b"a", b"a", b"b")] == [True, False, False]
    assert snapshot_of(tmp_path) == {tmp_path / "versions/1": b"a"}
    assert stat.S_IMODE((tmp_path / "versions/1").stat().st_mode) == 0o600


def test_a_link_that_nfs_repeats_is_a_commit(tmp_path, monkeypatch):
    link = os.link
    monkeypatch.setattr(os, "link", lambda *paths: [link(*paths), link(*paths)])
    assert Storage.at(tmp_path).put("versions/1", b"a", only_if_absent=True)


def test_a_folder_that_has_gone_is_not_made_again(tmp_path):
    with pytest.raises(distsub.PassingError):
        Storage.at(tmp_path / "unmounted").put("leases/1", b"a")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_folder_without_hard_links_is_refused_before_any_work(repository, tmp_path, monkeypatch):
    def link_as_on_exfat(_, path):
        number = errno.EEXIST if path.exists() else errno.EPERM
        raise OSError(number, os.strerror(number))

    distsub.index(repository, tmp_path / "copied", methods=["direct"], workers=0)
    before = snapshot_of(tmp_path / "copied")
    min(repository.rglob("*.ply")).unlink()
    monkeypatch.setattr(os, "link", link_as_on_exfat)
    for name in ("new", "copied"):
        with pytest.raises(distsub.DistsubError, match=f"{name}: its file system has no hard links") as raised:
            distsub.index(repository, tmp_path / name, workers=0)
        assert not isinstance(raised.value, distsub.PassingError)
    assert snapshot_of(tmp_path / "new") == {}
    assert snapshot_of(tmp_path / "copied") == before
