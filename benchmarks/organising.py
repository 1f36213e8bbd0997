"""`classify`, `evaluate --learn`, `clusters` and `split` on real collections, and their growth with the gallery."""

import csv
import shutil
from functools import partial

import numpy as np
import trimesh
from sklearn.cluster import HDBSCAN
from sklearn.cluster._hdbscan._tree import tree_to_labels
from sklearn.metrics import adjusted_rand_score

import distsub
from benchmarks.common import best, command, show
from benchmarks.robustness import planted_copy
from distsub.labels.csv import as_csv


def indexed(bench, name):
    """With the basis fitted on training models, where the collection names any."""
    index = bench.work / f"{name.replace('/', '-')}-lists"
    distsub.index(bench.data / name, index, fit_on="*/train" if name == "modelnet40" else None, top_k=10)
    return distsub.Index(index)


def class_of(name):
    return name.partition("/")[0]


def listing(path, classes):
    path.write_text(as_csv(["id", "class"], classes.items()))
    return path


def confident(result):
    band = result["calibration"][-1]
    return f"{band['accuracy']:.1f} % right of {band['suggestions']:,} suggestions at {band['at_least']} or more"


def learning(bench, index):
    result = distsub.classify(index, labels="*/train", queries="*/test")
    likeliest = np.mean([each["likeliest"] == class_of(each["id"]) for each in result["suggestions"]])
    print(f"  accuracy {result['accuracy']:.1f}, over classes {result['class_mean_accuracy']:.1f}", end="")
    print(f", with the likeliest class for none {100 * likeliest:.1f}; {confident(result)}")
    for row in distsub.evaluate(index, labels="*/test", learn="*/train")["results"]:
        print(f"  {row['method']}: mAP {row['map']:.1f}")

    train = {name: class_of(name) for name in index.ids if "/train/" in name}
    names = sorted(set(train.values()))
    for seed in range(3):
        rng = np.random.default_rng(seed)
        chosen = rng.choice(list(train), len(train) // 20, replace=False).tolist()
        wrong = {name: str(rng.choice([other for other in names if other != train[name]])) for name in chosen}
        doubtful = distsub.classify(index, labels=listing(bench.work / "labels.csv", train | wrong))["doubtful"]
        found = np.mean([each["id"] in wrong for each in doubtful[: len(wrong)]])
        print(f"  5 % of the labels wrong: {100 * found:.1f} % of them are among the 5 % most doubtful")

        left_out = rng.choice(names, 4, replace=False).tolist()
        known = listing(bench.work / "labels.csv", {name: own for name, own in train.items() if own not in left_out})
        result = distsub.classify(index, labels=known, queries="*/test")
        strangers = [each for each in result["suggestions"] if class_of(each["id"]) in left_out]
        none = np.mean([each["suggested"] is None for each in strangers])
        print(f"  without {', '.join(left_out)}: {confident(result)}; none for {100 * none:.0f} % of those")


def agreement(classes, found):
    """With the odd ones, which are at -1, as one family and as a family each."""
    each_alone = np.where(found < 0, -np.arange(1, len(found) + 1), found)
    return adjusted_rand_score(classes, found), adjusted_rand_score(classes, each_alone)


def families(name, index):
    classes = [class_of(each) for each in index.ids]
    result = distsub.clusters(index)
    number_of = {member: at for at, family in enumerate(result["families"]) for member in family["members"]}
    ours = agreement(classes, np.array([number_of.get(each, -1) for each in index.ids]))

    distances = distsub.feature_distances(index, index.gallery.method().models.read()).astype(float)
    theirs = []
    for samples in (1, 2, 3, 5, 10, 20):
        tree = HDBSCAN(min_samples=samples, metric="precomputed", copy=True).fit(distances)._single_linkage_tree_
        for size in (2, 3, 5, 8, 10, 15, 20, 30, 50, 80, 120):  # the tree is the slow part, and these do not change it
            theirs += [agreement(classes, tree_to_labels(tree, size, how)[0]) for how in ("eom", "leaf")]
    together, alone = np.max(theirs, axis=0)
    print(f"  {name}: {len(result['families'])} families, {len(result['odd'])} odd; adjusted Rand index", end="")
    print(
        f" {ours[0]:.3f} against HDBSCAN's best {together:.3f}; each odd one alone, {ours[1]:.3f} against {alone:.3f}"
    )


def leaks(bench, name, index, planted=()):
    pairs = list(planted)
    for loosely in (False, True):
        found = distsub.duplicates(index, mirrored=loosely, rescaled=loosely)
        pairs += [(group[0], other) for group in found["groups"] for other in group[1:]]
        pairs += [tuple(near["ids"]) for near in found["near"]]
    across = 0
    missed = 0
    for seed in range(5):
        result = distsub.split(index, bench.work / "split.csv", seed=seed)
        with (bench.work / "split.csv").open(newline="") as file:
            side = {row["id"]: row["split"] for row in csv.DictReader(file)}
        across += sum(side[first] != side[second] for first, second in pairs)
        missed = max(missed, *(abs(each["share"] - each["wanted"]) for each in result["sides"]))
    count = len(set(map(frozenset, pairs)))
    print(f"  {name}, 5 seeds: {across} of {count} pairs lie across; shares are within {missed:.2f} points")


def planted_psb(bench):
    source = bench.work / "psb-planted"
    shutil.rmtree(source, ignore_errors=True)
    shutil.copytree(bench.data / "psb/db", source)
    (source / "copies").mkdir()
    planted = []
    for number, path in list(enumerate(sorted(source.rglob("*.off"), key=str)))[::9]:
        copy = planted_copy(trimesh.load_mesh(path, process=False), number, source / "copies")
        planted.append(tuple(each.relative_to(source).as_posix() for each in (path, copy)))
    distsub.index(source, bench.work / "psb-planted-index")
    return bench.work / "psb-planted-index", planted


def timings(bench, count):
    """Of each verb, from Python and as a command. Half of the models are labelled."""
    index = bench.work / f"index-{count}-lists"
    distsub.index(bench.gallery(count), index, top_k=10)
    labels = listing(bench.work / "labels.csv", {name: class_of(name) for name in distsub.Index(index).ids[::2]})
    out = bench.work / "split.csv"
    calls = {
        "classify": (partial(distsub.classify, index, labels=labels), command("classify", index, "--labels", labels)),
        "clusters": (partial(distsub.clusters, index), command("clusters", index)),
        "split": (partial(distsub.split, index, out), command("split", index, out)),
    }
    return {
        f"{verb}, {how}": best(call, 2)
        for verb, both in calls.items()
        for how, call in zip(("Python", "command"), both, strict=True)
    }


def growth(bench, count):
    small, large = timings(bench, count), timings(bench, 10 * count)
    for name in small:
        show(f"{name}, {10 * count:,} models", large[name], f"{count:,} models", small[name])


def main(bench):
    learning(bench, indexed(bench, "modelnet40"))
    for name in ("shrec11", "modelnet40", "cad/library"):
        families(name, indexed(bench, name))
    leaks(bench, "cad/printer", indexed(bench, "cad/printer"))
    leaks(bench, "PSB with planted copies", *planted_psb(bench))
    growth(bench, 2000)
