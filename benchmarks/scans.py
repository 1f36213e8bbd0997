"""Simulated scans of PSB's test meshes against the index of all PSB, and a cloud of 20 million points."""

import numpy as np
import trimesh

import distsub
from benchmarks.common import best, command, show
from tests.helpers import scanned, turned

SCANS = {"10,000 points": {}, "the same with a fifth cut off": {"cut": 0.2}, "500 points": {"count": 500}}
LARGE = 20_000_000


def ranks(psb, source, names, **options):
    """For a scan of each model, where that model or a copy of it comes among the first ten; else 10."""
    groups = distsub.duplicates(psb, mirrored=True, rescaled=True, progress=False)["groups"]
    copies = {name: set(group) for group in groups for name in group}
    meshes = (trimesh.load_mesh(source / name, process=False) for name in names)
    scans = (turned(scanned(mesh, seed=seed, **options), seed) for seed, mesh in enumerate(meshes))
    found = []
    for name, answer in zip(names, psb.query(scans), strict=True):
        is_own = [match["id"] in copies.get(name, {name}) for match in answer["matches"]]
        found.append([*is_own, True].index(True))
    return np.array(found)


def main(bench):
    psb = bench.psb()
    names = [psb.ids[at] for at in psb.gallery.labels(bench.split("test")).models]
    for title, options in SCANS.items():
        found = ranks(psb, bench.data / "psb/db", names, **options)
        first, listed = 100 * np.mean(found == 0), 100 * np.mean(found < 10)
        print(f"  {title}, {len(names)} scans: {first:.1f} % find their mesh first, {listed:.1f} % in the top 10")

    points = scanned(trimesh.load_mesh(bench.data / "psb/db" / names[0], process=False), LARGE)
    path = bench.work / "large-scan.ply"
    trimesh.PointCloud(points).export(path)
    query = command("query", bench.work / "psb", path, "-k", 1)
    assert names[0] in query().stdout
    show(
        f"a cold query with {LARGE:,} points",
        best(query, 1),
        "trimesh loading them",
        best(lambda: trimesh.load(path), 1),
    )
    path.unlink()
