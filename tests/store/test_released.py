"""Indexes that releases wrote, with their synthetic sources. Add an archive for each release, format or revision."""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import distsub
from distsub.arrays import stacked
from distsub.kinds.base import InputFile
from distsub.kinds.registry import KINDS

pytestmark = pytest.mark.slow

#: Oldest first. From the second on, half of one model's faces are listed twice. The third adds a plate and a scan.
ARCHIVES = [
    *(("0.1.0", kind) for kind in KINDS),
    ("shape-revision-2", "shape"),
    *((archive, kind) for archive in ("format-3", "0.2.0") for kind in KINDS),
]
LATEST = {kind: archive for archive, kind in ARCHIVES}


def unpacked(archive, folder):
    with tarfile.open(Path(__file__).with_name("released") / f"{archive}.tar.xz") as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize(("archive", "kind"), ARCHIVES)
def test_a_released_index_opens_serves_and_updates(archive, kind, tmp_path):
    folder = unpacked(archive, tmp_path) / kind
    count = distsub.info(folder / "index", verify=True)["models"]
    opened = distsub.Index(folder / "index")
    for method in opened.gallery.manifest.methods:
        assert len(opened.query(ids=opened.ids[0], method=method)[0]["matches"]) == count - 1
    result = distsub.index(folder / "source", folder / "index")
    assert (result["models"], result["changed"], result["failed"]) == (count, 0, [])
    updated = distsub.Index(folder / "index")
    assert updated.gallery.manifest.description.revision == updated.gallery.kind.revision


@pytest.mark.parametrize("archive", ["format-3", "0.2.0"])
def test_released_cells_and_catalogue_parts_serve_and_update(archive, tmp_path):
    folder = unpacked(archive, tmp_path) / "cells"
    assert distsub.info(folder / "index", verify=True)["measured_recall"]["mine"]["at_least"] >= 0.9
    [found], [true] = (distsub.query(folder / "index", ids="200.stl", k=3, recall=each) for each in (0.9, None))
    assert found["recall"]["pairs"] < 0.3
    assert found["matches"] == true["matches"]
    (folder / "source/100.stl").unlink()
    assert distsub.index(folder / "source", folder / "index")["removed"] == 1


@pytest.mark.parametrize("kind", KINDS)
def test_todays_revisions_give_what_they_gave_at_release(kind, tmp_path):
    """If this fails after a deliberate change, raise the revision and add an archive."""
    folder = unpacked(LATEST[kind], tmp_path) / kind
    gallery = distsub.Index(folder / "index").gallery
    describe = gallery.describer(gallery.method())
    fields = stacked([describe(InputFile(name, (folder / "source" / name).read_bytes())) for name in gallery.ids])
    stored = gallery.snapshot.fields.read_all(gallery.kind.fields)
    for name, values in stored.items():
        found, wanted = (np.nan_to_num(each.astype(float)) for each in (fields[name], values))
        assert np.linalg.norm(found - wanted) <= 0.02 * np.linalg.norm(wanted), name
    for method in gallery.manifest.methods:
        indexed = gallery.method(method)
        gallery.check_current(indexed)
        np.testing.assert_allclose(indexed.projection.projector(stored), indexed.models.read(), rtol=1e-3, atol=1e-3)
