"""From files and meshes to fields, on one core."""

from contextlib import suppress

import edt
import numpy as np
import open3d
import point_cloud_utils
import trimesh
from scipy.ndimage import distance_transform_edt
from threadpoolctl import threadpool_limits

from benchmarks.common import best, show
from distsub.formats import read_mesh
from distsub.geometry.volumes import distance_function
from distsub.shapes.fields import describe_mesh
from distsub.shapes.frames import principal_frame
from distsub.shapes.surface import normalise
from distsub.shapes.voxels import voxelise

SIZE, BOX = 32, 2.5
PITCH = 2 * BOX / SIZE


def normalised(mesh):
    surface = normalise(mesh)
    return surface.vertices @ principal_frame(surface), surface.faces


def our_idt(vertices, faces):
    return distance_function(np.packbits(voxelise(vertices, faces, SIZE, BOX))[None])


def read(path):
    return read_mesh(path.name, path.read_bytes())


def as_grid(cells):
    grid = np.zeros((SIZE,) * 3, bool)
    grid[tuple(np.clip(cells, 0, SIZE - 1).astype(int).T)] = True
    return grid


def trimesh_idt(path, radius):
    """It is given the model's size, and spared the rest of pose normalisation."""
    voxels = trimesh.load_mesh(path, process=False).voxelized(PITCH * radius)
    return 1 / (1 + distance_transform_edt(~as_grid(voxels.sparse_indices)))


def open3d_cells(vertices, faces):
    mesh = open3d.geometry.TriangleMesh(open3d.utility.Vector3dVector(vertices), open3d.utility.Vector3iVector(faces))
    return open3d.geometry.VoxelGrid.create_from_triangle_mesh_within_bounds(mesh, PITCH, [-BOX] * 3, [BOX] * 3)


def pcu_cells(vertices, faces):
    with suppress(ValueError):  # it finds no voxel for a few meshes; its time still counts
        point_cloud_utils.voxelize_triangle_mesh(vertices, faces, PITCH, [PITCH / 2 - BOX] * 3)


def each(work, jobs, repeats=3):
    return best(lambda: [work(*job) for job in jobs], repeats) / len(jobs)


def formats(bench):
    for name, sphere in (("20 faces", 0), ("330,000 faces", 7)):
        for extension in ("off", "obj", "stl", "ply", "glb", "3mf", "dae"):
            trimesh.creation.icosphere(sphere).export(path := bench.work / f"sphere.{extension}")
            theirs = each(lambda path: trimesh.load_mesh(path, process=False), [[path]], 2)
            show(f"read .{extension}, {name}", each(read, [[path]]), "trimesh", theirs)
    trimesh.creation.icosphere(9).apply_scale([1.4, 1, 0.7]).export(path := bench.work / "scan.ply")
    ours = each(lambda path: describe_mesh(read(path), SIZE, BOX), [[path]], 1)
    show(
        "5-million-face .ply to all fields", ours, "trimesh load + voxelized + SciPy", each(trimesh_idt, [[path, 1]], 1)
    )


def main(bench):
    paths = sorted((bench.data / "psb/db").rglob("*.off"))[::12]
    meshes = [normalised(read(path)) for path in paths]
    grids = [[~voxelise(*mesh, SIZE, BOX)] for mesh in meshes]
    with threadpool_limits(1):
        theirs = each(trimesh_idt, [(path, normalise(read(path)).radius) for path in paths], 1)
        ours = each(lambda path: our_idt(*normalised(read(path))), [[path] for path in paths])
        show("PSB file to IDT", ours, "trimesh load + voxelized + SciPy", theirs)
        ours = each(lambda path: describe_mesh(read(path), SIZE, BOX), [[path] for path in paths])
        show("PSB file to all fields", ours, "the same, for the IDT alone", theirs)
        voxeliser = min((each(open3d_cells, meshes, 1), "Open3D"), (each(pcu_cells, meshes, 1), "point-cloud-utils"))
        transform = min((each(distance_transform_edt, grids), "SciPy"), (each(edt.edt, grids), "edt"))
        show(
            "PSB mesh in memory to IDT",
            each(our_idt, meshes),
            f"{voxeliser[1]} + {transform[1]}",
            voxeliser[0] + transform[0],
        )
        formats(bench)
