"""How many of the plates that hold a part it finds, and what parts cost. Each plate is one STL of up to 8 parts."""

import shutil
import time
from collections import Counter, defaultdict

import numpy as np
import trimesh

import distsub
from benchmarks.common import best, show
from tests.helpers import moved
from tests.shapes.parts.plates import plate

COLLECTIONS = {"cad/library": "*.stl", "cad/printer": "*.stl", "cad/exports": "*.stl", "psb/db": "*.off"}
PARTS = 150
PLATES = 100
ONE_CORE = {"workers": 1, "progress": False}


def make_gallery(source, pattern, folder, rng):
    """The parts and plates of them; and for each part, how often each plate holds it."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "parts").mkdir(parents=True)
    (folder / "plates").mkdir()
    parts = {}
    for path in rng.permutation(sorted(source.rglob(pattern)))[:PARTS]:
        mesh = trimesh.load_mesh(path, process=False)
        if len(mesh.faces):
            name = f"parts/{len(parts):03}{path.suffix}"
            parts[name] = mesh
            shutil.copy(path, folder / name)
    holders = defaultdict(dict)
    for number in range(PLATES):
        name = f"plates/{number:03}.stl"
        for part in rng.choice(list(parts), rng.integers(2, 9), replace=False).tolist():
            holders[part][name] = int(rng.choice([1, 1, 2, 3]))
        meshes = [parts[part] for part, plates in holders.items() for _ in range(plates.get(name, 0))]
        laid = plate([meshes[at] for at in rng.permutation(len(meshes))], number)
        (moved(laid, number) if number % 2 else laid).export(folder / name)
    return holders


def with_like_parts(holders, groups):
    """For each part, how often each plate holds it or another of its group."""
    counts = {part: Counter(plates) for part, plates in holders.items()}
    for group in groups:
        members = [part for part in group if part in holders]
        counts |= {part: sum((Counter(holders[each]) for each in members), Counter()) for part in members}
    return counts


def share(outcomes):
    return f"{100 * np.mean(outcomes):.1f} % of {len(outcomes)}"


def collection(bench, name, pattern):
    folder = bench.work / "plates"
    holders = make_gallery(bench.data / name, pattern, folder / "source", np.random.default_rng(0))
    seconds = {}
    for parts in (False, True):
        shutil.rmtree(folder / f"index-{parts}", ignore_errors=True)
        start = time.perf_counter()
        summary = distsub.index(folder / "source", folder / f"index-{parts}", parts=parts, **ONE_CORE)
        seconds[parts] = time.perf_counter() - start
    wholes, index = (distsub.Index(folder / f"index-{parts}") for parts in (False, True))
    # No distance tells a part from its mirror image, or from another size of it.
    one_shape = distsub.duplicates(wholes, mirrored=True, rescaled=True, tolerance=0.01, **ONE_CORE)
    alike = with_like_parts(holders, one_shape["groups"])

    def found(searched, part):
        """The first so many plates as hold its shape."""
        [answer] = searched.query(folder / "source" / part, include="plates", k=len(alike[part]))
        return {match["id"]: match for match in answer["matches"]}

    without, with_parts = ({part: found(each, part) for part in holders} for each in (wholes, index))
    copies = distsub.duplicates(index, **ONE_CORE)
    contained = {(each["id"], each["container"]): each["copies"] for each in copies["contained"]}
    counts = with_like_parts(holders, copies["groups"])
    pairs = [(part, plate) for part, plates in holders.items() for plate in plates]
    print(f"  {name}: {summary['parts']:,} parts in {summary['models']} files")
    print(f"    plates found: {share([plate in with_parts[part] for part, plate in pairs])}")
    counted = [with_parts[part].get(plate, {}).get("copies") == counts[part][plate] for part, plate in pairs]
    print(f"    with `copies` as laid out: {share(counted)}")
    print(f"    without --parts: {share([plate in without[part] for part, plate in pairs])}")
    print(f"    named by duplicates: {share([pair in contained for pair in pairs])}")
    print(f"    with the right count: {share([contained.get(pair) == counts[pair[0]][pair[1]] for pair in pairs])}")
    show("index --parts", seconds[True], "index", seconds[False])
    some = [folder / "source" / part for part in list(holders)[:20]]
    times = [best(lambda each=each: [each.query(file) for file in some]) / len(some) for each in (index, wholes)]
    show("a query of an open index with parts", times[0], "without", times[1])


def main(bench):
    for name, pattern in COLLECTIONS.items():
        collection(bench, name, pattern)
