"""Which files are contained in which, among indexes with parts. Stored fields propose, and the files decide.

A file is contained in another if it is a copy of one of that one's parts; or if it is in separate pieces, and the
other has a copy of each, at least as often.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from distsub.arrays import Array, Arrays, groups, split_evenly
from distsub.errors import BadFileError
from distsub.kinds.base import MeshKind
from distsub.kinds.copies import CopyOptions, CopyTest
from distsub.pipeline.files.read import original
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.parts import current_parts
from distsub.pipeline.search.duplicates.candidates import signatures_of
from distsub.pipeline.search.duplicates.grouping import Model, least_distances, models_at
from distsub.results import Problem
from distsub.results.duplicates import Contained, Duplicates
from distsub.runtime.cluster import Cluster
from distsub.runtime.sandbox import Allowance, run_each
from distsub.store.rows import Rows

#: In place of a part's number.
_WHOLE = 0
#: A file is in separate pieces if those that stand apart have this share of its area. The rest is slivers.
_COVERED = 0.99
_CONTAINERS_A_TASK = 8
_KEPT_FILES = 64


class _Need(NamedTuple):
    """A file's whole or one of its pieces, and the parts of another file that may be copies of it."""

    number: int
    times: int  #: how often the file has it
    candidates: dict[int, int]  #: by number, how often the other file holds each


class _Claim(NamedTuple):
    inner: Model
    needs: list[_Need]


class _Container(NamedTuple):
    model: Model
    claims: list[_Claim]


@dataclass(frozen=True)
class _Items:
    """Wholes or parts of one gallery."""

    rows: Rows
    owners: Array
    numbers: Array
    keys: Array
    counts: Arrays  #: `copies`, `apart` and `share`

    @classmethod
    def wholes(cls, gallery: Gallery, test: CopyTest[Any]) -> "_Items":
        rows = gallery.snapshot.fields
        counts = dict.fromkeys(("copies", "apart", "share"), np.ones(len(rows), int))
        keys = test.keys(rows.read_all(test.key_fields))
        return cls(rows, np.arange(len(rows)), np.full(len(rows), _WHOLE), keys, counts)

    @classmethod
    def parts(cls, gallery: Gallery, test: CopyTest[Any]) -> "_Items":
        parts = current_parts(gallery)
        fields = parts.fields.read_all([*test.key_fields, "copies", "apart", "share"])
        numbers = np.arange(len(parts)) - parts.starts[parts.owners] + 1
        return cls(parts.fields, parts.owners, numbers, test.keys(fields), fields)

    def that_make_up_files(self) -> list[Array]:
        """For each file that they add up to, those that stand apart."""
        apart = np.flatnonzero(self.counts["apart"])
        by_file = [apart[members] for members in groups(self.owners[apart])]
        return [members for members in by_file if self.counts["share"][members].sum() >= _COVERED]


#: For each item of a file, the parts of one other file that may be its copies.
_Proposal = dict[int, Array]


def _by_keys(inner: _Items, outer: _Items, is_one_gallery: bool) -> Iterator[_Proposal]:
    _, readings, width = outer.keys.shape
    tree = KDTree(outer.keys.reshape(-1, width))
    crowds = tree.query_ball_point(inner.keys, 1, p=np.inf, return_length=True).sum(1)
    for items in inner.that_make_up_files():
        # From its rarest piece, since thousands of plates may all hold one screw.
        rarest = items[crowds[items].argmin()]
        if not crowds[rarest]:
            continue
        near = np.concatenate(tree.query_ball_point(inner.keys[rarest], 1, p=np.inf)).astype(int) // readings
        for owner in np.unique(outer.owners[near]).tolist():
            if is_one_gallery and owner == inner.owners[rarest]:
                continue
            parts = np.arange(*np.searchsorted(outer.owners, [owner, owner + 1]))
            keys = outer.keys[parts]
            proposal = {item: parts[least_distances(inner.keys[item], keys, np.inf) <= 1] for item in items.tolist()}
            if all(map(len, proposal.values())):
                yield proposal


def _by_signatures(
    proposals: list[_Proposal], inner: _Items, outer: _Items, test: CopyTest[Any], cluster: Cluster
) -> Iterator[_Proposal]:
    def signatures(items: _Items, wanted: set[int]) -> dict[int, Array]:
        return dict(zip(sorted(wanted), signatures_of(items.rows[sorted(wanted)], test, cluster), strict=True))

    of_inner = signatures(inner, {item for each in proposals for item in each})
    of_outer = signatures(outer, {part for each in proposals for parts in each.values() for part in parts.tolist()})
    for proposal in proposals:
        narrowed = {}
        for item, parts in proposal.items():
            distances = least_distances(of_inner[item], np.array([of_outer[part] for part in parts]), order=2)
            narrowed[item] = parts[distances <= 1]
        if all(map(len, narrowed.values())):
            yield narrowed


def _needs(proposal: _Proposal, inner: _Items, outer: _Items) -> list[_Need]:
    needs = []
    for item, parts in proposal.items():
        candidates = dict(zip(outer.numbers[parts].tolist(), outer.counts["copies"][parts].tolist(), strict=True))
        needs.append(_Need(int(inner.numbers[item]), int(inner.counts["apart"][item]), candidates))
    return needs


def _containers(galleries: Sequence[Gallery], test: CopyTest[Any], cluster: Cluster) -> list[_Container]:
    """Within one gallery; or between two, in both directions."""
    with_parts = [number for number, each in enumerate(galleries) if each.manifest.summary.get("parts")]
    parts = {number: _Items.parts(galleries[number], test) for number in with_parts}
    claims: dict[Model, list[_Claim]] = defaultdict(list)

    for number, outer in parts.items():
        other = len(galleries) - 1 - number
        if not len(galleries[other]):
            continue
        for inner in (_Items.wholes(galleries[other], test), *([parts[other]] if other in parts else [])):
            proposals = list(_by_keys(inner, outer, other == number))
            proposals = list(_by_signatures(proposals, inner, outer, test, cluster))
            firsts = [next(iter(proposal.items())) for proposal in proposals]
            contained = models_at(galleries, other, inner.owners[[item for item, _ in firsts]])
            containers = models_at(galleries, number, outer.owners[[candidates[0] for _, candidates in firsts]])
            for proposal, model, container in zip(proposals, contained, containers, strict=True):
                claims[container].append(_Claim(model, _needs(proposal, inner, outer)))
    return [_Container(*each) for each in claims.items()]


class _Holding(NamedTuple):
    inner: Model
    container: Model
    numbers: list[int]
    copies: int


class _Checker:
    """What runs in the sandbox. It keeps the files that it has loaded last, since many plates hold the same parts."""

    def __init__(self, kind: MeshKind, test: CopyTest[Any]) -> None:
        self._kind = kind
        self._test = test
        self._loader = lru_cache(_KEPT_FILES)(self._open)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Checker, (self._kind, self._test)

    def _open(self, model: Model, is_whole: bool) -> Any:
        file = original(model.source, self._kind, model.entry)
        if is_whole:
            return cache(lambda _: self._test.load(file))
        return cache(self._kind.splitter().loader(file))

    def _holding(self, container: Model, claim: _Claim) -> _Holding | None:
        numbers = []
        times = []
        for need in claim.needs:
            wanted = self._loader(claim.inner, need.number == _WHOLE)(need.number)
            matches = {each: self._test.match(wanted, self._loader(container, False)(each)) for each in need.candidates}
            copies = [number for number, match in matches.items() if match and match.is_copy]
            times.append(sum(need.candidates[number] for number in copies) // need.times)
            if not times[-1]:
                return None
            numbers += copies
        return _Holding(claim.inner, container, sorted(set(numbers)), min(times))

    def __call__(self, container: _Container) -> tuple[list[_Holding], list[Problem]]:
        self._loader(container.model, False)  # if this fails, the fault is not that of the files within
        holdings = []
        unchecked = []
        for claim in container.claims:
            try:
                holdings.append(self._holding(container.model, claim))
            except BadFileError as error:
                unchecked.append(Problem(id=claim.inner.entry.id, reason=str(error)))
        return [each for each in holdings if each], unchecked


def _confirm(checker: _Checker, batch: Sequence[_Container]) -> tuple[list[_Holding], list[Problem]]:
    allowance = Allowance(seconds=Allowance.seconds * (1 + max(len(each.claims) for each in batch)))
    holdings = []
    unchecked = []
    for container, outcome in zip(batch, run_each(checker, batch, allowance), strict=True):
        if isinstance(outcome, BadFileError):
            unchecked.append(Problem(id=container.model.entry.id, reason=str(outcome)))
        else:
            holdings += outcome[0]
            unchecked += outcome[1]
    return holdings, unchecked


def _without_copies(containers: list[_Container], urls: list[str], found: Duplicates) -> list[_Container]:
    """That a file is contained in its own copy is no news."""
    group_of: dict[tuple[str, str], int] = {}
    for number, group in enumerate(found["details"]):
        group_of |= {(member["index"], member["id"]): number for member in group["members"]}

    def are_copies(first: Model, second: Model) -> bool:
        one, other = (group_of.get((urls[each.gallery], each.entry.id)) for each in (first, second))
        return one is not None and one == other

    kept = [
        _Container(model, [each for each in claims if not are_copies(model, each.inner)])
        for model, claims in containers
    ]
    return [container for container in kept if container.claims]


def with_contained(
    found: Duplicates, galleries: Sequence[Gallery], options: CopyOptions, cluster: Cluster
) -> Duplicates:
    kind = galleries[0].mesh_kind("duplicates")
    test = kind.copy_test(options)
    urls = [gallery.url for gallery in galleries]
    containers = _without_copies(cluster.stage("containers", _containers, galleries, test, cluster), urls, found)
    seconds = 2 * test.file_seconds * sum(len(claim.needs) for each in containers for claim in each.claims)
    batches = split_evenly(containers, at_most=_CONTAINERS_A_TASK)
    outcomes = cluster.stage("contained", cluster.gather, partial(_confirm, _Checker(kind, test)), batches, seconds)

    contained: dict[tuple[str, str, str], Contained] = {}
    unchecked = {problem["id"]: problem for problem in found["unchecked"]}
    for holdings, problems in outcomes:
        unchecked |= {problem["id"]: problem for problem in problems}
        for inner, container, numbers, copies in holdings:
            indexes = [urls[inner.gallery], urls[container.gallery]]
            pair = Contained(
                id=inner.entry.id, container=container.entry.id, indexes=indexes, parts=numbers, copies=copies
            )
            # A file may be found both whole and piece by piece.
            key = (pair["id"], pair["container"], indexes[0])
            if key not in contained or copies > contained[key]["copies"]:
                contained[key] = pair
    return found | {
        "contained": [contained[key] for key in sorted(contained)],
        "unchecked": [unchecked[name] for name in sorted(unchecked)],
    }
