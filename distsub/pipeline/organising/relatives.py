"""Which models are copies of each other, and which are close enough that a split must not part them."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from distsub.kinds.base import MeshKind
from distsub.kinds.copies import CopyOptions
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.search.duplicates.candidates import candidate_sets
from distsub.pipeline.search.duplicates.run import find_duplicates
from distsub.results import Problem
from distsub.results.duplicates import Duplicates
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import content

ANY_COPY = CopyOptions(mirrored=True, rescaled=True)
#: A set of candidates up to this size is kept together as it is, since that harms no split. Larger ones may be long
#: chains, such as a series of washers, and only their files can say where those break.
_SMALL_SET = 8


def identical_files(gallery: Gallery) -> list[list[str]]:
    by_content: dict[Hashable, list[str]] = defaultdict(list)
    for model in gallery.snapshot.models:
        by_content[content(model)].append(model.id)
    return [ids for ids in by_content.values() if len(ids) > 1]


@dataclass
class Relatives:
    """Gives groups of ids, which may overlap. For faces and hands, they are of identical files alone."""

    gallery: Gallery
    cluster: Cluster
    _found: dict[CopyOptions, Duplicates] = field(default_factory=dict)

    def copies(self, options: CopyOptions) -> list[list[str]]:
        linked = identical_files(self.gallery)
        if isinstance(self.gallery.kind, MeshKind):
            linked += self._duplicates(options)["groups"]
        return linked

    def inseparable(self) -> list[list[str]]:
        """Copies and near copies, at any size or mirroring."""
        linked = identical_files(self.gallery)
        if not isinstance(self.gallery.kind, MeshKind):
            return linked
        self.gallery.require_on(self.cluster)
        test = self.gallery.kind.copy_test(ANY_COPY)
        candidates = self.cluster.stage("candidates", candidate_sets, [self.gallery], test, self.cluster)
        sets = [[model.entry.id for model in each.models] for each in candidates]
        if any(len(ids) > _SMALL_SET for ids in sets):
            # A model is compared with its few nearest only, and those are others once any size will do.
            for found in map(self._duplicates, (CopyOptions(), ANY_COPY)):
                linked += found["groups"]
                linked += [pair["ids"] for pair in found["near"]]
        unchecked = {problem["id"] for problem in self.unchecked}
        return linked + [ids for ids in sets if len(ids) <= _SMALL_SET or not unchecked.isdisjoint(ids)]

    @property
    def unchecked(self) -> list[Problem]:
        """The files that could not be compared so far."""
        by_id = {problem["id"]: problem for found in self._found.values() for problem in found["unchecked"]}
        return [by_id[name] for name in sorted(by_id)]

    def _duplicates(self, options: CopyOptions) -> Duplicates:
        if options not in self._found:
            self._found[options] = find_duplicates([self.gallery], options, self.cluster)
        return self._found[options]
