"""Thesis chapters 4 and 5 and the fusion paper, on any labelled gallery of faces."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from distsub.errors import DistsubError
from distsub.experiments.sweep import variant
from distsub.experiments.thesis.study import Study
from distsub.locations import Location
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pages.recognition import histograms, roc
from distsub.report import Section, Table
from distsub.runtime.cluster import Cluster

# Published rank-1 rates, on other data: 3D_RMA with four enrolled, FRGC v1 with one, FRGC v2 with one.
_TABLE_4_2 = {
    "cloud-dft": 95.86, "cloud-ica": 99.79, "cloud-nmf": 99.79, "depth-dft": 98.24, "depth-dct": 96.58,
    "depth-block-dft": 98.76, "depth-block-dct": 98.24, "depth-block-dft-vote": 98.13, "depth-block-dct-vote": 97.82,
    "depth-ica": 96.79, "depth-nmf": 94.43, "voxel-dft": 98.34,
}  # fmt: skip
_TABLES_4_4_AND_4_5 = {
    "cloud": (87.71, 80.07), "cloud-nmf": (85.13, 86.34), "cloud-ica": (85.66, 88.31), "depth": (55.99, 57.82),
    "depth-dct": (78.53, 76.14), "depth-dft": (75.95, 73.97), "depth-ica": (72.46, 67.25), "depth-nmf": (71.55, 62.68),
    "voxel-dft": (64.26, 72.67), "normals": (89.07, 83.79), "shape-index": (90.06, 75.30),
    "principal-directions": (91.88, 80.35), "mean-curvature": (87.41, 72.56), "gaussian-curvature": (84.37, 70.78),
}  # fmt: skip
_RAW = ("cloud", "depth", "normals", "shape-index", "principal-directions", "mean-curvature", "gaussian-curvature")
_PAPER = [
    "cloud-ica",
    "cloud-nmf",
    "depth-dft",
    "depth-dct",
    "depth-block-dft",
    "depth-block-dct",
    "depth-ica",
    "voxel-dft",
]
_PAPER_FUSIONS = {6: _PAPER, 7: _PAPER[:2], 8: [*_PAPER[:2], "depth-block-dct"], 9: _PAPER[2:]}
_MASKS = ("ellipse", "gaussian", "super-gaussian", "raised-cosine")
_MASK_SHAPES = [{"mask_y": y, "mask_a": size, "mask_b": size} for y in (5, 25) for size in (40, 60)]


def _own_gallery(study: Study, gallery: Gallery) -> Iterator[Section]:
    counts = list(range(1, min(study.samples, 5)))
    names = list(gallery.manifest.methods)
    runs = {count: study.run(gallery, names, count) for count in counts}
    found = {count: {each["method"]: each for each in run.results} for count, run in runs.items()}

    def by_count(name: str, some: list[int]) -> list[float]:
        return [found[count][name]["rank1"] for count in some]

    def header(some: list[int]) -> list[str]:
        return [f"{count} enrolled" for count in some]

    rows = [
        (name, *by_count(name, counts[-1:]), published) for name, published in (_TABLE_4_2 | {"face": None}).items()
    ]
    yield Table("Table 4.2: rank 1", ["method", *header(counts[-1:]), "published, 3D_RMA"], rows, decimals=2)
    rows = [(name, *by_count(name, counts), published[0]) for name, published in _TABLES_4_4_AND_4_5.items()]
    yield Table(
        "Table 4.4: rank 1 by samples enrolled",
        ["method", *header(counts), "published, FRGC v1, 1 enrolled"],
        rows,
        decimals=2,
    )
    several = counts[1:] or counts
    yield Table(
        "Paper, table 3: rank 1",
        ["method", *header(several)],
        [(name, *by_count(name, several)) for name in _PAPER],
        decimals=2,
    )
    for number, count in zip((4, 5), several, strict=False):
        rates = [(name, *(found[count][name][key] for key in ("eer", "frr", "far"))) for name in _PAPER]
        yield Table(
            f"Paper, table {number}: verification with {count} enrolled",
            ["method", "EER", "FRR", "FAR"],
            rates,
            decimals=2,
        )
    yield histograms("Paper, figure 5: distances by cloud-ica", runs[several[0]].folds["cloud-ica"][0])
    yield roc("Paper, figure 6: ROC", [found[several[0]][name] for name in _PAPER])
    for number, experts in _PAPER_FUSIONS.items():
        rows = [("best alone", *(max(found[count][name]["rank1"] for name in experts) for count in several[:2]))]
        rows += [
            (rule, *(study.rank1(gallery, experts, count, fuse=rule)[-1] for count in several[:2]))
            for rule in ("vote", "borda", "sum")
        ]
        yield Table(
            f"Paper, table {number}: fusion",
            ["rule", *header(several[:2])],
            rows,
            f"Of {', '.join(experts)}.",
            decimals=2,
        )


def _population_apart(study: Study) -> Iterator[Section]:
    """As on FRGC v2: a third of the people train every basis and step, and the others enrol one scan each."""
    training, tested = np.split(study.people, [len(study.people) // 3])
    note = f"Fitted on {len(training)} people; {len(tested)} others enrol their first scan."
    experts = [variant(f"{name}-pca", step="lda") if name in _RAW else name for name in _TABLES_4_4_AND_4_5]
    plain = [f"{image}-{subspace}" for image in ("depth", "warped") for subspace in ("dft", "pca")]
    masked = {
        key: [variant(f"warped-{key[0]}", mask=key[1], **shape) for shape in _MASK_SHAPES]
        for key in product(("dft", "pca"), _MASKS)
    }
    everything = list(dict.fromkeys(["face", *experts, *plain, *(name for names in masked.values() for name in names)]))
    gallery = study.indexed("index-apart", everything, fit_on=study.listing(training))
    rank1 = dict(zip(everything, study.rank1(gallery, everything, 1, tested, folds=1), strict=True))
    rows = [
        (name, rank1[name], published[1]) for name, published in zip(experts, _TABLES_4_4_AND_4_5.values(), strict=True)
    ]
    yield Table(
        "Table 4.5: rank 1",
        ["method", "here", "published, FRGC v2"],
        [*rows, ("face", rank1["face"], None)],
        note,
        decimals=2,
    )
    fused = [
        (rule, study.rank1(gallery, experts, 1, tested, folds=1, fuse=rule)[-1], published)
        for rule, published in (("sum", 93.56), ("product", 93.08), ("sfbs", 95.45))
    ]
    rows = [("best alone", max(rank1[name] for name in experts), 88.31), *fused]
    yield Table("Table 4.6: fusion", ["rule", "here", "published, with texture"], rows, note, decimals=2)
    warping = [(image, rank1[f"{image}-dft"], rank1[f"{image}-pca"]) for image in ("depth", "warped")]
    yield Table("Table 5.1: warping", ["image", "DFT", "PCA"], warping, note, decimals=2)
    best = [
        (each, rank1[f"warped-{each}"], *(max(rank1[name] for name in masked[each, mask]) for mask in _MASKS))
        for each in ("dft", "pca")
    ]
    remark = f"{note} As in the thesis, each is the best of its shapes ({len(_MASK_SHAPES)} here) on the test scans."
    yield Table("Table 5.2: masks", ["features", "unmasked", *_MASKS], best, remark, decimals=2)


def blocks(source: Location, work: Path, cluster: Cluster, labels: str | None = None) -> Iterator[Section]:
    study = Study("face", source, work, cluster, labels)
    gallery = study.begin(["face", *_TABLE_4_2, *_TABLES_4_4_AND_4_5])
    if len(study.people) < 9 or study.samples < 2:
        raise DistsubError(f"{source}: the tables need at least nine people with two scans each")
    yield from _own_gallery(study, gallery)
    yield from _population_apart(study)
