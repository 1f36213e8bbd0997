import gzip
import io
import struct

import lzf
import numpy as np
import pytest
import trimesh

from distsub.errors import BadFileError
from distsub.formats import columns, read_mesh

POINTS = (np.random.default_rng(0).integers(-4000, 4000, (300, 3)) / 8).astype(np.float32)
ROWS = [" ".join(map(str, point)) for point in POINTS]
PCD_FIELDS = [("normal", "<f4", 3), ("z", "<f8"), ("_", "u1", 4), ("x", "<f4"), ("y", "<f4")]


def text(rows, header="", end="\n"):
    return (header + end.join(rows) + end).encode()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def records(points=POINTS):
    table = np.zeros(len(points), PCD_FIELDS)
    table["x"], table["y"], table["z"] = points.T
    return table


def pcd(encoding, points=POINTS):
    header = (
        "# .PCD v0.7\nVERSION 0.7\nFIELDS normal z _ x y\nSIZE 4 8 1 4 4\nTYPE F F U F F\nCOUNT 3 1 4 1 1\n"
        f"WIDTH {len(points)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(points)}\nDATA {encoding}\n"
    )
    table = records(points)
    if encoding == "ascii":
        return text([f"0 0 1 {z} 0 0 0 0 {x} {y}" for x, y, z in points], header)
    if encoding == "binary":
        return header.encode() + table.tobytes()
    by_field = b"".join(table[name].tobytes() for name in table.dtype.names)
    packed = lzf.compress(by_field)
    return header.encode() + struct.pack("<II", len(packed), len(by_field)) + packed


FILES = {
    "plain.xyz": text(ROWS),
    "packed.XYZ.gz": gzip.compress(text(ROWS)),
    "windows.xyz": b"\xef\xbb\xbf" + text(ROWS, "Scan of 3 May\r\n\r\n", "\r\n\r\n"),
    "commas.xyz": text([row.replace(" ", ",") + ",255,0,0" for row in ROWS], "//X,Y,Z,R,G,B\n300\n"),
    "decimal-commas.xyz": text([row.replace(" ", ";").replace(".", ",") for row in ROWS]),
    "named.xyz": text([f"7\t{z}\t{x}\t{y}" for x, y, z in POINTS], "Intensity\tZ\tX\tY\n"),
    "one-scan.pts": text([f"{row} -1024 9 9 9" for row in ROWS], "300\n"),
    "two-scans.pts": text(["100", *ROWS[:100], "200", *ROWS[100:]]),
    "no-count.pts": text(ROWS),
    "text.pcd": pcd("ascii"),
    "windows.pcd": pcd("ascii").replace(b"\n", b"\r\n"),
    "binary.pcd": pcd("binary"),
    "compressed.pcd": pcd("binary_compressed"),
    "plain.npy": npy(POINTS),
    "wide.npy": npy(np.asfortranarray(np.hstack([POINTS, -POINTS]), ">f8")),
    "records.npy": npy(records()),
    "binary.ply": trimesh.PointCloud(POINTS).export(file_type="ply"),
    "text.ply": trimesh.PointCloud(POINTS, colors=[9, 9, 9, 255]).export(file_type="ply", encoding="ascii"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_way_of_saving_gives_the_same_points(name, monkeypatch):
    monkeypatch.setattr(columns, "_PIECE_BYTES", 1000)
    cloud = read_mesh(name, FILES[name])
    np.testing.assert_array_equal(cloud.vertices, POINTS)
    assert len(cloud.faces) == 0


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_an_organised_cloud_may_have_holes(encoding):
    holed = POINTS.copy()
    holed[::7] = np.nan
    np.testing.assert_array_equal(read_mesh("a.pcd", pcd(encoding, holed)).vertices, holed)


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith((".pcd", ".npy", ".ply", "one-scan.pts"))])
def test_a_file_that_is_cut_short_is_refused(name):
    half = FILES[name][: len(FILES[name]) // 2]
    with pytest.raises(BadFileError, match="cut short"):
        read_mesh(name, half)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("objects.npy", npy(np.array([[{}] * 3])), "no plain array"),
        ("embeddings.npy", npy(np.zeros((300, 384))), r"shape \(300, 384\)"),
        ("batch.npy", npy(np.zeros((2, 300, 3))), "N rows of 3"),
        ("text.npy", text(ROWS), "not a NumPy array"),
        ("molecule.xyz", b"3\nwater\nO 0 0 0\nH 0 0 1\nH 0 1 0\n", "no lines of x, y and z"),
        ("word.xyz", text([*ROWS[:200], "1 2 three", *ROWS[200:]]), "line 201 has a coordinate"),
        ("absurd.pcd", pcd("binary").replace(b"POINTS 300", b"POINTS 3000000000"), "the limit is"),
        ("colours.pcd", pcd("binary").replace(b" x y", b" r g"), "without x, y and z"),
        ("cut.obj", text([f"v {row}" for row in ROWS]), "only points or lines"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_cloud_is_refused_with_its_cause(name, data, cause):
    with pytest.raises(BadFileError, match=cause):
        read_mesh(name, data)
