"""One method of an open index, ready to give a query's distance to every model and every part."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from distsub.arrays import Array, Arrays, spans, stacked
from distsub.geometry.units import in_millimetres
from distsub.kinds.base import MeshKind
from distsub.kinds.method import PlugIn
from distsub.matching import Distances, Matcher
from distsub.matching.rerank import NEIGHBOURS, Graph
from distsub.pipeline.files.given import GivenFile, GivenReader
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.notes import stored_notes
from distsub.pipeline.pairs.tiles import ModelSet, tile_size
from distsub.runtime.cluster import Cluster
from distsub.store.columns import Columns

if TYPE_CHECKING:
    from distsub.pipeline.search.by_parts import PartSearcher
    from distsub.pipeline.search.identify import Identifier
    from distsub.pipeline.search.nearby import CellSearcher

#: Features up to this size stay in memory between queries; larger ones are streamed for each call.
KEPT_BYTES = 2 << 30
_CELL_BYTES_A_CALL = 256 << 20
_TARGET_BYTES = 32 << 20
SIZE_FIELDS = ("extent", "unit")


def sizes_of(fields: Arrays) -> Array:
    """The real size of each row: its longest extent, in millimetres."""
    return in_millimetres(fields["extent"].max(-1), fields["unit"])


class Targets:
    """Stored features to match queries with. With `keep`, they are read only once."""

    def __init__(self, models: ModelSet, matcher: Matcher, keep: bool) -> None:
        self.models = models
        self._matcher = matcher
        self.keeps = keep and len(models) * matcher.row_bytes <= KEPT_BYTES
        self._kept: list[tuple[Array, Distances]] | None = None

    def _blocks(self) -> Iterator[tuple[Array, Distances]]:
        at_once = max(tile_size(self._matcher), _TARGET_BYTES // self._matcher.row_bytes)
        for rows in self.models.rows.by_segment():
            for span in spans(len(rows), at_once):
                yield rows[span], self._matcher.against(self.models[rows[span]].read())

    def distances(self, features: Array) -> Array:
        if self.keeps and self._kept is None:
            self._kept = list(self._blocks())
        distances = np.empty((len(features), len(self.models)), np.float32)
        for rows, against in self._kept or self._blocks():
            distances[:, rows] = against(features)
        return distances


class Searcher:
    """With `keep`, all that it reads stays in memory for the next query."""

    def __init__(self, gallery: Gallery, indexed: IndexedMethod, keep: bool) -> None:
        self.gallery = gallery
        self.indexed = indexed
        self.wholes = Targets(indexed.covered, indexed.matcher, keep)
        self._keep = keep
        self._graph: Graph | None = None

    @cached_property
    def identifier(self) -> "Identifier":
        from distsub.pipeline.search.identify import Identifier

        return Identifier(self.gallery, self.indexed)

    @cached_property
    def notes(self) -> dict[str, str]:
        return {note["id"]: note["reason"] for note in stored_notes(self.gallery.snapshot)}

    @cached_property
    def cells(self) -> "CellSearcher | None":
        """None unless the index keeps cells for this method and rule."""
        indexed = self.indexed
        if not indexed.stored.cells or indexed.rule != indexed.method.rules[0]:
            return None
        from distsub.pipeline.search.nearby import CellSearcher

        kept_bytes = KEPT_BYTES if self._keep else _CELL_BYTES_A_CALL
        return CellSearcher(self.gallery.snapshot.storage, indexed.stored.cells, indexed.matcher, kept_bytes)

    @cached_property
    def parts(self) -> "PartSearcher | None":
        """None unless the index has parts, and this method has features for them."""
        if not self.gallery.manifest.summary.get("parts") or self.indexed.stored.own:
            return None
        from distsub.pipeline.search.by_parts import PartSearcher

        return PartSearcher(self.gallery, self.indexed, self._keep)

    @cached_property
    def measures(self) -> Columns | None:
        """The models' SIZE_FIELDS, if they are of a kind that has a size."""
        if not isinstance(self.gallery.kind, MeshKind):
            return None
        return Columns(self.gallery.snapshot.fields, SIZE_FIELDS, at_once=self.wholes.keeps)

    @cached_property
    def sizes(self) -> Array:
        """Of the models that the method has rows for."""
        assert self.measures
        return sizes_of(self.measures[self.indexed.positions])

    @property
    def is_ours(self) -> bool:
        return not isinstance(self.indexed.method, PlugIn)

    def fields(self, file: GivenFile, reader: GivenReader) -> Arrays:
        return reader.apply(self.gallery.describer(self.indexed), file, trusted=self.is_ours)

    def features(self, fields: Arrays) -> Array:
        features: Array = self.indexed.projection.projector(stacked([fields]))[0]
        return features

    def graph(self, cluster: Cluster) -> Graph | None:
        """Of the whole models, if there are enough to re-rank."""
        if self._graph is None and len(self.indexed.covered) > 2:
            lists = cluster.stage("neighbours", self.gallery.neighbours, self.indexed, NEIGHBOURS, cluster)
            self._graph = Graph.of(lists)
        return self._graph
