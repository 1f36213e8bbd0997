"""`sweep`: scores over a grid of settings. Runs that describe files alike share one index and its stages."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from distsub.errors import DistsubError
from distsub.kinds.base import kind_named
from distsub.kinds.registry import method_named
from distsub.locations import Location, absolute
from distsub.pipeline.evaluate import score
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.indexing.recipe import IndexOptions, listed
from distsub.pipeline.indexing.run import update_index
from distsub.pipeline.scores.retrieval import EvaluateOptions
from distsub.runtime.cluster import Cluster
from distsub.settings import Json

Grid = Mapping[str, Sequence[object]]
MOST_RUNS = 2000


def _points(grid: Grid) -> list[Json]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def variant(method: str, **settings: object) -> str:
    """A method's name with settings of its own.

    >>> variant("ica", dimension=40, poses="cbarr")
    'ica:dimension=40,poses=cbarr'
    """
    pairs = ",".join(f"{key}={value}" for key, value in settings.items())
    return f"{method}{',' if ':' in method else ':'}{pairs}" if pairs else method


def sweep(
    source: Location, work: Location, grid: Grid, indexing: IndexOptions, scoring: EvaluateOptions, cluster: Cluster
) -> Json:
    kind = kind_named(indexing.kind or "shape")
    settable = {
        name: method_named(kind.name, name, {}).values for name in listed(indexing.methods) or [kind.default_method]
    }
    if unknown := grid.keys() - kind.values.keys() - {key for values in settable.values() for key in values}:
        raise DistsubError(f"cannot vary {unknown.pop()!r}: neither the kind nor any of the methods has that setting")
    if not 0 < (runs := math.prod(map(len, grid.values()))) <= MOST_RUNS:
        raise DistsubError(f"the sweep has {runs:,} combinations; it must have from 1 to {MOST_RUNS:,}")
    variants = {
        variant(name, **point): point
        for name, values in settable.items()
        for point in _points({key: grid[key] for key in grid if key in values})
    }
    results = []
    for shared in _points({key: grid[key] for key in grid if key in kind.values}):
        index = f"{absolute(work)}/{'-'.join(['index', *(f'{key}{value}' for key, value in shared.items())])}"
        update_index(
            source, index, replace(indexing, methods=list(variants), settings={**indexing.settings, **shared}), cluster
        )
        for result in score(Gallery(index), replace(scoring, methods=list(variants)), cluster)["results"]:
            results.append(result | {"settings": shared | variants.get(result["method"], {}), "index": index})
    return {"results": results}
