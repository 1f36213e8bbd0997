"""Ways to damage an index."""

import json


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def flip_chunk(index, group, array="*"):
    flip(min((index / "data" / group).glob(f"{array}/c.*")))


def as_released(index):
    """Take away what release 0.1.0 did not write: the checksums of metadata, and the spare manifest."""
    for path in index.rglob("zarr.json"):
        document = json.loads(path.read_text())
        del document["attributes"]["checksum"]
        path.write_text(json.dumps(document))
    (index / "spare-manifest.json").unlink(missing_ok=True)
