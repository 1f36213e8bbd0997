"""What an index keeps for search: each model's nearest and, at a stated recall, the cells that find them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, ceil_div, positions_in, spans
from distsub.matching import Matcher
from distsub.matching.cells import Cells
from distsub.matching.neighbours import Neighbours
from distsub.matching.rerank import NEIGHBOURS
from distsub.pipeline.indexing.cells import CellDraft
from distsub.pipeline.indexing.recipe import Plan
from distsub.pipeline.pairs.approximate import CellSearch
from distsub.pipeline.pairs.members import Members
from distsub.pipeline.pairs.nearest import Carried, nearest, updated
from distsub.pipeline.pairs.probing import Prober, merge_into
from distsub.pipeline.pairs.recall import Recall, Sample, least_reach, sample_size
from distsub.pipeline.pairs.scratch import Scratch
from distsub.pipeline.pairs.sorting import Sorter
from distsub.pipeline.pairs.tiles import ModelSet, Tiling
from distsub.runtime.cluster import Cluster
from distsub.settings import Json
from distsub.store import coverage
from distsub.store.catalog import id_and_content
from distsub.store.groups import Group
from distsub.store.manifest import StoredCells, StoredMethod
from distsub.store.rows import Rows
from distsub.store.runs import Runs
from distsub.store.storage import Storage
from distsub.store.table import Table

#: Cells serve queries for up to so many matches, or for as many as the lists have.
MOST_MATCHES = 100
#: Cells are fitted again when the gallery has grown or shrunk so many times, or when this share of it is new.
_MOST_GROWTH = 2
_MOST_NEW = 0.2
#: A night's models search as widely as for lists so many times as long, since the others do not search for them.
_NIGHTS_WIDTH = 2
_BLOCKS_A_WORKER = 4


class _Checked(NamedTuple):
    """A sample, its true lists, and how far it has to search for each entry of those."""

    sample: Sample
    true: Neighbours
    needed: Array


@dataclass
class NeighbourKeeper:
    """For one method in one run."""

    plan: Plan
    storage: Storage
    stored: StoredMethod  #: with today's features
    old: StoredMethod | None  #: if its features are of today's identity
    matcher: Matcher
    table: Table  #: the models that have features
    cluster: Cluster
    #: How many lists it has computed.
    rows: int = 0

    @cached_property
    def _models(self) -> ModelSet:
        return ModelSet.of(Rows.of(self.storage, self.stored.features))

    @cached_property
    def _distinct(self) -> Array:
        return self._models.rows.distinct()

    @cached_property
    def _before(self) -> Table:
        assert self.plan.previous and self.old
        return coverage.covered_models(self.plan.previous, self.old)

    @cached_property
    def _positions(self) -> Array:
        """For each earlier model, its position today, or -1 if it was removed or changed."""
        if self._before is self.table:
            return np.arange(len(self.table))
        return positions_in(self.table.keys(id_and_content), self._before.keys(id_and_content))

    @property
    def _has_changed(self) -> bool:
        return len(self._before) != len(self.table) or bool((self._positions < 0).any())

    def _was_asked(self, *options: str) -> bool:
        """Whether the earlier version was made with today's values of these."""
        if not self.plan.previous or not self.old:
            return False
        then = self.plan.previous.manifest.recipe
        return all(getattr(then, option) == getattr(self.plan.recipe, option) for option in options)

    def exact(self) -> StoredMethod:
        k = self.plan.recipe.top_k
        if not k:
            return self.stored
        if self.old and self.old.has_exact_lists and self._was_asked("top_k"):
            if not self._has_changed:
                return replace(self.stored, neighbours=self.old.neighbours)
            lists, computed = updated(self.matcher, self._models, self._carried(), self.cluster)
        else:
            lists = nearest(self.matcher, self._models, k, self.cluster)
            computed = len(self._models)
        return self._with_lists(lists, computed)

    def _carried(self) -> Carried:
        assert self.old and self.old.neighbours
        return Carried.over(Neighbours(**Group(self.storage, self.old.neighbours)), self._positions, len(self.table))

    def _with_lists(self, lists: Neighbours, computed: int) -> StoredMethod:
        self.rows += computed
        arrays = {"indices": lists.indices, "distances": lists.distances}
        group = Group.write(self.storage, "neighbours", arrays, dict.fromkeys(arrays, ("model", "rank")))
        return replace(self.stored, neighbours=group.name)

    def unchanged(self) -> StoredMethod | None:
        """With the earlier lists and cells, if those serve as they are."""
        old = self.old
        if old and old.cells and self._was_asked("top_k", "recall") and not self._has_changed:
            return replace(self.stored, neighbours=old.neighbours, cells=old.cells)
        return None

    def at_recall(self, recall: float, scratch: Scratch) -> StoredMethod:
        """Without cells, if exact search is as quick."""
        if len(self.table) < 2:
            return self.exact()
        k = self.plan.recipe.top_k or NEIGHBOURS
        search = CellSearch(Tiling(self.matcher, self._models), k, recall, self.cluster, self._sampled(recall))
        if not search.is_worthwhile:
            return self.exact()
        return self._followed(search, scratch / "night") or self._afresh(search, scratch / "whole")

    def _sampled(self, recall: float) -> Array:
        """Drawn by the models' own hashes, so that the measure moves from night to night only if the lists do."""
        keys = self.table.keys(id_and_content)[self._distinct]
        drawn = np.argsort(keys, kind="stable")[: sample_size(recall)]
        return np.sort(self._distinct[drawn])

    def _afresh(self, search: CellSearch, scratch: Scratch) -> StoredMethod:
        sorter, cells = search.prepared(scratch)
        found = search.lists(scratch) if self.plan.recipe.top_k else None
        stored = self._with_lists(found.whole(), len(self.table)) if found else self.exact()
        draft = CellDraft(cells, self._models)
        self.cluster.stage("store cells", draft.sort_in, sorter, scratch)
        checked = self.cluster.stage("sample", self._checked, search, draft, sorter)
        centres = Group.write(self.storage, "centres", {"centres": cells.centres}).name
        measured = dict(found.measured) if found else None
        return replace(stored, cells=self._published(draft, centres, len(self._distinct), checked, measured))

    def _published(
        self, draft: CellDraft, centres: str, fitted_on: int, checked: _Checked, measured: Json | None
    ) -> StoredCells:
        homes, layer = draft.publish(self.stored.features.identity)
        to_homes = draft.cells.nearest(checked.sample.features, 1).distances[:, 0]
        reaches = Group.write(self.storage, "reaches", {"needed": checked.needed, "to_homes": to_homes})
        return StoredCells(centres, fitted_on, homes, layer, reaches.name, measured)

    def _checked(self, search: CellSearch, draft: CellDraft, sorter: Sorter) -> _Checked:
        assert search.sampled is not None
        models = draft.sorted_models
        length = min(max(MOST_MATCHES, search.k), len(models) - 1)
        sample = Sample.draw(models, search.sampled, len(search.sampled), sorter)
        true = sample.nearest(models[models.rows.distinct(copies=length + 1)], length, sorter)
        return _Checked(sample, true, draft.cells.remoteness_of(sample.features, draft.homes[true.indices]))

    def _can_follow(self, old: StoredCells) -> bool:
        survivors = np.count_nonzero(self._positions >= 0)
        if self.plan.kind.erases_removed and survivors < len(self._positions):  # centres are means of samples
            return False
        growth = len(self._distinct) / old.fitted_on
        return 1 / _MOST_GROWTH < growth < _MOST_GROWTH and bool(survivors >= (1 - _MOST_NEW) * len(self.table))

    def _followed(self, search: CellSearch, scratch: Scratch) -> StoredMethod | None:
        """The earlier cells and lists, brought up to date. None if a fresh start is cheaper, or the recall has sunk."""
        old = self.old.cells if self.old else None
        if not old or not self._was_asked("top_k", "recall") or not self._can_follow(old):
            return None
        carried = self._carried() if old.recall else None
        if carried and len(carried.new) + len(carried.bereft) > _MOST_NEW * len(self.table):
            return None
        sorter = search.sorter(scratch)
        draft = CellDraft(Cells(self.matcher, Group(self.storage, old.centres)["centres"]), self._models)
        draft.inherit(old, self._positions)
        self.cluster.stage("store cells", draft.sort_in, sorter, scratch)
        checked = self.cluster.stage("sample", self._checked, search, draft, sorter)
        if not carried or not old.recall:
            return replace(self.exact(), cells=self._published(draft, old.centres, old.fitted_on, checked, None))

        queries = np.union1d(carried.new, carried.bereft)
        reach = least_reach(checked.needed[:, : _NIGHTS_WIDTH * search.k], search.recall)
        _search_for(queries, carried.lists, draft, reach, sorter, scratch)
        recall = Recall.between(carried.lists.distances[checked.sample.rows], checked.true.distances[:, : search.k])
        if recall.at_least < search.recall:
            return None
        cells = self._published(draft, old.centres, old.fitted_on, checked, old.recall | recall._asdict())
        return replace(self._with_lists(carried.lists, len(queries)), cells=cells)


def _search_for(
    queries: Array, lists: Neighbours, draft: CellDraft, reach: float, sorter: Sorter, scratch: Scratch
) -> None:
    """Fill these models' lists, and offer each model to the lists of those that it meets."""
    if not len(queries):
        return
    count, k = lists.indices.shape
    models = draft.sorted_models
    share = ceil_div(len(queries), _BLOCKS_A_WORKER * sorter.cluster.width)
    sorter = replace(sorter, block_rows=share).as_at_first(scratch / "share")
    in_order = sorter.cluster.stage("sort", sorter.sort, draft.cells, draft.models, queries, scratch / "queries")
    members = Members.of(models, draft.homes, models.rows.distinct(copies=k + 1), len(draft.cells), sorter.row_bytes)
    prober = Prober(draft.cells, in_order, members, True, reach, k, count, count, bars=lists.distances[:, -1].copy())
    blocks = list(spans(len(queries), sorter.block_rows))
    seconds = sorter.seconds(count, 0) + sorter.seconds(len(queries), count / len(draft.cells) * k)
    search = partial(prober.search, scratch / "entries")
    entries = Runs.joined(sorter.cluster.stage("match", sorter.cluster.gather, search, blocks, seconds))
    merge_into(lists, entries, part=0, first_row=0)
