"""`duplicates` on real CAD parts, the cost of confirming a pair, and its growth with the number of copies."""

import shutil
import time
from pathlib import PurePosixPath

import numpy as np
import trimesh

import distsub
from benchmarks.common import best, command, show
from benchmarks.robustness import planted_copy
from distsub.kinds.base import InputFile
from distsub.kinds.copies import CopyOptions
from distsub.kinds.registry import kind_named
from tests.helpers import moved
from tests.shapes.copies import parts


def cad(bench):
    for name in ("library", "printer", "exports"):
        index = bench.work / f"cad-{name}"
        distsub.index(bench.data / "cad" / name, index)
        start = time.perf_counter()
        found = distsub.duplicates(index)
        seconds = time.perf_counter() - start
        suffixes = [{PurePosixPath(each).suffix.lower() for each in group} for group in found["groups"]]
        mixed = sum(len(each) > 1 for each in suffixes)
        counts = f"{len(found['groups'])} groups ({mixed} of STEP and STL), {len(found['near'])} near pairs"
        print(f"  cad/{name}: {counts}, in {seconds:.1f} s")


def confirming(bench):
    kind = kind_named("shape")
    test = kind.copy_test(CopyOptions())
    pairs = []
    for number, path in list(enumerate(sorted((bench.data / "psb/db").rglob("*.off"), key=str)))[::17]:
        copy = planted_copy(trimesh.load_mesh(path, process=False), number, bench.work)
        pairs.append([InputFile(each.name, each.read_bytes()) for each in (path, copy)])
        copy.unlink()

    def confirm():
        assert all(test.match(*map(test.load, pair)).is_copy for pair in pairs)

    ours = best(confirm) / len(pairs)
    describing = best(lambda: [kind.describe(file, {}) for pair in pairs for file in pair]) / len(pairs)
    show("read and confirm a planted pair", ours, "describe its two files", describing)


def crowd(bench, name, count, make):
    source = bench.work / f"{name}-{count}"
    shutil.rmtree(source, ignore_errors=True)
    source.mkdir()
    for number in range(count):
        make(number).export(source / f"{number:05d}.stl")
    index = bench.work / f"{name}-{count}-index"
    shutil.rmtree(index, ignore_errors=True)
    distsub.index(source, index, methods=["direct"])
    return index


def growth(bench):
    few = [parts.bracket(), parts.plate(), parts.filleted(2)]
    crowds = {
        "identical": (200, lambda number: few[number % 3]),
        "turned": (200, lambda number: moved(few[number % 3], number)),
        "near": (30, lambda number: moved(parts.plate(3 + number / 500, 24, at=(40, 10 + number % 5 / 10)), number)),
    }
    for name, (count, make) in crowds.items():
        small = best(command("duplicates", crowd(bench, name, count, make)), 2)
        large = best(command("duplicates", crowd(bench, name, 10 * count, make)), 1)
        show(f"{10 * count:,} {name} copies, as a command", large, f"{count:,} of them", small)


def disguised(mesh, number, stretch, noise):
    """Turned, mirrored and rescaled; then stretched along one axis, with noise in mean radii on each vertex."""
    copy = moved(trimesh.Trimesh(mesh.vertices, mesh.faces), number, scale=3, mirror=True)
    radius = np.average(np.linalg.norm(copy.triangles_center - copy.centroid, axis=1), weights=copy.area_faces)
    jitter = np.random.default_rng(number).normal(0, noise * radius, copy.vertices.shape)
    return trimesh.Trimesh(copy.vertices * [1 + stretch, 1, 1] + jitter, copy.faces, process=False)


def leaks(bench, psb):
    """The recipe of docs/duplicates.md, on every 18th model of PSB."""
    names = psb.ids[::18]
    meshes = [trimesh.load_mesh(bench.data / "psb/db" / name, process=False) for name in names]
    for stretch, noise in ((0.1, 0), (0.05, 0.003), (0, 0.01)):
        copies = [disguised(mesh, number, stretch, noise) for number, mesh in enumerate(meshes)]
        index = crowd(bench, "leaks", len(names), copies.__getitem__)
        groups = distsub.duplicates(index, psb, mirrored=True, rescaled=True, tolerance=0.1)["groups"]
        group_of = {name: group for group in groups for name in group}
        grouped = sum(name in group_of.get(f"{number:05d}.stl", ()) for number, name in enumerate(names))
        nearest = [answer["matches"][0] for answer in psb.query(copies, k=1)]
        first = sum(match["id"] == name for match, name in zip(nearest, names, strict=True))
        distances = np.percentile([match["distance"] for match in nearest], [50, 95]).round(3)
        print(
            f"  stretch {stretch}, noise {noise}: of {len(names)}, {len(groups)} groups, {grouped} with the original; "
            f"query ranks it first for {first}, at distances of {distances} (median, 95 %)",
            flush=True,
        )


def main(bench):
    cad(bench)
    confirming(bench)
    growth(bench)
    leaks(bench, bench.psb())
