"""Thesis chapter 6, from a folder of the Princeton Shape Benchmark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.evaluation.retrieval import RECALLS, SCORES, QueryScores
from distsub.formats import read_mesh
from distsub.kinds.base import InputFile
from distsub.kinds.method import KNOWN_POSES
from distsub.kinds.registry import with_settings
from distsub.kinds.study import Study, StudyIndex
from distsub.report import Chart, Section, Table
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
_PUBLISHED_RESOLUTIONS = (16, 32, 64)
_TRAINING_POSES = ("none", "mbarr", "cbarr")
#: What table 6.3 and figure 6.11 are measured at.
RESOLUTIONS = _PUBLISHED_RESOLUTIONS
DIMENSIONS = (20, 40, 70, 100)


@dataclass(frozen=True)
class _Benchmark:
    study: Study
    train: Path
    test: Path

    def index(self, resolution: int, methods: Sequence[str]) -> StudyIndex:
        models = Path(self.study.source, "db")
        name = f"index-resolution{resolution}"
        return self.study.index(name, methods, source=models, settings={"resolution": resolution}, fit_on=self.train)


def _method(subspace: str, dimension: int = 100, poses: str = "mbarr") -> str:
    return with_settings(subspace, dimension=dimension, poses=poses)


def _percent(found: QueryScores) -> list[float]:
    """The first four of _SCORES."""
    means = dict(zip(SCORES, (100 * found.scores.mean(0)).tolist(), strict=True))
    return [means[key] for key in ("nn", "ft", "st", "dcg")]


def _cropped(file: InputFile) -> Array:
    return cropped_shares(read_mesh(file.name, file.data, file.side_files), np.array(list(_BOXES)))


def _table_6_2(psb: _Benchmark, index: StudyIndex) -> Table:
    by_box = 100 * np.transpose(index.map_files(_cropped, psb.train))
    rows = []
    for (box, published), shares in zip(_BOXES.items(), by_box, strict=True):
        lost = shares[~np.isnan(shares)]
        spread: list[float | None] = [None] * 3
        if len(lost):
            spread = [float(lost.max()), float(lost.mean()), float(np.median(lost))]
        rows.append(
            (box, len(lost), 100 * len(lost) / len(shares), float(lost.sum()) / len(shares), *spread, *published)
        )
    header = ["box", "cropped", "% cropped", "mean % lost", "most", "mean if cropped", "median if cropped"]
    header += ["published % cropped", "published mean"]
    return Table("Table 6.2: cropping by box size (training set)", header, rows, decimals=2)


def _table_6_3(psb: _Benchmark) -> Table:
    methods = {function: with_settings("direct", function=function) for function in _FUNCTIONS}
    rows = []
    for resolution in RESOLUTIONS:
        index = psb.index(resolution, list(methods.values()))
        for function, method in methods.items():
            figures = np.array(_FUNCTIONS[function].split(), float).reshape(2, 3, 2)
            unposed, posed = figures[:, _PUBLISHED_RESOLUTIONS.index(resolution)].T.tolist()
            for poses, rule, published in (("none", "cpca", unposed), ("cbarr", KNOWN_POSES, posed)):
                [found] = index.retrieval(psb.train, [method], rule)
                rows.append((function, resolution, poses, *_percent(found), *published))
    header = ["function", "R", "poses", *_SCORES]
    return Table("Table 6.3: direct comparison of voxel functions (training set)", header, rows)


def _figure_6_11(psb: _Benchmark, index: StudyIndex, subspace: str) -> Chart:
    lines: dict[str, tuple[Sequence[float], Sequence[float]]] = {}
    for poses in _TRAINING_POSES:
        methods = [_method(subspace, dimension, poses) for dimension in DIMENSIONS]
        rule = KNOWN_POSES if poses == "cbarr" else "min"
        lines[poses] = (DIMENSIONS, [_percent(found)[-1] for found in index.retrieval(psb.train, methods, rule)])
    return Chart(f"Figure 6.11: {subspace.upper()} by dimension (training set)", "dimension", "DCG", lines)


def _tables_6_4_to_6_6(psb: _Benchmark, index: StudyIndex) -> Iterator[Table]:
    for rule, (title, training_poses, figures) in _BY_RULE.items():
        settings = [
            (subspace, dimension, poses) for (subspace, dimension), poses in product(_SUBSPACES, training_poses)
        ]
        scores = index.retrieval(psb.test, [_method(*each) for each in settings], rule)
        published = np.array(figures.split(), float).reshape(-1, 2).tolist()
        rows = [
            (*each, *_percent(found), *theirs) for each, found, theirs in zip(settings, scores, published, strict=True)
        ]
        yield Table(f"Table {title} (test set)", ["subspace", "dimension", "training poses", *_SCORES], rows)


def _alone_and_fused(psb: _Benchmark, index: StudyIndex) -> Iterator[Section]:
    scores = index.retrieval(psb.test, [_method(subspace) for subspace in _ALONE], "assignment")
    curves: dict[str, tuple[Sequence[float], Sequence[float]]] = {}
    rows = []
    for (subspace, published), found in zip(_ALONE.items(), scores, strict=True):
        curves[subspace] = (RECALLS.tolist(), found.precisions.mean(0).tolist())
        rows.append((subspace, *_percent(found), *published))
    yield Chart("Figure 6.12: precision and recall (test set)", "recall", "precision", curves)
    yield Table("Table 6.7: the subspace rows (test set)", ["subspace", *_SCORES], rows)

    rows = []
    for fusion, published in _FUSED.items():
        methods = [_method(subspace) for subspace in fusion.split("+")]
        *_, fused = index.retrieval(psb.test, methods, "assignment", fuse="sum")
        rows.append((fusion, *_percent(fused), *published))
    yield Table("Table 6.8: fusion of the subspaces (test set)", ["fusion", *_SCORES], rows)


def chapter_6(study: Study) -> Iterator[Section]:
    study.refuse("labels", "queries")
    classification = Path(study.source, "classification/v1/base")
    psb = _Benchmark(study, classification / "train.cla", classification / "test.cla")
    if not (psb.train.is_file() and psb.test.is_file()):
        raise DistsubError(
            f"{study.source} is not a PSB folder: it needs db/, and train.cla and test.cla in classification/v1/base/"
        )
    methods = [_method(*each) for each in product(_ALONE, DIMENSIONS, _TRAINING_POSES)]
    methods += [_method(*subspace, poses) for subspace, poses in product(_SUBSPACES, ("mbarr", "cbarr"))]
    index = psb.index(32, methods)

    yield _table_6_2(psb, index)
    yield _table_6_3(psb)
    for subspace in ("pca", "ica", "nmf"):
        yield _figure_6_11(psb, index, subspace)
    yield from _tables_6_4_to_6_6(psb, index)
    yield from _alone_and_fused(psb, index)
    for subspace in ("pca", "ica", "nmf"):
        yield from index.basis_pictures(_method(subspace))
