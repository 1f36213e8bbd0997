"""Whole commands beside what they cannot do without."""

import shutil
import subprocess
import sys

import numpy as np

import distsub
from benchmarks.common import best, command, show
from benchmarks.matching import pair_seconds


def main(bench):
    index, out = bench.index(20_000), bench.work / "out.zarr"
    kernel = pair_seconds(distsub.Index(index).gallery.method(), 2048) * 20_000**2 / 2
    for name, options in (("dense", []), ("top 10", ["--top-k", 10])):
        seconds = best(command("distances", index, out, "--workers", 2, *options), 2)
        shutil.rmtree(out)
        show(f"distances, 20,000 models, 2 workers, {name}", seconds, "its bare kernel on one core", kernel)

    chair = min(bench.gallery(2000).rglob("chair*.ply"))
    starting = best(lambda: subprocess.run([sys.executable, "-c", "import numpy, zarr, numba"], check=True), 7)
    show(
        "query, cold, 2,000 models",
        best(command("query", bench.index(2000), chair), 7),
        "starting Python with NumPy, Zarr, Numba",
        starting,
    )

    opened = distsub.Index(bench.index(100_000))
    features = opened.gallery.method().models.read().view(np.int32)
    show(
        "one query from Python, 100,000 models",
        best(lambda: opened.query(chair), 10),
        "reading its features from memory",
        best(features.max, 10),
    )
