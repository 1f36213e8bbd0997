import numpy as np
import trimesh

from distsub.arrays import unit
from distsub.geometry import poses
from distsub.shapes.frames import principal_frame
from distsub.shapes.local import local_field
from distsub.shapes.surface import normalise
from tests.helpers import as_mesh, moved


def field_of(mesh, pose=0):
    surface = normalise(as_mesh(mesh))
    return unit(local_field(surface, principal_frame(surface) @ poses.MATRICES[pose]))


def rod(radius=0.4, bend=0.0):
    """Ten units long, and curved through this angle."""
    straight = trimesh.creation.cylinder(radius, 10).subdivide_to_size(0.4)
    if not bend:
        return straight
    x, y, z = straight.vertices.T
    arm, angle = 10 / bend + x, z * bend / 10
    return trimesh.Trimesh(np.column_stack([arm * np.cos(angle), y, arm * np.sin(angle)]), straight.faces)


def test_no_pose_turn_size_or_tessellation_changes_it():
    mesh = rod(bend=2)
    field = field_of(mesh)
    assert min(field @ field_of(mesh, pose) for pose in range(0, poses.COUNT, 5)) > 0.9999
    assert field @ field_of(moved(mesh.subdivide(), scale=30, mirror=True)) > 0.995


def test_a_bent_rod_is_nearer_to_the_straight_one_than_a_thicker_one_is():
    straight = field_of(rod())
    assert 1 - straight @ field_of(rod(bend=1.5)) < (1 - straight @ field_of(rod(radius=1))) / 1.5
