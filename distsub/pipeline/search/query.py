"""`query`: the nearest models of a few files or ids, here in this process."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from distsub.arrays import Array, Arrays, spans, stacked
from distsub.errors import BadFileError, DistsubError
from distsub.kinds.method import PlugIn
from distsub.labels.csv import as_csv
from distsub.matching import Distances
from distsub.matching.neighbours import sort_keys, split_keys
from distsub.matching.rerank import NEIGHBOURS, Graph
from distsub.pipeline.files.given import GivenFile, GivenReader
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.pairs.tiles import tile_size
from distsub.results.search import Answer, Match
from distsub.runtime.cluster import Cluster

if TYPE_CHECKING:
    from distsub.pipeline.search.identify import Identifier

#: Features up to this size stay in memory between queries; larger ones are streamed for each call.
KEPT_BYTES = 2 << 30
_TARGET_BYTES = 32 << 20
_DISTANCES_AT_ONCE = 1 << 25
_MOST_QUERIES_AT_ONCE = 256
#: In place of a query's own row, if it is a file.
_NO_ROW = -1


class _Query(NamedTuple):
    name: str
    row: int  #: its own among the method's models
    features: Array
    distances: Array


class _Failure(NamedTuple):
    name: str
    error: BadFileError


def best(scores: Array, k: int, own: int = _NO_ROW) -> Array:
    """The positions of the k lowest scores but `own`, in order; ties go to the lower position."""
    if len(scores) > k:
        near = np.flatnonzero(scores <= np.partition(scores, k)[k])
    else:
        near = np.arange(len(scores))
    near = near[near != own]
    _, positions = split_keys(np.sort(sort_keys(scores[near], near))[:k])
    return positions


class Searcher:
    """Searches the models of a gallery under one method. With `keep`, their features are read only once."""

    def __init__(self, gallery: Gallery, indexed: IndexedMethod, keep: bool) -> None:
        self.gallery = gallery
        self.indexed = indexed
        self._count = len(indexed.covered)
        self._keeps = keep and self._count * indexed.matcher.row_bytes <= KEPT_BYTES
        self._kept: list[tuple[Array, Distances]] | None = None
        self._graph: Graph | None = None

    @cached_property
    def identifier(self) -> "Identifier":
        from distsub.pipeline.search.identify import Identifier

        return Identifier(self.gallery, self.indexed)

    @property
    def _is_ours(self) -> bool:
        return not isinstance(self.indexed.method, PlugIn)

    def features(self, file: GivenFile, reader: GivenReader) -> Array:
        fields = reader.apply(self.gallery.describer(self.indexed), file, trusted=self._is_ours)
        features: Array = self.indexed.projection.projector(stacked([fields]))[0]
        return features

    def answers(
        self,
        files: Iterable[GivenFile],
        reader: GivenReader,
        ids: Sequence[str],
        k: int,
        rerank: bool,
        cluster: Cluster,
    ) -> list[Answer]:
        """A file that cannot be read fails alone, unless that leaves no query at all."""
        if k < 1:
            raise DistsubError("-k must be at least 1")
        rows = self._rows_of(ids)
        graph = self._neighbour_graph(cluster) if rerank and self._count > 2 else None
        answers: list[Answer] = []
        failures = []
        for query in self._queries(iter(files), reader, rows):
            if isinstance(query, _Failure):
                failures.append(query)
                answers.append({"query": query.name, "matches": [], "error": str(query.error)})
            else:
                answers.append(self._answer(query, k, graph))
        if not answers:
            raise DistsubError("give at least one file or --id to query with")
        if len(failures) == len(answers):
            name, error = failures[0]
            raise type(error)(f"{name}: {error}")
        return answers

    def _rows_of(self, ids: Sequence[str]) -> Array:
        positions = self.gallery.positions(ids)
        lacking = positions[~self.indexed.covers(positions)]
        if len(lacking):
            raise DistsubError(f"{self.indexed.name} has no row for {self.gallery.ids[lacking[0]]}")
        return np.searchsorted(self.indexed.positions, positions)

    def _id(self, row: int) -> str:
        return self.gallery.ids[int(self.indexed.positions[row])]

    def _neighbour_graph(self, cluster: Cluster) -> Graph:
        if self._graph is None:
            lists = cluster.stage("neighbours", self.gallery.neighbours, self.indexed, NEIGHBOURS, cluster)
            self._graph = Graph.of(lists)
        return self._graph

    def _targets(self) -> Iterator[tuple[Array, Distances]]:
        models, matcher = self.indexed.covered, self.indexed.matcher
        at_once = max(tile_size(matcher), _TARGET_BYTES // matcher.row_bytes)
        for rows in models.rows.by_segment():
            for span in spans(len(rows), at_once):
                yield rows[span], matcher.against(models[rows[span]].read())

    def _distances(self, features: Array) -> Array:
        if self._keeps and self._kept is None:
            self._kept = list(self._targets())
        distances = np.empty((len(features), self._count), np.float32)
        for rows, against in self._kept or self._targets():
            distances[:, rows] = against(features)
        return distances

    def _queries(self, files: Iterator[GivenFile], reader: GivenReader, rows: Array) -> Iterator[_Query | _Failure]:
        at_once = int(np.clip(_DISTANCES_AT_ONCE // (self._count + 1), 1, _MOST_QUERIES_AT_ONCE))
        while described := self._described(islice(files, at_once), reader):
            yield from self._by_file(described)
        for span in spans(len(rows), at_once):
            features = self.indexed.covered[rows[span]].read()
            for row, own, distances in zip(rows[span].tolist(), features, self._distances(features), strict=True):
                yield _Query(self._id(row), row, own, distances)

    def _described(self, files: Iterable[GivenFile], reader: GivenReader) -> list[tuple[str, Arrays | BadFileError]]:
        """Each file's name, and its fields or its error. One file is in memory at a time."""
        described = []
        for file in files:
            describe = self.gallery.describer(self.indexed)
            described.append((file.name, reader.attempt(describe, file, trusted=self._is_ours)))
        return described

    def _by_file(self, described: list[tuple[str, Arrays | BadFileError]]) -> Iterator[_Query | _Failure]:
        readable = [fields for _, fields in described if not isinstance(fields, BadFileError)]
        found: Iterator[tuple[Array, Array]] = iter(())
        if readable:
            features = self.indexed.projection.projector(stacked(readable))
            found = zip(features, self._distances(features), strict=True)
        for name, fields in described:
            if isinstance(fields, BadFileError):
                yield _Failure(name, fields)
            else:
                yield _Query(name, _NO_ROW, *next(found))

    def _answer(self, query: _Query, k: int, graph: Graph | None) -> Answer:
        scores = graph.rerank(query.distances, query.row) if graph else query.distances
        matches = []
        for row in best(scores, k, query.row).tolist():
            match = Match(id=self._id(row), distance=float(query.distances[row]))
            if match["id"] in self.gallery.failed_ids:
                match["stale"] = True
            if graph:
                match["score"] = float(scores[row])
            matches.append(match)
        if not self.gallery.kind.identifies_people:
            return {"query": query.name, "matches": matches}
        own = None if query.row == _NO_ROW else int(self.indexed.positions[query.row])
        identification = self.identifier.identify(query.features, own)
        return cast(Answer, {"query": query.name, **identification, "matches": matches})


def matches_csv(answers: Iterable[Answer]) -> str:
    rows = (
        (answer["query"], rank, match["id"], round(match["distance"], 7))
        for answer in answers
        for rank, match in enumerate(answer["matches"], 1)
    )
    return as_csv(("query", "rank", "id", "distance"), rows)
