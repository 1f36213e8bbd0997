"""Thesis chapter 3, on any labelled gallery of hands. Two photographs of each person are enrolled."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from distsub.errors import DistsubError
from distsub.hands import sides
from distsub.kinds.population import Population
from distsub.kinds.registry import with_settings
from distsub.kinds.study import Study
from distsub.report import Chart, Section, Table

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
#: Table 3.8: how much the photographs are shrunk, and the published rank 1.
_SHRUNK = {1.0: 99.42, 1.5: 99.02, 3.0: 96.24}
_ICA = "appearance-ica"
_MAIN = [_ICA, "hand"]
_ALPHAS = (0.0, 0.15, 0.3, 0.6, 1.0)
_BY_ALPHA = [with_settings(_ICA, alpha=alpha) for alpha in _ALPHAS]
_FUSIONS = ("left", "right", "data", "features", "max", "sum")
_POPULATION_SHARES = (0.1, 0.25, 0.5, 1)
_ENROLLED = 2
_MOST_DRAWS = 4

_table = partial(Table, decimals=2)


def _sizes(count: int, shares: tuple[float, ...]) -> list[int]:
    return sorted({max(2, round(count * share)) for share in shares})


def _by_population(population: Population, hands: str | None) -> Iterator[Section]:
    """Tables 3.2 and 3.3. A small population is drawn several times, so that more people take part."""
    count = len(population.people)
    draws = [
        np.array_split(population.people, count // size)[:_MOST_DRAWS] for size in _sizes(count, _POPULATION_SHARES)
    ]
    header = ["method", *(str(len(draw[0])) for draw in draws), "published"]
    for number, published in _PUBLISHED.items():
        columns = []
        for draw in draws:
            rates = [population.scores(list(published), _ENROLLED, people=some, hands=hands).rank1 for some in draw]
            columns.append(np.mean(rates, axis=0).tolist())
        rows = list(zip(published, *columns, published.values(), strict=True))
        yield _table(f"Table {number}: rank 1 by population", header, rows)


def _by_texture_weight(population: Population, hands: str | None) -> Iterator[Section]:
    rates = population.scores(_BY_ALPHA, _ENROLLED, hands=hands).rank1
    yield _table("Figure 3.14: rank 1 by texture weight", ["alpha", _ICA], list(zip(_ALPHAS, rates, strict=True)))
    yield Chart("Figure 3.14: texture weight", "alpha", "rank 1", {_ICA: (_ALPHAS, rates)})


def _both_hands(population: Population, has_both: bool) -> Table:
    table = partial(_table, "Table 3.4: fusion of both hands", ["enrolled", *_FUSIONS])
    if not has_both:
        return table([], "The gallery has hands of one side only.")
    rows = []
    for count in (1, 2):
        rates = [population.scores([_ICA], count, hands=fusion).rank1[0] for fusion in _FUSIONS]
        rows.append((count, *rates))
    return table(rows)


def _by_training_set(population: Population, hands: str | None) -> Iterator[Section]:
    """Tables 3.5 to 3.7 and 3.9. The last two fifths of the people are the gallery; the tenth before, impostors."""
    study = population.study
    count = len(population.people)
    gallery = population.people[-(2 * count // 5) :]
    unseen = population.people[count // 2 :]
    dimensions = _sizes(count, (0.06, 0.22, 0.5))
    by_dimension = [with_settings(_ICA, dimension=dimension) for dimension in dimensions]
    everyone, apart, errors, later = [], [], [], []
    for size in _sizes(count, _POPULATION_SHARES):
        index = study.index("index-apart", [*_MAIN, *by_dimension], fit_on=population.listing(population.people[:size]))
        scores = partial(population.scores, enrol=_ENROLLED, index=index, hands=hands)
        rates = zip(dimensions, scores(by_dimension).rank1, strict=True)
        # A subspace has no more dimensions than its training set has people.
        everyone.append((size, *(rate if dimension <= size else None for dimension, rate in rates)))
        if study.queries:
            later.append((size, *scores(_MAIN, queries=study.queries).rank1))
        if size <= count // 2:
            apart.append((size, len(gallery), *scores(_MAIN, people=gallery).rank1))
            with_impostors = scores(_MAIN, people=gallery, queries=population.listing(unseen)).rows.values()
            errors.append((size, len(gallery), len(unseen) - len(gallery), *(row["eer"] for row in with_impostors)))

    first = "training people"
    title = "Table 3.5: rank 1 of everyone by training set and ICA dimension"
    yield _table(title, [first, *map(str, dimensions)], everyone)
    yield _table("Table 3.6: rank 1 with training apart from the gallery", [first, "gallery", *_MAIN], apart)
    title = "Table 3.7: EER with impostors from outside the gallery"
    yield _table(title, [first, "gallery", "impostors", *_MAIN], errors)
    if study.queries:
        yield _table("Table 3.9: rank 1 of the later photographs", [first, *_MAIN], later)


def _by_resolution(population: Population, hands: str | None) -> Table:
    rows = []
    for shrink, published in _SHRUNK.items():
        index = population.index
        if shrink != 1:
            index = population.study.index(f"index-shrink{shrink}", _MAIN, settings={"shrink": shrink})
        normalised = 100 * len(index.views()) / len(index.ids)
        rates = population.scores(_MAIN, _ENROLLED, index=index, hands=hands).rank1
        rows.append((shrink, normalised, *rates, published))
    return _table("Table 3.8: resolution", ["shrunk by", "% normalised", *_MAIN, "published"], rows)


def chapter_3(study: Study) -> Iterator[Section]:
    population = Population(study, [*_PUBLISHED["3.2"], *_PUBLISHED["3.3"], *_BY_ALPHA], sides.COLUMN)
    has_both = bool(0.2 < (population.index.views() == sides.LEFT).mean() < 0.8)
    hands = "left" if has_both else None
    photographs = population.samples // 2 if has_both else population.samples
    if len(population.people) < 10 or photographs <= _ENROLLED:
        raise DistsubError(f"{study.source}: the tables need at least ten people with three photographs of a hand each")
    yield from _by_population(population, hands)
    yield from _by_texture_weight(population, hands)
    yield _both_hands(population, has_both)
    yield from _by_training_set(population, hands)
    yield _by_resolution(population, hands)
