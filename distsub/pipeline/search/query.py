"""`query`: the nearest models of a few files or ids, here in this process."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from distsub import limits
from distsub.arrays import Array, Arrays, spans
from distsub.errors import DistsubError
from distsub.geometry import units
from distsub.labels.csv import as_csv
from distsub.matching.fusion import FUSIONS, fuse
from distsub.matching.neighbours import sort_keys, split_keys
from distsub.pipeline.files.given import GivenFile, GivenReader
from distsub.pipeline.search import probes
from distsub.pipeline.search.probes import NO_MODEL, Failure, Probe
from distsub.pipeline.search.searcher import Searcher, sizes_of
from distsub.results.distances import EXACT, MeasuredRecall
from distsub.results.search import Answer, Match
from distsub.runtime.cluster import Cluster

if TYPE_CHECKING:
    from distsub.pipeline.search.by_parts import NearestParts
    from distsub.pipeline.search.filters import Filters
    from distsub.pipeline.search.nearby import Width

_DISTANCES_AT_ONCE = 1 << 25
_MOST_QUERIES_AT_ONCE = 256
#: About so many parts of a query are matched with all stored parts.
_ROWS_A_QUERY = 8


def best(scores: Array, k: int, own: int = NO_MODEL) -> Array:
    """The positions of the k lowest scores but `own`, in order; ties go to the lower position."""
    if len(scores) > k:
        near = np.flatnonzero(scores <= np.partition(scores, k)[k])
    else:
        near = np.arange(len(scores))
    near = near[near != own]
    _, positions = split_keys(np.sort(sort_keys(scores[near], near))[:k])
    return positions


class _Distances(NamedTuple):
    """Of one probe, under one method."""

    to_wholes: Array  #: (model,)
    to_parts: Array | None  #: (row of the probe, part)
    recall: MeasuredRecall


class _Ranking(NamedTuple):
    """For each model that a method has a row for."""

    distances: Array
    scores: Array
    fits: Array  #: whether the whole or a part was met, and is of the right size
    by_part: Array  #: whether its parts are nearer than its whole
    nearest_parts: "NearestParts | None"


def _distances(searcher: Searcher, features: Sequence[Array], width: "Width | None") -> list[_Distances]:
    """Of several probes: through the cells to that width, or else in one pass over the stored features."""
    if not features:
        return []
    wholes = np.stack([rows[0] for rows in features])
    if searcher.cells and width:
        found = [searcher.cells.distances(row, width) for row in wholes]
    else:
        found = [(row, EXACT.copy()) for row in searcher.wholes.distances(wholes)]
    to_parts: Sequence[Array | None] = [None] * len(features)
    if searcher.parts:
        all_rows = searcher.parts.targets.distances(np.concatenate(features))
        to_parts = np.split(all_rows, np.cumsum([len(rows) for rows in features])[:-1])
    return [_Distances(to_wholes, parts, recall) for (to_wholes, recall), parts in zip(found, to_parts, strict=True)]


def _sized(measures: Arrays, at: int, query_size: float) -> Match:
    metres = float(measures["unit"][at])
    sized = {
        "extent": sorted(measures["extent"][at].tolist(), reverse=True),
        "unit": None if np.isnan(metres) else units.name_of(metres),
        "relative_size": float(sizes_of(measures)[at] / query_size),
    }
    return cast(Match, sized)


@dataclass(frozen=True)
class Search:
    """One call of `query`, which describes these options. The first method gives the distances that matches show."""

    searchers: Sequence[Searcher]
    k: int
    recall: float | None
    fusion: str | None
    rerank: bool
    filters: "Filters | None"
    distinct: bool
    cluster: Cluster

    def __post_init__(self) -> None:
        if self.k < 1:
            raise DistsubError("-k must be at least 1")
        limits.check_recall(self.recall)
        if self.fusion not in (None, *FUSIONS):
            raise DistsubError(f"unknown fusion rule {self.fusion!r}; choose from {', '.join(FUSIONS)}")
        if self.fusion and len(self.searchers) < 2:
            raise DistsubError("--fuse needs at least two methods")
        if not self.fusion and len(self.searchers) > 1:
            raise DistsubError(f"several methods need --fuse, with one of {', '.join(FUSIONS)}")
        if self.filters and self.filters.by_size:
            self._first.gallery.mesh_kind("a filter by size")

    @property
    def _first(self) -> Searcher:
        return self.searchers[0]

    @cached_property
    def _width(self) -> "Width | None":
        """None for exact search. The recall was measured for a plain query's first matches, and for no others."""
        needs_all = self.fusion or self.rerank or self.distinct or (self.filters and self.filters.narrows)
        if self.recall is None or needs_all or not self._first.cells:
            return None
        return self._first.cells.width(self.k, self.recall)

    def answers(self, files: Iterable[GivenFile], reader: GivenReader, ids: Sequence[str]) -> list[Answer]:
        """A file that cannot be read fails alone, unless that leaves no query at all."""
        positions = self._first.gallery.positions(ids)
        probes.check_covered(self.searchers, positions)
        answers: list[Answer] = []
        failures = []
        for batch in self._batches(iter(files), reader, positions):
            found = self._answered([probe for probe in batch if isinstance(probe, Probe)])
            for probe in batch:
                if isinstance(probe, Failure):
                    failures.append(probe)
                    answers.append({"query": probe.name, "matches": [], "error": str(probe.error)})
                else:
                    answers.append(next(found))
        if not answers:
            raise DistsubError("give at least one file or --id to query with")
        if len(failures) == len(answers):
            name, error = failures[0]
            raise type(error)(f"{name}: {error}")
        return answers

    def _batches(
        self, files: Iterator[GivenFile], reader: GivenReader, positions: Array
    ) -> Iterator[list[Probe | Failure]]:
        gallery = self._first.gallery
        targets = len(gallery) + _ROWS_A_QUERY * gallery.manifest.summary.get("parts", 0)
        at_once = int(np.clip(_DISTANCES_AT_ONCE // (len(self.searchers) * targets + 1), 1, _MOST_QUERIES_AT_ONCE))
        while batch := probes.of_files(self.searchers, islice(files, at_once), reader):
            yield batch
        for span in spans(len(positions), at_once):
            yield probes.of_models(self.searchers, positions[span])

    def _answered(self, batch: Sequence[Probe]) -> Iterator[Answer]:
        by_method = [
            _distances(searcher, [probe.features[number] for probe in batch], self._width)
            for number, searcher in enumerate(self.searchers)
        ]
        for probe, *distances in zip(batch, *by_method, strict=True):
            answer = self._answer(probe, list(map(partial(self._ranking, probe), self.searchers, distances)))
            if self.recall:
                answer["recall"] = distances[0].recall
            yield answer

    def _ranking(self, probe: Probe, searcher: Searcher, measured: _Distances) -> _Ranking:
        distances, to_parts, _ = measured
        fits = np.isfinite(distances)
        by_part = np.zeros(len(distances), bool)
        by_size = self.filters if self.filters and self.filters.by_size and len(distances) else None
        if by_size:
            [fits] = by_size.of_right_size(searcher.sizes, probe.sizes[:1])
        nearest = None
        if searcher.parts and to_parts is not None:
            if by_size:
                to_parts[~by_size.of_right_size(searcher.parts.sizes, probe.sizes)] = np.inf
            nearest = searcher.parts.nearest(to_parts, probe.shares)
            is_nearer = nearest.distances < np.where(fits, distances, np.inf)[nearest.holders]
            by_part[nearest.holders] = is_nearer
            distances[by_part] = nearest.distances[is_nearer]
            fits |= by_part

        scores = distances
        if self.rerank and (graph := searcher.graph(self.cluster)):
            own = NO_MODEL if probe.position == NO_MODEL else _rows(searcher, probe.position)
            scores = graph.rerank(distances, int(own))
        return _Ranking(distances, scores, fits, by_part, nearest)

    @cached_property
    def _models(self) -> Array:
        """The positions of those that all the methods have rows for."""
        return reduce(np.intersect1d, (searcher.indexed.positions for searcher in self.searchers))

    @cached_property
    def _columns(self) -> list[Array | slice]:
        """For each method, its rows for those models."""
        if len(self.searchers) == 1:
            return [slice(None)]
        return [_rows(searcher, self._models) for searcher in self.searchers]

    @cached_property
    def _wanted(self) -> Array:
        if not self.filters:
            return np.ones(len(self._models), bool)
        return self.filters.wanted(self._first.gallery.snapshot.models)[self._models]

    def _answer(self, probe: Probe, rankings: Sequence[_Ranking]) -> Answer:
        """Scores come from all models, so that filters change which are listed and never their order."""
        by_method = [ranking.scores[columns] for ranking, columns in zip(rankings, self._columns, strict=True)]
        scores = fuse(by_method, self.fusion) if self.fusion and len(self._models) else by_method[0]
        allowed = self._wanted & (self._models != probe.position)
        for ranking, columns in zip(rankings, self._columns, strict=True):
            allowed &= ranking.fits[columns]
        if self.filters and self.filters.max_distance is not None:
            allowed &= rankings[0].distances[self._columns[0]] <= self.filters.max_distance

        groups = self._first_groups(self._models[allowed], scores[allowed])
        positions = np.array([group[0] for group in groups], int)
        matches = self._matches(probe, rankings[0], positions)
        gallery = self._first.gallery
        for match, group, score in zip(matches, groups, scores[np.searchsorted(self._models, positions)], strict=True):
            if self.fusion or self.rerank:
                match["score"] = float(score)
            if len(group) > 1:
                match["duplicates"] = gallery.ids_at(group[1:])
        if not gallery.kind.identifies_people:
            return {"query": probe.name, "matches": matches}
        own = None if probe.position == NO_MODEL else probe.position
        identification = self._first.identifier.identify(probe.features[0][0], own)
        if probe.note:
            identification["note"] = probe.note
        return cast(Answer, {"query": probe.name, **identification, "matches": matches})

    def _first_groups(self, positions: Array, scores: Array) -> Sequence[Array]:
        """Each match's position, followed by those of the copies that are folded into it."""
        if not self.distinct:
            return list(positions[best(scores, self.k), None])
        from distsub.pipeline.search.distinct import distinct

        return distinct(self._first.gallery, lambda count: positions[best(scores, count)], self.k)

    def _matches(self, probe: Probe, ranking: _Ranking, positions: Array) -> list[Match]:
        searcher = self._first
        rows = _rows(searcher, positions).tolist()
        measures = searcher.measures[positions] if searcher.measures else {}
        ids = searcher.gallery.ids_at(positions)
        matches = []
        for at, (position, row) in enumerate(zip(positions.tolist(), rows, strict=True)):
            match = Match(id=ids[at], distance=float(ranking.distances[row]))
            if match["id"] in searcher.gallery.failed_ids:
                match["stale"] = True
            if ranking.by_part[row]:
                match |= self._part_match(probe, ranking, position)
            elif measures:
                match |= _sized(measures, at, probe.sizes[0])
            matches.append(match)
        return matches

    def _part_match(self, probe: Probe, ranking: _Ranking, position: int) -> Match:
        parts = self._first.parts
        assert parts and ranking.nearest_parts
        leading, rows = ranking.nearest_parts.matched(position)
        measures = parts.measures[rows[:1]]
        match = _sized(measures, 0, probe.sizes[leading])
        match["part"] = parts.table.number(rows[0])
        match["copies"] = int(measures["copies"][0])
        numbers = list(dict.fromkeys(map(parts.table.number, rows)))
        if len(numbers) > 1:
            match["parts"] = numbers
        return match


def _rows(searcher: Searcher, positions: Array | int) -> Array:
    """Of models that the method has rows for."""
    return np.asarray(np.searchsorted(searcher.indexed.positions, positions))


def matches_csv(answers: Iterable[Answer], detailed: bool = False) -> str:
    header = ["query", "rank", "id", "distance"]
    if detailed:
        header += ["part", "copies", "length", "width", "height", "unit", "relative_size", "duplicates"]
    return as_csv(header, (row[: len(header)] for row in _csv_rows(answers)))


def _csv_rows(answers: Iterable[Answer]) -> Iterator[list[object]]:
    for answer in answers:
        for rank, match in enumerate(answer["matches"], 1):
            row: list[object] = [answer["query"], rank, match["id"], round(match["distance"], 7)]
            row += [match.get("part"), match.get("copies"), *match.get("extent", [None] * 3), match.get("unit")]
            yield [*row, match.get("relative_size"), len(match.get("duplicates", ()))]
