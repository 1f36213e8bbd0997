"""Copies of every PSB model against the index of the originals."""

import shutil

import numpy as np
import trimesh

import distsub
from tests.helpers import moved


def decimated(mesh):
    """MeshLab's quadric collapse to a quarter, after the welding and cleaning that it needs."""
    import pymeshlab

    clean = trimesh.Trimesh(mesh.vertices, mesh.faces)
    clean.update_faces(clean.nondegenerate_faces())
    clean.update_faces(clean.unique_faces())
    lab = pymeshlab.MeshSet()
    lab.add_mesh(pymeshlab.Mesh(clean.vertices, clean.faces))
    lab.meshing_decimation_quadric_edge_collapse(
        targetfacenum=len(mesh.faces) // 4, preservenormal=True, planarquadric=True
    )
    return trimesh.Trimesh(lab.current_mesh().vertex_matrix(), lab.current_mesh().face_matrix(), process=False)


def planted_copy(mesh, number, folder):
    """Turned and saved in one of five formats. Every third is subdivided too."""
    extension = ("stl", "obj", "ply", "glb", "off")[number % 5]
    if number % 3 == 0:
        mesh = mesh.subdivide()
    path = folder / f"{number}.{extension}"
    moved(mesh, number).export(path)
    return path


def main(bench):
    psb, copies = bench.psb(), bench.work / "copies"
    for folder in (copies, bench.work / "copies-index"):
        shutil.rmtree(folder, ignore_errors=True)
    copies.mkdir()
    twins = {
        name: set(group) for group in distsub.duplicates(psb, mirrored=True, rescaled=True)["groups"] for name in group
    }
    distances, missed, large, scratch = [], [], 0, bench.work / "copy.ply"
    for number, name in enumerate(psb.ids):
        mesh = trimesh.load_mesh(bench.data / "psb/db" / name, process=False)
        moved(mesh.subdivide(), number, 3, mirror=True).export(scratch)
        distances += [each["distance"] for each in psb.query(scratch, k=20)[0]["matches"] if each["id"] == name]
        planted_copy(mesh, number, copies)
        if len(mesh.faces) > 2000:
            (coarse := decimated(mesh)).export(scratch)
            large += 1
            if psb.query(scratch, k=1)[0]["matches"][0]["id"] not in twins.get(name, {name}):
                missed.append(round(float(coarse.area / mesh.area), 2))
    within = np.count_nonzero(np.array(distances) < 0.01)
    print(
        f"  subdivided, turned, mirrored, rescaled: {within} of {len(psb)} within 0.01; the worst {max(distances):.4f}"
    )
    print(f"  decimated to a quarter: {large - len(missed)} of {large} rank first; area kept by the others: {missed}")
    distsub.index(copies, bench.work / "copies-index", basis=bench.work / "psb", methods=["equivariant"])
    groups = [set(group) for group in distsub.duplicates(psb, bench.work / "copies-index")["groups"]]
    planted = [{path.name, psb.ids[int(path.stem)]} for path in copies.iterdir()]
    print(
        f"  planted copies grouped: {sum(any(pair <= group for group in groups) for pair in planted)} of {len(planted)}"
    )
