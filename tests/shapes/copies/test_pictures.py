import numpy as np
import pytest

from distsub.geometry.mesh import affine
from distsub.shapes import pictures
from distsub.shapes.copies.difference import difference_pictures
from distsub.shapes.copies.solid import Solid
from distsub.shapes.fields import describe_mesh
from tests.helpers import as_mesh, moved
from tests.shapes.copies import parts


def thumbnail(mesh, from_voxels):
    fields = describe_mesh(as_mesh(mesh), 32, 2.5)
    if from_voxels:
        return pictures.of_voxels(fields["occupancy"], fields["transform"]).astype(float)
    return pictures.of_model(as_mesh(mesh), fields["transform"]).astype(float)


@pytest.mark.parametrize("from_voxels", [False, True])
def test_a_turned_part_looks_the_same_and_its_mirror_image_does_not(from_voxels):
    left = thumbnail(parts.bracket(), from_voxels)
    assert np.abs(left - thumbnail(moved(parts.bracket(), 1), from_voxels)).mean() < 1
    assert np.abs(left - thumbnail(moved(parts.bracket(), 1, mirror=True), from_voxels)).mean() > 10


def test_the_camera_is_no_mirror():
    view = pictures.View.of(as_mesh(parts.bracket()))
    origin = view.pixel_of(np.zeros(3))
    x, y, z = (view.pixel_of(axis) - origin for axis in np.eye(3))
    assert x[1] > 0  # to the right
    assert y[0] < 0  # up
    assert z[1] < 0 < z[0]  # towards the eye, so down and to the left


@pytest.mark.parametrize("level", [-0.5, 3])
def test_a_difference_is_red_and_turned_to_the_eye(level):
    raised = parts.with_box(parts.plate(), [-60, 20, level], [-40, 40, level + 0.5])
    drawn = difference_pictures(Solid(as_mesh(parts.plate())), Solid(as_mesh(raised)), affine(np.eye(3)))
    plain_red, raised_red = ((picture[..., 0] > 2.0 * picture[..., 1]).sum() for picture in drawn)
    surface = (drawn[1][..., 1] < 255).sum()
    assert 200 < plain_red < 400  # the ring alone
    assert (raised_red - plain_red) / surface == pytest.approx(20 * 20 / (200 * 120), rel=0.3)
