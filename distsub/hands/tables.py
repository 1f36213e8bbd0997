"""Thesis chapter 3, on any labelled gallery of hands. Two photographs of each person are enrolled."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from distsub.errors import DistsubError
from distsub.experiments.sweep import variant
from distsub.experiments.thesis.study import Study
from distsub.locations import Location
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.scores.samples import LEFT, stored_sides
from distsub.report import Chart, Section, Table
from distsub.runtime.cluster import Cluster
from distsub.settings import Json

# Published rank-1 rates, on the thesis's scans of 918 and of 458 people.
_PUBLISHED: dict[str, dict[str, float | None]] = {
    "3.2": {
        "geometry": 97.49, "contour-points": 92.88, "silhouette-pixels": 95.03, "silhouette-pca": 95.21,
        "silhouette-ica": 98.69, "contour-dft": 99.31, "palm-pca": 91.98, "palm-ica": 93.83,
        "appearance-pixels": 97.93, "appearance-pca": 96.66, "appearance-ica": 99.42, "hand": None, "thumbnail": None,
    },
    "3.3": {
        "silhouette-ica": 98.40, "appearance-ica": 99.49, "contour-pca": 97.19, "active-appearance": 97.99,
        "silhouette-art": 95.78, "appearance-art": 97.67, "distance-transform": 95.99,
    },
}  # fmt: skip
_ICA, _ALPHAS, _FUSIONS = (
    "appearance-ica",
    (0.0, 0.15, 0.3, 0.6, 1.0),
    ("left", "right", "data", "features", "max", "sum"),
)
_MAIN = [_ICA, "hand"]


def _shares(count: int, *shares: float) -> list[int]:
    return sorted({max(2, round(count * share)) for share in shares})


def _training_sets(study: Study, side: Json, queries: str | None) -> Iterator[Section]:
    """Tables 3.5 to 3.7 and 3.9. The last two fifths of the people are the gallery; the tenth before, impostors."""
    people, count = study.people, len(study.people)
    gallery_people, unseen = people[-(2 * count // 5) :], people[count // 2 :]
    dimensions = _shares(count, 0.06, 0.22, 0.5)
    sized = [variant(_ICA, dimension=dimension) for dimension in dimensions]
    everyone, apart, errors, later = [], [], [], []
    for size in _shares(count, 0.1, 0.25, 0.5, 1):
        gallery = study.indexed("index-apart", [*_MAIN, *sized], fit_on=study.listing(people[:size]))
        found = study.rank1(gallery, sized, 2, **side)
        everyone.append(
            (size, *(rate if dimension <= size else None for rate, dimension in zip(found, dimensions, strict=True)))
        )
        if queries:
            later.append((size, *study.rank1(gallery, _MAIN, 2, queries=queries, **side)))
        if size <= count // 2:
            apart.append((size, len(gallery_people), *study.rank1(gallery, _MAIN, 2, gallery_people, **side)))
            results = study.run(gallery, _MAIN, 2, gallery_people, queries=study.listing(unseen), **side).results
            errors.append(
                (size, len(gallery_people), len(unseen) - len(gallery_people), *(each["eer"] for each in results))
            )
    yield Table(
        "Table 3.5: rank 1 of everyone by training set and ICA dimension",
        ["training people", *map(str, dimensions)],
        everyone,
        decimals=2,
    )
    yield Table(
        "Table 3.6: rank 1 with training apart from the gallery",
        ["training people", "gallery", *_MAIN],
        apart,
        decimals=2,
    )
    yield Table(
        "Table 3.7: EER with impostors from outside the gallery",
        ["training people", "gallery", "impostors", *_MAIN],
        errors,
        decimals=2,
    )
    if queries:
        yield Table("Table 3.9: rank 1 of the later photographs", ["training people", *_MAIN], later, decimals=2)


def _resolutions(study: Study, gallery: Gallery, side: Json) -> Table:
    rows = []
    for shrink, published in ((1.0, 99.42), (1.5, 99.02), (3.0, 96.24)):
        coarse = gallery if shrink == 1 else study.indexed(f"index-shrink{shrink}", _MAIN, settings={"shrink": shrink})
        rows.append(
            (
                shrink,
                100 * len(coarse) / len(coarse.ids_with_failures),
                *study.rank1(coarse, _MAIN, 2, **side),
                published,
            )
        )
    return Table("Table 3.8: resolution", ["shrunk by", "% normalised", *_MAIN, "published"], rows, decimals=2)


def blocks(
    source: Location, work: Path, cluster: Cluster, labels: str | None = None, queries: str | None = None
) -> Iterator[Section]:
    study, alphas = Study("hand", source, work, cluster, labels), [variant(_ICA, alpha=alpha) for alpha in _ALPHAS]
    gallery = study.begin([*_PUBLISHED["3.2"], *_PUBLISHED["3.3"], *alphas])
    both = 0.2 < (stored_sides(gallery) == LEFT).mean() < 0.8
    side: Json = {"hands": "left"} if both else {}
    if len(study.people) < 10 or study.samples < 3 * (1 + both):
        raise DistsubError(f"{source}: the tables need at least ten people with three photographs of a hand each")
    sizes = _shares(len(study.people), 0.1, 0.25, 0.5, 1)
    for number, published in _PUBLISHED.items():
        # A small population is drawn several times, so that everyone takes part.
        draws = [np.array_split(study.people, len(study.people) // size)[:4] for size in sizes]
        rates = [
            np.mean([study.rank1(gallery, list(published), 2, some, **side) for some in draw], axis=0) for draw in draws
        ]
        rows = [
            (name, *found, published[name]) for name, found in zip(published, np.transpose(rates).tolist(), strict=True)
        ]
        yield Table(
            f"Table {number}: rank 1 by population",
            ["method", *(str(len(draw[0])) for draw in draws), "published"],
            rows,
            decimals=2,
        )
    by_alpha = study.rank1(gallery, alphas, 2, **side)
    yield Table(
        "Figure 3.14: rank 1 by texture weight", ["alpha", _ICA], list(zip(_ALPHAS, by_alpha, strict=True)), decimals=2
    )
    yield Chart("Figure 3.14: texture weight", "alpha", "rank 1", {_ICA: (_ALPHAS, by_alpha)})
    fused = [
        (count, *(study.rank1(gallery, [_ICA], count, hands=how)[0] for how in _FUSIONS)) for count in (1, 2) if both
    ]
    yield Table(
        "Table 3.4: fusion of both hands",
        ["enrolled", *_FUSIONS],
        fused,
        "" if both else "The gallery has hands of one side only.",
        decimals=2,
    )
    yield from _training_sets(study, side, queries)
    yield _resolutions(study, gallery, side)
