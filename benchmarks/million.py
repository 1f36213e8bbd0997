"""A million models: `scale`, then lists, queries and a night on its index. It takes 45 GB of disk and an hour.

The figures of `scale` are kept in the work folder, so that a second run starts after it.
"""

import json
import shutil
from functools import partial
from itertools import islice

import distsub
from benchmarks.common import best, command, show, used_by
from distsub.pipeline.pairs.nearest import _tile_lists
from distsub.pipeline.pairs.tiles import Tiling

MODELS = 1_000_000
K = 10
RECALL = 0.99
TILES = 40


def scaled(bench):
    figures = bench.work / f"scale-{MODELS}.json"
    if not figures.exists():
        figures.write_text(command("scale", bench.work, "--size", MODELS, "--json")().stdout)
    [run] = json.loads(figures.read_text())["runs"]
    for name, usage in run["stages"].items():
        print(f"  {name}: { {key: round(value) for key, value in usage.items()} }")
    return run["stages"]


def exact_seconds(index):
    """From a sample of tiles, on every core."""
    indexed = distsub.Index(index).gallery.method()
    tiling = Tiling(indexed.matcher, indexed.models).in_storage_order()
    tiles = list(islice(tiling, 1, 1 + TILES))
    work = partial(_tile_lists, indexed.matcher, K, False)
    cluster = distsub.Cluster(progress=False)
    return best(lambda: cluster.gather(work, tiles, seconds=0), 2) * len(tiling) / TILES


def queries(bench, index):
    """Of models that neither gallery has."""
    many = sorted(bench.work.glob("million-spare/*/*.ply"))[::5]
    files = many[::10]
    small = command("query", bench.index(2000), files[0])
    large = command("query", index, files[0], "--recall", RECALL)
    show(f"a cold query at recall {RECALL}", best(large, 7), "an exact one at 2,000 models", best(small, 7))
    opened = distsub.Index(index)
    first = best(lambda: [opened.query(file, recall=RECALL) for file in files], 1) / len(files)
    again = best(lambda: [opened.query(file, recall=RECALL) for file in files]) / len(files)
    exact = best(lambda: opened.query(files[0]), 2)
    show("a warm query, with its cells yet to read", first, "exact", exact)
    show("a warm query, with its cells in memory", again, "exact", exact)
    pairs = zip(opened.query(many, recall=RECALL), opened.query(many), strict=True)
    hits = sum(match in true["matches"] for found, true in pairs for match in found["matches"])
    print(f"  {len(many)} new models found {hits / (K * len(many)):.1%} of their nearest")


def night(bench, source, index, full_seconds):
    olds = sorted(source.glob("*/*.ply"), key=str)[::1000]
    for new, old in zip(sorted(bench.work.glob("million-spare/*/*.ply")), olds, strict=True):
        shutil.copy(new, old)
    result, usage = used_by("index", source, index)
    show(f"a night with {result['changed']:,} changed", usage["seconds"], "the full build with its lists", full_seconds)
    print(f"  {result['neighbour_rows']:,} lists, {result['measured_recall']}; {usage}")
    print(f"  a night with no change: {used_by('index', source, index)[1]}")


def main(bench):
    stages = scaled(bench)
    source, index = bench.gallery(MODELS), bench.work / f"index-{MODELS}"
    show(f"top {K} at recall {RECALL}", stages["top 10"]["seconds"], f"exact, from {TILES} tiles", exact_seconds(index))
    result, usage = used_by("index", source, index, "--top-k", K, "--recall", RECALL)
    print(f"  keeping cells and lists: {result['measured_recall']}; {usage}", flush=True)
    distsub.synth(bench.work / "million-spare", count=MODELS // 1000, seed=1)
    queries(bench, index)
    night(bench, source, index, stages["index"]["seconds"] + usage["seconds"])
