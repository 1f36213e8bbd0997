"""One set of candidates, sorted into groups by their files. This is what runs in the sandbox.

Each model is compared with a few others at most, so the time grows in step with their number.
"""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.kinds.base import InputFile, Kind
from distsub.kinds.copies import CopyTest, Match
from distsub.pipeline.files.read import original
from distsub.pipeline.files.source import Source
from distsub.pipeline.gallery import Gallery
from distsub.runtime.sandbox import guarded
from distsub.store.catalog import Entry, content

#: A model is compared with the first members of so many groups: those with the nearest keys, and signatures.
_BY_KEY = 3
_BY_SIGNATURE = 2
#: Before it joins one, it must also be a copy of the members that are least like the first.
_OUTLIERS = 6
#: A reader is sure of 1 GB, even on a small worker.
_KEPT_BYTES = 640 << 20


class Model(NamedTuple):
    gallery: int  #: 0, or 1 for the second of two
    source: Source
    entry: Entry


def models_at(galleries: Sequence[Gallery], side: int, positions: Array) -> list[Model]:
    gallery = galleries[side]
    return [Model(side, gallery.source, entry) for entry in gallery.entries(positions)]


@dataclass(frozen=True)
class Candidates:
    models: list[Model]
    keys: Array
    signatures: Array

    def take(self, positions: Array) -> "Candidates":
        return Candidates([self.models[at] for at in positions], self.keys[positions], self.signatures[positions])

    def nearest(self, position: int, among: Sequence[int]) -> list[int]:
        """The few that are most worth comparing with it."""
        others = np.array(among, int)
        by_key = least_distances(self.keys[position], self.keys[others], order=np.inf)
        others = others[by_key <= 1][np.argsort(by_key[by_key <= 1], kind="stable")]
        by_signature = least_distances(self.signatures[position], self.signatures[others], order=2)
        others = others[by_signature <= 1]
        ranks = np.argsort(by_signature[by_signature <= 1], kind="stable")
        chosen: list[int] = others[np.union1d(np.arange(len(others))[:_BY_KEY], ranks[:_BY_SIGNATURE])].tolist()
        return chosen


def least_distances(one: Array, many: Array, order: float) -> Array:
    """From (reading, number) to each of (model, reading, number), under the readings that agree best."""
    distances: Array = np.linalg.norm(many[:, :, None] - one, order, axis=3).min((1, 2))
    return distances


@dataclass
class Findings:
    #: Each member with how it lies on the first; with None if it has the first's bytes.
    groups: list[list[tuple[Model, Match | None]]] = field(default_factory=list)
    near: list[tuple[Model, Model, Match]] = field(default_factory=list)
    unchecked: list[tuple[Model, str]] = field(default_factory=list)


@dataclass
class _Group:
    members: list[tuple[int, Match | None]]
    outliers: list[tuple[float, int]] = field(default_factory=list)  #: excess and position, the largest first


class _Files:
    """Loads each file once, as long as all that are compared fit in memory."""

    def __init__(self, kind: Kind, test: CopyTest[Any], models: list[Model]) -> None:
        self._kind = kind
        self._test = test
        self._models = models
        self._kept: OrderedDict[Hashable, Any] = OrderedDict()
        self._kept_bytes = 0
        self._matches: dict[Hashable, Match | None] = {}

    def read(self, position: int) -> InputFile:
        model = self._models[position]
        return original(model.source, self._kind, model.entry)

    def keep(self, position: int, file: InputFile) -> None:
        loaded = guarded(self._test.load, file)
        if isinstance(loaded, Exception):
            raise loaded
        self._kept[self.content(position)] = loaded
        self._kept_bytes += loaded.nbytes
        while self._kept_bytes > _KEPT_BYTES and len(self._kept) > 2:
            self._kept_bytes -= self._kept.popitem(last=False)[1].nbytes

    def content(self, position: int) -> Hashable:
        return content(self._models[position].entry)

    def match(self, first: int, second: int) -> Match | None:
        pair = (self.content(first), self.content(second))
        if pair not in self._matches:
            self._matches[pair] = self._test.match(self._loaded(first), self._loaded(second))
        return self._matches[pair]

    def _loaded(self, position: int) -> Any:
        if self.content(position) not in self._kept:
            self.keep(position, self.read(position))
        self._kept.move_to_end(self.content(position))
        return self._kept[self.content(position)]


class _Sorter:
    def __init__(self, kind: Kind, test: CopyTest[Any], candidates: Candidates) -> None:
        self._candidates = candidates
        self._models = candidates.models
        self._files = _Files(kind, test, candidates.models)
        self._all_identical = len({content(model.entry) for model in self._models}) == 1
        self._identities: set[Hashable] = set()
        self._place_of: dict[Hashable, tuple[_Group, Match | None]] = {}
        self.groups: dict[int, _Group] = {}  #: by the position of the first member
        #: The pairs of first members that were compared when the later one was added.
        self._near_within: list[tuple[int, int]] = []

    def add(self, position: int) -> None:
        file = self._files.read(position)
        model = self._models[position]
        identity = (model.gallery, model.source.identity(model.entry.id))
        if identity in self._identities:  # a link to a file that this index has already
            return
        key = content(model.entry)
        if key not in self._place_of:
            if not self._all_identical:
                self._files.keep(position, file)
            firsts = self._candidates.nearest(position, list(self.groups))
            self._place_of[key] = self._join(position, firsts) or self._lead(position, firsts)
        group, match = self._place_of[key]
        group.members.append((position, match))
        self._identities.add(identity)

    def _join(self, position: int, firsts: list[int]) -> tuple[_Group, Match] | None:
        for first in firsts:
            group = self.groups[first]
            match = self._files.match(first, position)
            if match and match.is_copy and self._suits_outliers(group, position, match):
                group.outliers = sorted([*group.outliers, (match.excess, position)], reverse=True)[:_OUTLIERS]
                return group, match
        return None

    def _suits_outliers(self, group: _Group, position: int, match: Match) -> bool:
        """So that two different parts do not meet in a group through a first member that lies between them."""
        doubtful = [member for excess, member in group.outliers if excess + match.excess > 0]
        matches = map(partial(self._files.match, second=position), doubtful)
        return all(each and each.is_copy for each in matches)

    def _lead(self, position: int, compared: list[int]) -> tuple[_Group, None]:
        self._near_within += [(first, position) for first in compared]
        self.groups[position] = _Group([])
        return self.groups[position], None

    def _near_across(self) -> list[tuple[int, int]]:
        """Each model that has no copy in the other gallery, with the few there that are nearest."""
        representatives: list[list[int]] = [[], []]
        without_copy = []
        for group in self.groups.values():
            first_by_gallery = {self._models[at].gallery: at for at, _ in reversed(group.members)}
            for gallery, position in first_by_gallery.items():
                representatives[gallery].append(position)
            if len(first_by_gallery) == 1:
                without_copy += [at for at, _ in group.members]
        pairs = set()
        for position in without_copy:
            others = self._candidates.nearest(position, representatives[1 - self._models[position].gallery])
            pairs |= {(min(position, other), max(position, other)) for other in others}
        return sorted(pairs)

    def near(self) -> list[tuple[Model, Model, Match]]:
        across = self._models[0].gallery != self._models[-1].gallery
        found = []
        for first, second in self._near_across() if across else self._near_within:
            if match := self._files.match(first, second):
                found.append((self._models[first], self._models[second], match))
        return found


def sort_candidates(kind: Kind, test: CopyTest[Any], candidates: Candidates) -> Findings:
    """The models come gallery by gallery, in the order in which groups are to list them."""
    sorter = _Sorter(kind, test, candidates)
    findings = Findings()
    for position, model in enumerate(candidates.models):
        try:
            sorter.add(position)
        except BadFileError as error:
            findings.unchecked.append((model, str(error)))
    for group in sorter.groups.values():
        if len(group.members) > 1:
            findings.groups.append([(candidates.models[at], match) for at, match in group.members])
    if test.options.tolerance is None:
        findings.near = sorter.near()
    return findings
