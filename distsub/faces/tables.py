"""Thesis chapters 4 and 5 and the fusion paper, on any labelled gallery of faces."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from distsub.errors import DistsubError
from distsub.evaluation.recognition import RecognitionScores
from distsub.kinds.population import Population
from distsub.kinds.registry import with_settings
from distsub.kinds.study import Study
from distsub.report import Section, Table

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
_FUSIONS_4_6 = {"sum": 93.56, "product": 93.08, "sfbs": 95.45}
_TRANSFORMS = ("dft", "pca")
_MOST_ENROLLED = 4

_table = partial(Table, decimals=2)
#: Scores by the number of scans enrolled.
Runs = dict[int, RecognitionScores]


def _enrolled(counts: Sequence[int]) -> list[str]:
    return [f"{count} enrolled" for count in counts]


def _rank1(runs: Runs, method: str) -> list[float]:
    return [run.rows[method]["rank1"] for run in runs.values()]


def _chapter_4(runs: Runs) -> Iterator[Section]:
    most = max(runs)
    published: dict[str, float | None] = {**_TABLE_4_2, "face": None}
    rows = [(name, runs[most].rows[name]["rank1"], theirs) for name, theirs in published.items()]
    yield _table("Table 4.2: rank 1", ["method", *_enrolled([most]), "published, 3D_RMA"], rows)

    by_count = [(name, *_rank1(runs, name), theirs) for name, (theirs, _) in _TABLES_4_4_AND_4_5.items()]
    header = ["method", *_enrolled(list(runs)), "published, FRGC v1, 1 enrolled"]
    yield _table("Table 4.4: rank 1 by samples enrolled", header, by_count)


def _paper(population: Population, runs: Runs) -> Iterator[Section]:
    rows = [(name, *_rank1(runs, name)) for name in _PAPER]
    yield _table("Paper, table 3: rank 1", ["method", *_enrolled(list(runs))], rows)

    counts = list(runs)[:2]
    for number, count in enumerate(counts, 4):
        found = [runs[count].rows[name] for name in _PAPER]
        errors = [(row["method"], row["eer"], row["frr"], row["far"]) for row in found]
        title = f"Paper, table {number}: verification with {count} enrolled"
        yield _table(title, ["method", "EER", "FRR", "FAR"], errors)
    yield runs[counts[0]].histograms("Paper, figure 5: distances by cloud-ica", "cloud-ica")
    yield runs[counts[0]].roc("Paper, figure 6: ROC", _PAPER)

    for number, methods in _PAPER_FUSIONS.items():
        best = [max(runs[count].rows[name]["rank1"] for name in methods) for count in counts]
        rows = [("best alone", *best)]
        for fusion in ("vote", "borda", "sum"):
            fused = [population.scores(methods, count, fuse=fusion).rank1[-1] for count in counts]
            rows.append((fusion, *fused))
        yield _table(f"Paper, table {number}: fusion", ["rule", *_enrolled(counts)], rows, f"Of {', '.join(methods)}.")


def _with_subspace(name: str) -> str:
    """Table 4.5 gives PCA and LDA to the representations that table 4.4 compares directly."""
    return with_settings(f"{name}-pca", step="lda") if name in _RAW else name


def _masked(transform: str, mask: str) -> list[str]:
    return [with_settings(f"warped-{transform}", mask=mask, **shape) for shape in _MASK_SHAPES]


def _chapter_5(rank1: dict[str, float], note: str) -> Iterator[Section]:
    warping = [(image, rank1[f"{image}-dft"], rank1[f"{image}-pca"]) for image in ("depth", "warped")]
    yield _table("Table 5.1: warping", ["image", "DFT", "PCA"], warping, note)

    rows = []
    for transform in _TRANSFORMS:
        best = [max(rank1[name] for name in _masked(transform, mask)) for mask in _MASKS]
        rows.append((transform, rank1[f"warped-{transform}"], *best))
    remark = f"{note} As in the thesis, each is the best of its shapes ({len(_MASK_SHAPES)} here) on the test scans."
    yield _table("Table 5.2: masks", ["features", "unmasked", *_MASKS], rows, remark)


def _training_apart(population: Population) -> Iterator[Section]:
    """As on FRGC v2: a third of the people train every basis and step, and the others enrol one scan each."""
    training, tested = np.split(population.people, [len(population.people) // 3])
    note = f"Fitted on {len(training)} people; {len(tested)} others enrol their first scan."
    published = {_with_subspace(name): theirs for name, (_, theirs) in _TABLES_4_4_AND_4_5.items()}
    wanted = ["face", *published]
    wanted += [f"{image}-{transform}" for image, transform in product(("depth", "warped"), _TRANSFORMS)]
    for transform, mask in product(_TRANSFORMS, _MASKS):
        wanted += _masked(transform, mask)
    methods = list(dict.fromkeys(wanted))
    index = population.study.index("index-apart", methods, fit_on=population.listing(training))
    scores = partial(population.scores, enrol=1, index=index, people=tested, folds=1)
    rank1 = dict(zip(methods, scores(methods).rank1, strict=True))

    rows: list[tuple[str, float, float | None]] = [(name, rank1[name], theirs) for name, theirs in published.items()]
    rows.append(("face", rank1["face"], None))
    yield _table("Table 4.5: rank 1", ["method", "here", "published, FRGC v2"], rows, note)

    rows = [("best alone", max(rank1[name] for name in published), max(published.values()))]
    for fusion, theirs in _FUSIONS_4_6.items():
        rows.append((fusion, scores(list(published), fuse=fusion).rank1[-1], theirs))
    yield _table("Table 4.6: fusion", ["rule", "here", "published, with texture"], rows, note)
    yield from _chapter_5(rank1, note)


def chapters_4_and_5(study: Study) -> Iterator[Section]:
    study.refuse("queries")
    methods = list(dict.fromkeys(["face", *_TABLE_4_2, *_TABLES_4_4_AND_4_5]))
    population = Population(study, methods)
    if len(population.people) < 9 or population.samples < 2:
        raise DistsubError(f"{study.source}: the tables need at least nine people with two scans each")
    most = min(population.samples - 1, _MOST_ENROLLED)
    runs = {count: population.scores(methods, count) for count in range(1, most + 1)}
    yield from _chapter_4(runs)
    # The paper enrols at least two scans.
    yield from _paper(population, {count: run for count, run in runs.items() if count > 1} or runs)
    yield from _training_apart(population)
