"""The verbs of the command line, in Python. Each returns what its command prints with --json.

Heavy verbs take `workers` or `scheduler`, or a `cluster` to share; docs/python.md lists every option.
Modules are imported as they are needed, so that light verbs start fast.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from distsub.errors import DistsubError
from distsub.locations import Location
from distsub.settings import Json
from distsub.store.upkeep import info, prune, restore

if TYPE_CHECKING:
    import xarray

    from distsub.pipeline.search.query import Searcher
    from distsub.runtime.cluster import Cluster

__all__ = [
    "Index", "compare", "demo", "distances", "duplicates", "evaluate", "index", "info", "open_index", "prune",
    "query", "restore", "scale", "sweep", "synth", "tables", "verify",
]  # fmt: skip
Options = TypeVar("Options")


def _cluster(options: Json) -> "Cluster":
    from distsub.runtime.cluster import Cluster

    shortcuts = {key: options.pop(key) for key in ("workers", "scheduler", "progress") if key in options}
    return options.pop("cluster", None) or Cluster(**shortcuts)


def _take(kind: type[Options], options: Json) -> Options:
    """Remove from the options those that a dataclass has fields for."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: options.pop(name) for name in names if name in options})


class Index:
    """One version of an index, opened once. After its first query a method's features stay in memory."""

    def __init__(self, location: Location, at: int | None = None) -> None:
        from distsub.pipeline.gallery import Gallery

        self.gallery = Gallery(location, at)
        self._searchers: dict[tuple[str, str], Searcher] = {}

    def __len__(self) -> int:
        return len(self.gallery)

    @property
    def ids(self) -> list[str]:
        return self.gallery.ids

    def _searcher(self, method: str | None, rule: str | None, keep: bool) -> "Searcher":
        from distsub.pipeline.search.query import Searcher

        if rule == "known":
            raise DistsubError("the rule 'known' is for evaluate alone")
        indexed = self.gallery.method(method, rule)
        return self._searchers.setdefault((indexed.name, indexed.rule), Searcher(self.gallery, indexed, keep))

    def query(self, files: Location | Sequence[Location] = (), **options: Any) -> list[Json]:
        return query(self, files, **options)


def _opened(index: "Location | Index", at: int | None) -> Index:
    return index if isinstance(index, Index) else Index(index, at)


def open_index(index: Location, at: int | None = None) -> "xarray.Dataset":
    """Fields and features by model, as lazy Dask arrays with named dimensions."""
    from distsub.pipeline.dataset import as_dataset
    from distsub.store.versions import Snapshot

    return as_dataset(Snapshot.open(index, at))


def index(source: Location, index: Location, **options: Any) -> Json:
    """Create an index of the files under `source`, or bring it up to date."""
    from distsub.pipeline.indexing.recipe import IndexOptions
    from distsub.pipeline.indexing.run import update_index

    with _cluster(options) as cluster:
        return update_index(source, index, IndexOptions(**options), cluster)


def query(
    index: Location | Index,
    files: Location | Sequence[Location] = (),
    *,
    ids: str | Sequence[str] = (),
    k: int = 10,
    method: str | None = None,
    rule: str | None = None,
    rerank: bool = False,
    report: Location | None = None,
    csv: Location | None = None,
    at: int | None = None,
    **compute: Any,
) -> list[Json]:
    """The k nearest models of each file, and then of each id."""
    from distsub.pipeline.files.outputs import write_text
    from distsub.pipeline.search import query as querying

    opened = _opened(index, at)
    paths = list(files) if isinstance(files, Sequence) and not isinstance(files, str) else [files]
    searcher, private = opened._searcher(method, rule, keep=opened is index), opened.gallery.kind.biometric
    with _cluster(compute) as cluster:
        _refuse(compute)
        answers = querying.query(searcher, paths, [ids] if isinstance(ids, str) else ids, k, rerank, cluster)
        if csv:
            write_text(csv, querying.matches_csv(answers), private)
        if report:
            from distsub.pipeline.pages.retrieval import query_page, write_page

            write_page(report, query_page(opened.gallery, answers, len(paths), cluster), private)
    return answers


def _refuse(options: Json) -> None:
    if options:
        raise TypeError(f"unexpected keyword argument {next(iter(options))!r}")


def distances(index: Location | Index, out: Location, *, at: int | None = None, **options: Any) -> Json:
    """Write all pairs to a .zarr or .matrix, or with `top_k` the nearest to a .zarr or .csv."""
    from distsub.pipeline.search.distances import DistanceOptions, write_distances

    with _cluster(options) as cluster:
        return write_distances(_opened(index, at).gallery, out, DistanceOptions(**options), cluster)


def evaluate(index: Location | Index, *, at: int | None = None, **options: Any) -> Json:
    """Retrieval scores or, with `enrol`, identification and verification rates."""
    from distsub.pipeline.evaluate import score
    from distsub.pipeline.scores.retrieval import EvaluateOptions

    with _cluster(options) as cluster:
        return score(_opened(index, at).gallery, EvaluateOptions(**options), cluster)


def duplicates(
    index: Location | Index,
    other: Location | Index | None = None,
    *,
    report: Location | None = None,
    csv: Location | None = None,
    at: int | None = None,
    **options: Any,
) -> Json:
    """Groups of copies within one index, or between two."""
    from distsub.pipeline.files.outputs import local_path, write_text
    from distsub.pipeline.pages.retrieval import duplicates_page, write_page
    from distsub.pipeline.search.duplicates import DuplicateOptions, find_duplicates, groups_csv

    galleries = [_opened(index, at).gallery, *([] if other is None else [_opened(other, None).gallery])]
    report, csv = (path and local_path(path) for path in (report, csv))
    with _cluster(options) as cluster:
        found = find_duplicates(galleries, DuplicateOptions(**options), cluster)
        if csv:
            write_text(csv, groups_csv(found))
        if report:
            write_page(report, duplicates_page(galleries, found, cluster))
    return found


def compare(first: Location, second: Location, *, index: Location | Index | None = None) -> Json:
    """Two meshes' distance, and the transform that lays the second on the first."""
    from distsub.pipeline.search.compare import compare_files

    return compare_files(first, second, None if index is None else _opened(index, None).gallery)


def verify(
    index: Location | Index, person: str, file: Location, *, method: str | None = None, at: int | None = None
) -> Json:
    """Accept or reject the claim that a face or hand is this person's."""
    opened = _opened(index, at)
    if not opened.gallery.kind.biometric:
        raise DistsubError("verify is for faces and hands; for shapes, use compare")
    searcher = opened._searcher(method, None, keep=True)
    return searcher.register.verify(person, searcher.features([file])[0])


def synth(out: Location, **options: Any) -> Json:
    """Write a labelled synthetic gallery, with a folder for each class."""
    from distsub.experiments.synth import SynthOptions, synthesise

    with _cluster(options) as cluster:
        return synthesise(out, SynthOptions(**options), cluster)


def sweep(source: Location, work: Location, *, vary: Mapping[str, Sequence[object]], **options: Any) -> Json:
    """Index and evaluate for every combination of the settings in `vary`."""
    from distsub.experiments import sweep as sweeping
    from distsub.pipeline.indexing.recipe import IndexOptions
    from distsub.pipeline.scores.retrieval import EvaluateOptions

    with _cluster(options) as cluster:
        return sweeping.sweep(source, work, vary, _take(IndexOptions, options), EvaluateOptions(**options), cluster)


def scale(work: Location, *, sizes: Sequence[int], methods: Sequence[str] = (), **options: Any) -> Json:
    """Synthesise, index and evaluate at each size, and plot scores, time and memory."""
    from distsub.experiments import scale as scaling
    from distsub.experiments.synth import SynthOptions

    with _cluster(options) as cluster:
        return scaling.scale(work, sizes, SynthOptions(0, **options), methods, cluster)


def tables(source: Location, work: Location, *, kind: str = "shape", **options: Any) -> Json:
    """Rebuild the thesis's tables for a kind of gallery."""
    from distsub.experiments.thesis import rebuild

    with _cluster(options) as cluster:
        return rebuild(kind, source, work, options, cluster)


def demo(folder: Location = "distsub-demo", **compute: Any) -> Json:
    """Synthesise a gallery, index it, evaluate it and write a report, all in one folder."""
    gallery, store, report = (Path(folder, name) for name in ("gallery", "index", "report.html"))
    with _cluster(compute) as cluster:
        _refuse(compute)
        synth(gallery, count=480, classes=24, cluster=cluster)
        index(gallery, store, methods=["equivariant", "equivariant-idt", "ica"], cluster=cluster)
        return evaluate(store, report=report, cluster=cluster)
