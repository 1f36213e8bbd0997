"""`duplicates` on real CAD parts, the cost of confirming a pair, and its growth with the number of copies."""

import shutil
import time
from pathlib import PurePosixPath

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
    distsub.index(source, bench.work / f"{name}-{count}-index")
    return bench.work / f"{name}-{count}-index"


def growth(bench):
    few = [parts.bracket(), parts.plate(), parts.filleted(2)]
    crowds = {
        "identical": (300, lambda number: few[number % 3]),
        "turned": (300, lambda number: moved(few[number % 3], number)),
        "near": (30, lambda number: moved(parts.plate(3 + number / 500, 24, at=(40, 10 + number % 5 / 10)), number)),
    }
    for name, (count, make) in crowds.items():
        small = best(command("duplicates", crowd(bench, name, count, make)), 2)
        large = best(command("duplicates", crowd(bench, name, 10 * count, make)), 1)
        show(f"{10 * count:,} {name} copies, as a command", large, f"{count:,} of them", small)


def main(bench):
    cad(bench)
    confirming(bench)
    growth(bench)
