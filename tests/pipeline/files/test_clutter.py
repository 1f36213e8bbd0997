import re
import shutil
import zipfile

import pytest

import distsub
from distsub.pipeline.files import clutter
from distsub.pipeline.files.source import Source
from distsub.store.storage import Storage

BINS = [
    "$RECYCLE.BIN/S-1-5-21",
    "System Volume Information",
    "Recycler/S-1-5-21",
    "Recycled/Dc1",
    ".Trashes/501",
    "Network Trash Folder",
    "__MACOSX",
    ".Trash-1000/files",
    "lost+found",
    "#recycle",
    "#snapshot/GMT+01-2026.01.31",
    "@eaDir",
    "@Recycle",
    "@Recently-Snapshot",
    "Network Recycle Bin 1",
    "~snapshot/nightly.0",
    ".zfs/snapshot/monday",
    ".recycle",
    "@GMT-2026.01.31-23.00.00",
]
DELETED = [f"{top}{case(name)}/part.stl" for name in BINS for top, case in (("", str), ("a/", str.swapcase))]
KEPT = ["#recycle.stl", "Recycler/auger.stl", "my @Recycle/part.stl", "recycle bin/part.stl", "snapshot/part.stl"]


def listed(location):
    listing = Source.at(location).scan(lambda name: name.endswith(".stl"))
    assert not listing.unsupported
    return list(listing)


def test_bins_and_snapshots_are_passed_over_on_disk(tmp_path):
    for name in DELETED + KEPT:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert listed(tmp_path) == KEPT
    assert listed(tmp_path / "#recycle") == ["part.stl"]


def test_bins_snapshots_and_indexes_are_passed_over_in_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name in [*DELETED, *KEPT, "index/distsub-index.json", "index/data/c.0"]:
            archive.writestr(name, b"x")
    assert listed(tmp_path) == [f"all.zip/{name}" for name in KEPT]


@pytest.mark.slow
def test_bins_and_snapshots_are_passed_over_on_s3(s3):
    for name in DELETED + KEPT:
        Storage.at(s3).put(name, b"x")
    assert listed(s3) == KEPT


@pytest.mark.slow
def test_dropping_an_indexed_recycle_bin_is_no_loss(gallery, tmp_path, monkeypatch):
    source = tmp_path / "source"
    shutil.copytree(gallery, source / "#recycle")
    for path in sorted(gallery.rglob("*.ply"))[:3]:
        shutil.copy(path, source)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(clutter, "_CLUTTER", re.compile(r"/\."))
        assert distsub.index(source, tmp_path / "index", methods=["direct"], workers=0)["models"] == 99
    result = distsub.index(source, tmp_path / "index", workers=0)
    assert (result["models"], result["removed"]) == (3, 96)
