import numpy as np
import pytest
import zarr

from distsub.store import metadata
from distsub.store.groups import Group
from distsub.store.storage import Storage

NUMBERS = np.random.default_rng(0).integers(-100, 100, (23, 2, 3))
ARRAYS = {
    **{kind: NUMBERS.astype(kind) for kind in ("float16", "float32", "float64", "int8", "uint16", "int64", "bool")},
    "text": np.array(["", "é" * 40, *map(str, range(21))], "T"),
    "narrow": np.zeros((23, 0), np.float32),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_any_rows_are_read_as_zarr_reads_them(name, tmp_path, monkeypatch):
    monkeypatch.setattr(metadata, "_CHUNK_BYTES", 100)
    group = Group.write(Storage.at(tmp_path), "fields", {name: ARRAYS[name], "none": ARRAYS[name][:0]})
    theirs = zarr.open_array(tmp_path / "data" / group.name / name)
    for rows in (slice(None), slice(0, 1), slice(3, 17), slice(4, 8), slice(22, 23), slice(5, 5)):
        ours = group.read(name, rows)
        np.testing.assert_array_equal(ours, theirs[rows], strict=True)
        np.testing.assert_array_equal(ours, ARRAYS[name][rows], strict=True)
        assert ours.flags.writeable
    assert group["none"].shape == (0, *ARRAYS[name].shape[1:])
