import gzip
import struct

import numpy as np
import pytest
import trimesh
from scipy import ndimage

from distsub.errors import BadFileError
from distsub.faces import grid, representations
from distsub.faces.fields import average_face, describe_scan
from distsub.faces.synthetic import face_depth, face_scan
from distsub.formats.scans import read_points
from tests.helpers import moved

POINTS = face_scan(0, 0, 0, 1.0)[:600].round(2)
AVERAGE = average_face([])


def rows(style, points=POINTS, header=""):
    return (header + "".join(style.format(*point, n=number) for number, point in enumerate(points))).encode()


def frgc():
    planes = np.vstack([np.ones(600), POINTS.T]).tolist()
    lines = (" ".join(f"{value:g}" for value in [0 if at == 0 else -999999, *plane]) for at, plane in enumerate(planes))
    return ("601 rows\r\n1 columns\r\npixels (flag X Y Z):\r\n" + "\r\n".join(lines)).encode()


def bosphorus():
    planes = np.hstack([np.full((5, 1), -1e9), np.vstack([POINTS.T, np.zeros((2, 600))])])
    return struct.pack("<HHdH3sI", 601, 1, -1e9, 3, b"a.b", planes.size) + planes.astype("<f8").tobytes()


FILES = {
    "spaces.xyz": rows("{} {} {}\n"),
    "commas.CSV": rows("{},{},{}\r\n,,\r\n", header="\ufeffx,y,z\r\n"),
    "european.csv": rows("{};{};{}\n", header="Scan 3, 2 May\n\nX (mm);Y (mm);Z (mm)\n").replace(b".", b","),
    "named.csv": rows('{n}, "{2}", "{0}", "{1}"\n', header="id, z, x, y\n"),
    "colours.xyz": rows("{} {} {} 255 0 0\n", header="# X Y Z\n"),
    "counted.csv": rows("{n},{},{},{}\n", header=",x,y,z\n"),
    "colours.pts": rows("{}\t{}\t{}\t255 0 0\n", header="600\n"),
    "metres.txt": rows("{:.5e} {:.5e} {:.5e}\nnan nan nan\n0 0 0\n", POINTS / 1000, "# made by hand\n"),
    "cloud.ply": trimesh.PointCloud(POINTS).export(file_type="ply"),
    "cloud.obj": rows("v {} {} {}\n"),
    "range.abs.gz": gzip.compress(frgc()),
    "range.bnt": bosphorus(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_millimetres(name):
    np.testing.assert_allclose(read_points(name, FILES[name])[0], POINTS, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.abs", frgc()[:-99], "cut short"),
        ("a.bnt", bosphorus()[:-9], "cut short"),
        ("a.xyz", FILES["spaces.xyz"] + b"1.5 2", "line 601 is cut short"),
        ("a.xyz", FILES["spaces.xyz"] + b"1 two 3\n", "line 601 .* not a number"),
        ("a.txt", b"Dear all,\n", "no lines of x, y and z"),
        ("a.xyz", b"1 2 3\n", "only 1 points"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(name, data, cause):
    with pytest.raises(BadFileError, match=cause):
        read_points(name, data)


def test_a_face_is_found_at_any_pose_and_however_the_axes_lie():
    wanted = describe_scan(face_scan(0, 1, 0, 0.3), 1, AVERAGE)["depth"]
    for sample, axes in enumerate([(1, 1, 1), (1, -1, -1), (-1, -1, 1)], 1):
        points = face_scan(0, 1, sample, 0.3) * axes
        found = describe_scan(points, 1, AVERAGE)
        assert np.abs(found["depth"] - wanted)[grid.INSIDE].mean() < 0.5
        assert np.linalg.norm(points @ found["transform"][:3, :3].T + found["transform"][:3, 3], axis=1).min() < 5
    someone_else = describe_scan(face_scan(0, 2, 0, 0.3), 1, AVERAGE)["depth"]
    assert np.abs(someone_else - wanted)[grid.INSIDE].mean() > 0.5


def test_landmarks_register_a_scan_that_lies_sideways():
    x, y = np.mgrid[-75:75:1.5, -85:95:1.5].reshape(2, -1)
    marks = np.array([[-45, 35], [-17, 35], [17, 35], [45, 35], [0, 0], [-24, -32], [24, -32]], float).T
    sideways = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
    points, landmarks = (np.column_stack([*each, face_depth(*each)]) @ sideways + 7 for each in ((x, y), marks))
    found = describe_scan(points, 1, AVERAGE, landmarks)
    assert np.abs(found["depth"] - AVERAGE)[grid.INSIDE].mean() < 0.3
    # Holes are filled from the average face, so the depth alone would not show a scan that was missed.
    np.testing.assert_allclose(found["transform"][:3, :3], sideways, atol=0.01)
    assert found["seen"][grid.INSIDE].min() == 255


@pytest.mark.parametrize(
    "shape",
    [
        trimesh.creation.icosphere(4, 90),
        trimesh.creation.box([150, 200, 100]),
        trimesh.creation.torus(70, 30),
        trimesh.creation.cone(90, 80),
    ],
)
def test_what_is_no_face_does_not_register(shape):
    with pytest.raises(BadFileError, match="does not register"):
        describe_scan(*read_points("a.ply", moved(shape).export(file_type="ply")), AVERAGE)


def test_the_warp_follows_a_longer_face():
    x, y = np.mgrid[-75:75:1.5, -95:99:1.5].reshape(2, -1)
    fields = describe_scan(np.column_stack([x, 1.1 * y, face_depth(x, y)]), 1, AVERAGE)
    eyes, mouth = (fields["points"][int((grid.TOP - at) / grid.PITCH), 30:50, 1].mean() for at in (34, -32))
    assert eyes - mouth == pytest.approx(1.1 * 66, abs=2)


def test_curvatures_and_normals_of_a_sphere_and_a_cylinder():
    middle = (0, grid.ROWS // 2, grid.COLUMNS // 2)
    sphere, cylinder = (np.dstack([grid.X, grid.Y, np.sqrt(200**2 - grid.X**2 - k * grid.Y**2)])[None] for k in (1, 0))
    found = {name: values[middle] for name, values in representations.curvatures(sphere).items()}
    assert [found[name] for name in ("mean-curvature", "gaussian-curvature", "shape-index")] == pytest.approx(
        [1 / 200, 1 / 200**2, 1], rel=0.03
    )
    found = representations.curvatures(cylinder)
    assert (found["shape-index"][middle], *found["principal-directions"][middle]) == pytest.approx(
        (0.5, 1, 0), abs=0.02
    )
    assert representations.surface_normals(sphere)[0, 20, 20] == pytest.approx(sphere[0, 20, 20] / 200, abs=1e-3)


def test_voxel_distances_are_manhattan():
    points = np.dstack([grid.X, grid.Y, AVERAGE])
    cloud = points[grid.INSIDE]
    walls = 2.75 * np.arange(-32, 33)
    counts, _ = np.histogramdd(cloud - cloud.mean(0), [walls, walls, walls])
    wanted = ndimage.distance_transform_cdt(counts == 0, "taxicab")
    assert np.array_equal(representations.voxel_distances(points[None])[0], wanted)


@pytest.mark.parametrize(
    ("kind", "at_edge"),
    [("ellipse", 1), ("gaussian", np.exp(-1)), ("super-gaussian", np.exp(-1)), ("raised-cosine", 0.5)],
)
def test_masks_have_their_profiles(kind, at_edge):
    mask = representations.mask(kind, 20, 41, 60)[grid.Y[:, 0] == 20][0]
    assert (mask.max(), mask[grid.X[0] == 41][0], mask[0]) == pytest.approx((1, at_edge, 0), abs=0.03)
