"""Thesis chapter 6, from a folder of the Princeton Shape Benchmark."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from distsub.arrays import Array, spans
from distsub.errors import DistsubError
from distsub.evaluation.retrieval import RECALLS
from distsub.experiments.sweep import variant
from distsub.formats import read_mesh
from distsub.kinds.base import kind_named
from distsub.locations import Location
from distsub.pipeline.files.read import load
from distsub.pipeline.files.source import Source
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.indexing.recipe import IndexOptions
from distsub.pipeline.indexing.run import update_index
from distsub.pipeline.pages.retrieval import basis_shapes
from distsub.pipeline.scores.retrieval import EvaluateOptions, Outcome, evaluate_retrieval
from distsub.report import Chart, Section, Table
from distsub.runtime.cluster import Cluster
from distsub.shapes.cropping import cropped_shares

# The published figures. Table 6.2: per cent of models cropped, and the mean per cent of area lost.
_BOXES = {
    2.0: (52.26, 2.34),
    2.5: (23.26, 0.50),
    3.0: (8.82, 0.15),
    3.5: (3.41, 0.05),
    4.0: (1.43, 0.02),
    4.5: (0.66, 0.01),
    5.0: (0.44, 0.01),
}
# Table 6.3: NN and then DCG, each at R = 16, 32 and 64, without and with class-based poses.
_FUNCTIONS = {
    "binary": "47.0 56.4 49.8 58.1 33.8 38.6 50.5 57.7 50.2 56.9 40.3 44.2",
    "dt": "48.1 60.4 51.8 63.9 55.1 67.8 52.0 61.6 54.8 64.5 55.5 65.6",
    "idt": "51.0 62.3 58.0 69.1 58.3 71.1 53.4 62.3 56.6 66.2 57.0 66.8",
    "gdt,sigma=1": "49.2 60.2 53.7 63.6 48.3 67.6 52.0 60.1 53.5 61.7 48.9 64.6",
    "gdt,sigma=3": "49.4 61.6 56.0 66.2 55.5 67.7 52.5 61.5 55.3 64.3 55.1 64.4",
    "gdt,sigma=6": "47.9 60.4 54.7 64.1 56.7 67.6 51.5 60.9 55.2 64.1 55.8 64.4",
    "gdt,sigma=10": "47.3 58.7 52.6 64.9 57.2 67.7 51.1 60.4 54.7 64.4 55.9 64.4",
    "ldt,k=2": "49.6 59.8 54.7 65.9 50.5 67.9 52.3 60.5 54.0 62.6 50.6 64.7",
    "ldt,k=5": "49.7 62.2 56.4 65.5 55.6 67.9 52.6 61.8 55.3 64.4 55.0 64.7",
    "ldt,k=10": "48.1 60.1 54.6 64.7 57.3 67.9 52.0 61.3 55.4 64.2 55.8 64.7",
}
_SUBSPACES = [("pca", 100), ("ica", 40), ("ica", 100), ("nmf", 70), ("nmf", 100)]
# Tables 6.4 to 6.6: NN and DCG for each subspace in turn, with each of these training poses.
_BY_RULE = {
    "min": (
        "6.4: the MIN rule",
        ("mbarr", "cbarr"),
        "61.2 61.6 61.7 61.5 57.8 59.8 58.4 59.2 62.1 61.2 62.6 61.4 61.0 61.1 60.3 60.7 62.0 61.5 61.7 61.0",
    ),
    "assignment": (
        "6.5: pose assignment",
        ("mbarr", "cbarr"),
        "63.2 63.4 63.5 63.4 66.2 65.0 66.4 64.8 66.5 65.5 66.5 65.6 66.3 64.9 66.9 64.7 66.8 65.0 66.9 65.0",
    ),
    "known": ("6.6: known poses", ("cbarr",), "70.0 68.3 69.6 68.6 72.4 68.9 70.3 68.9 71.4 69.2"),
}
# Tables 6.7 and 6.8: NN and DCG.
_ALONE = {"ica": (66.5, 65.5), "nmf": (66.8, 65.0), "pca": (63.2, 63.4)}
_FUSED = {"pca+ica": (67.0, 65.6), "pca+nmf": (65.9, 64.9), "ica+nmf": (67.3, 65.5), "pca+ica+nmf": (66.7, 65.5)}
_SCORES = ["NN", "FT", "ST", "DCG", "published NN", "published DCG"]
DIMENSIONS, RESOLUTIONS, POSES = (20, 40, 70, 100), (16, 32, 64), ("none", "mbarr", "cbarr")


def _scores(outcome: Outcome) -> list[float]:
    scores: list[float] = (100 * outcome.judged.scores.mean(0)[[0, 1, 2, 4]]).tolist()
    return scores


def _cropped(source: Source, names: Sequence[str]) -> list[Array]:
    files = (load(source, kind_named("shape"), name)[0] for name in names)
    return [cropped_shares(read_mesh(file.name, file.data, file.side_files), np.array(list(_BOXES))) for file in files]


def _box_table(gallery: Gallery, labels: str, cluster: Cluster) -> Table:
    names = [gallery.ids[at] for at in gallery.labels(labels).models]
    batches = cluster.gather(
        partial(_cropped, gallery.source), [names[span] for span in spans(len(names), 128)], 2e-3 * len(names)
    )
    rows = []
    for (box, published), shares in zip(_BOXES.items(), 100 * np.concatenate(batches).T, strict=True):
        lost = shares[~np.isnan(shares)]
        spread = [float(each(lost)) if len(lost) else None for each in (np.max, np.mean, np.median)]
        rows.append(
            (box, len(lost), 100 * len(lost) / len(shares), float(lost.sum()) / len(shares), *spread, *published)
        )
    header = [
        "box",
        "cropped",
        "% cropped",
        "mean % lost",
        "most",
        "mean if cropped",
        "median if cropped",
        "published % cropped",
        "published mean",
    ]
    return Table("Table 6.2: cropping by box size (training set)", header, rows, decimals=2)


def blocks(
    source: Location,
    work: Path,
    cluster: Cluster,
    resolutions: Sequence[int] = RESOLUTIONS,
    dimensions: Sequence[int] = DIMENSIONS,
) -> Iterator[Section]:
    train, test = (str(Path(source, "classification/v1/base", f"{name}.cla")) for name in ("train", "test"))
    if not (Path(train).is_file() and Path(test).is_file()):
        raise DistsubError(
            f"{source} is not a PSB folder: it needs db/, and train.cla and test.cla in classification/v1/base/"
        )

    def indexed(resolution: int, methods: list[str]) -> Gallery:
        options = IndexOptions(methods=methods, settings={"resolution": resolution}, fit_on=train)
        update_index(Path(source, "db"), work / f"index-resolution{resolution}", options, cluster)
        return Gallery(work / f"index-resolution{resolution}")

    def outcomes(
        gallery: Gallery, labels: str, methods: list[str], rule: str, fuse: str | None = None
    ) -> list[Outcome]:
        return evaluate_retrieval(
            gallery, EvaluateOptions(labels, methods=methods, rule=rule, fuse=fuse), cluster
        ).outcomes

    def name(subspace: str, dimension: int = 100, poses: str = "mbarr") -> str:
        return variant(subspace, dimension=dimension, poses=poses)

    swept = [*product(_ALONE, dimensions, POSES), *((*each, poses) for each in _SUBSPACES for poses in POSES[1:])]
    gallery = indexed(32, [name(*each) for each in swept])
    yield _box_table(gallery, train, cluster)

    rows: list[tuple[object, ...]] = []
    direct = [variant("direct", function=function) for function in _FUNCTIONS]
    for resolution in resolutions:
        voxels = indexed(resolution, direct)
        for function, method in zip(_FUNCTIONS, direct, strict=True):
            published = np.array(_FUNCTIONS[function].split(), float).reshape(2, 3, 2)[:, RESOLUTIONS.index(resolution)]
            for column, (poses, rule) in enumerate({"none": "cpca", "cbarr": "known"}.items()):
                [outcome] = outcomes(voxels, train, [method], rule)
                rows.append((function, resolution, poses, *_scores(outcome), *published[:, column].tolist()))
    yield Table(
        "Table 6.3: direct comparison of voxel functions (training set)", ["function", "R", "poses", *_SCORES], rows
    )

    for subspace in ("pca", "ica", "nmf"):
        lines: dict[str, tuple[Sequence[float], Sequence[float]]] = {}
        for poses in POSES:
            found = outcomes(
                gallery,
                train,
                [name(subspace, each, poses) for each in dimensions],
                "known" if poses == "cbarr" else "min",
            )
            lines[poses] = dimensions, [_scores(outcome)[-1] for outcome in found]
        yield Chart(f"Figure 6.11: {subspace.upper()} by dimension (training set)", "dimension", "DCG", lines)

    for rule, (title, trained, figures) in _BY_RULE.items():
        settings = [(*each, poses) for each in _SUBSPACES for poses in trained]
        found = outcomes(gallery, test, [name(*each) for each in settings], rule)
        pairs = np.array(figures.split(), float).reshape(-1, 2).tolist()
        rows = [
            (*setting, *_scores(outcome), *pair) for setting, outcome, pair in zip(settings, found, pairs, strict=True)
        ]
        yield Table(f"Table {title} (test set)", ["subspace", "dimension", "training poses", *_SCORES], rows)

    alone = dict(zip(_ALONE, outcomes(gallery, test, list(map(name, _ALONE)), "assignment"), strict=True))
    curves = {key: (RECALLS.tolist(), outcome.judged.precisions.mean(0).tolist()) for key, outcome in alone.items()}
    yield Chart("Figure 6.12: precision and recall (test set)", "recall", "precision", dict(curves))
    yield Table(
        "Table 6.7: the subspace rows (test set)",
        ["subspace", *_SCORES],
        [(key, *_scores(alone[key]), *_ALONE[key]) for key in _ALONE],
    )
    fused = {key: outcomes(gallery, test, list(map(name, key.split("+"))), "assignment", "sum")[-1] for key in _FUSED}
    yield Table(
        "Table 6.8: fusion of the subspaces (test set)",
        ["fusion", *_SCORES],
        [(key, *_scores(fused[key]), *_FUSED[key]) for key in _FUSED],
    )
    for subspace in ("pca", "ica", "nmf"):
        yield from basis_shapes(gallery, name(subspace))
