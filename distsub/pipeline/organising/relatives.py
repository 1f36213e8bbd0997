"""Which models are copies of each other, and which are close enough that a split must not part them."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from distsub.kinds.base import MeshKind
from distsub.kinds.copies import CopyOptions
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.search.duplicates.candidates import candidate_sets
from distsub.pipeline.search.duplicates.grouping import Candidates
from distsub.pipeline.search.duplicates.run import confirmed, find_duplicates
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
    #: By id: the files that could not be compared so far.
    unchecked: dict[str, Problem] = field(default_factory=dict)

    def copies(self, options: CopyOptions) -> list[list[str]]:
        linked = identical_files(self.gallery)
        if isinstance(self.gallery.kind, MeshKind):
            linked += self._noted(find_duplicates([self.gallery], options, self.cluster))["groups"]
        return linked

    def inseparable(self) -> list[list[str]]:
        """Copies and near copies, at any size or mirroring."""
        linked = identical_files(self.gallery)
        if not isinstance(self.gallery.kind, MeshKind):
            return linked
        self.gallery.require_on(self.cluster)
        # In a large set a model is compared with its few nearest only, and those are others at its own size alone.
        for options in (ANY_COPY, CopyOptions()):
            test = self.gallery.kind.copy_test(options)
            sets = self.cluster.stage("candidates", candidate_sets, [self.gallery], test, self.cluster)
            linked += [_ids(each) for each in sets if len(each.models) <= _SMALL_SET]
            large = [each for each in sets if len(each.models) > _SMALL_SET]
            if not large:
                break
            linked += self._within(large, options)
        return linked

    def _within(self, sets: list[Candidates], options: CopyOptions) -> list[list[str]]:
        found = self._noted(confirmed([self.gallery], options, sets, self.cluster))
        in_doubt = [ids for ids in map(_ids, sets) if not self.unchecked.keys().isdisjoint(ids)]
        return [*found["groups"], *(pair["ids"] for pair in found["near"]), *in_doubt]

    def _noted(self, found: Duplicates) -> Duplicates:
        self.unchecked |= {problem["id"]: problem for problem in found["unchecked"]}
        return found


def _ids(candidates: Candidates) -> list[str]:
    return [model.entry.id for model in candidates.models]
