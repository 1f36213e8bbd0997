"""`sweep`: scores over a grid of settings. Runs that describe files alike share one index and its stages."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Annotated, NamedTuple

from distsub.api.indexing import index
from distsub.api.scores import FOLDS, PRECISION_AT, copies_in
from distsub.api.search import Index
from distsub.api.verb import MethodNames, verb
from distsub.errors import DistsubError
from distsub.locations import Location, absolute
from distsub.options import Flag
from distsub.results.experiments import Sweep, SweptScores, present_sweep
from distsub.results.scores import MAIN_SCORE, RERANKED
from distsub.runtime.cluster import AnyCluster, running_on
from distsub.settings import Json

Grid = Mapping[str, Sequence[object]]
MOST_RUNS = 2000


class _Combinations(NamedTuple):
    of_kind: list[Json]  #: each needs an index of its own
    by_method: dict[str, Json]  #: the settings in each method's name


def _points(grid: Grid, settings: Collection[str]) -> list[Json]:
    """Every combination of those of the grid's settings that are among these."""
    keys = [key for key in grid if key in settings]
    return [dict(zip(keys, values, strict=True)) for values in product(*(grid[key] for key in keys))]


def _combinations(grid: Grid, kind_name: str | None, methods: Sequence[str]) -> _Combinations:
    from distsub.arrays import listed, several
    from distsub.kinds.registry import DEFAULT_KIND, kind_named, method_named, with_settings

    grid = {key: several(values) for key, values in grid.items()}
    kind = kind_named(kind_name or DEFAULT_KIND)
    settable = {name: method_named(kind, name, {}).values for name in listed(methods) or [kind.default_method]}
    for key in grid:
        if not any(key in settings for settings in (kind.values, *settable.values())):
            raise DistsubError(f"cannot vary {key!r}: neither the kind nor any of the methods has that setting")
    runs = math.prod(map(len, grid.values()))
    if not 0 < runs <= MOST_RUNS:
        raise DistsubError(f"the sweep has {runs:,} combinations; it must have from 1 to {MOST_RUNS:,}")
    by_method: dict[str, Json] = {}
    for name, settings in settable.items():
        by_method |= {with_settings(name, **point): point for point in _points(grid, settings)}
    return _Combinations(_points(grid, kind.values), by_method)


def _title(method: str, of_kind: Json) -> str:
    """Tells one method in several indexes apart."""
    settings = ", ".join(f"{key}={value}" for key, value in of_kind.items())
    return f"{method} ({settings})" if settings else method


@verb(present_sweep, flow=True)
def sweep(
    source: Location,
    work: Location,
    *,
    vary: Annotated[Grid, Flag("KEY=A,B,...", parse=partial(str.split, sep=","))],
    methods: MethodNames = (),
    kind: str | None = None,
    settings: Mapping[str, object] | None = None,
    fit_on: Location | None = None,
    landmarks: Location | None = None,
    class_level: int | None = None,
    labels: Location | None = None,
    queries: Location | None = None,
    rule: str | None = None,
    fuse: str | None = None,
    rerank: bool = False,
    precision_at: Sequence[int] = PRECISION_AT,
    without_copies: bool = False,
    enrol: int | None = None,
    folds: int = FOLDS,
    hands: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> Sweep:
    """Index `source` under `work` and evaluate it, for every combination of settings.

    Args:
        source: The repository of files.
        work: A folder or an s3:// URL for the indexes.
        vary: A setting and its values.
        methods: A method to vary. By default it is the kind's own.
        kind, settings, fit_on, landmarks, class_level: As for `index`.
        labels, queries, rule, fuse, rerank, precision_at, without_copies, enrol, folds, hands: As for `evaluate`.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        The scores of each combination, and a paired test of each two.

    Example:
        >>> swept = distsub.sweep("models", "work", vary={"whitening": [0.5, 1]})
        >>> [each["settings"] for each in swept["results"]]
        [{'whitening': 0.5}, {'whitening': 1}]
    """
    from distsub.evaluation.uncertainty import Tally, paired_tests
    from distsub.pipeline.evaluate import Protocol
    from distsub.pipeline.scores.selection import Selection

    combinations = _combinations(vary, kind, methods)
    names = list(combinations.by_method)
    build = partial(
        index, source, kind=kind, methods=names, fit_on=fit_on, landmarks=landmarks, class_level=class_level
    )
    selection = Selection(labels, names, queries, rule=rule, fuse=fuse)
    protocol = Protocol(rerank, precision_at, without_copies, None, enrol, folds, hands)
    results: list[SweptScores] = []
    tallies: dict[str, Tally] = {}
    with running_on(cluster, workers, scheduler, progress) as running:
        for shared in combinations.of_kind:
            name = "-".join(["index", *(f"{key}{value}" for key, value in shared.items())])
            location = f"{absolute(work)}/{name}"
            build(location, settings={**(settings or {}), **shared}, cluster=running)
            opened = Index(location)
            outcome = protocol.run(
                opened.gallery, selection, copies_in(opened, running) if without_copies else [], running
            )
            evaluation = outcome.result()
            for scores in evaluation["results"]:
                own = combinations.by_method.get(scores["method"].removesuffix(RERANKED), {})
                results.append({**scores, "settings": shared | own, "index": location})
                tallies[_title(scores["method"], shared)] = outcome.tallies[scores["method"]]
    tests = paired_tests(tallies, MAIN_SCORE[evaluation["protocol"]])
    return {"protocol": evaluation["protocol"], "results": results, "paired_tests": tests}
