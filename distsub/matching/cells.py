"""Cells of like models, by k-means under a matcher's own distance. docs/scale.md explains the search that uses them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from distsub.arrays import Array, groups, spans, unit
from distsub.geometry import poses
from distsub.matching import Converted, Distances, Matcher
from distsub.matching.assignment import PoseMatcher
from distsub.matching.equivariant import EquivariantMatcher
from distsub.matching.neighbours import Neighbours, sort_keys, split_keys
from distsub.matching.plain import PlainMatcher

_MODELS_IN_CACHE = 256
#: [g, h]: the pose that h after g amounts to.
_COMPOSED = np.einsum("hij,gjk,pik->ghp", poses.MATRICES, poses.MATRICES, poses.MATRICES, optimize=True).argmax(2)
#: An old centre counts for this share of a member, so that one without members stays where it is.
_INERTIA = 1e-3


def _in_the_pose_of(matcher: Matcher, centres: Array, members: Array) -> Array:
    """Each member, turned to lie best on that row of the centres. The mean of unturned ones would be a blur."""
    if isinstance(matcher, EquivariantMatcher):
        return matcher.turned(members, onto=centres)
    if isinstance(matcher, PoseMatcher):
        best = np.linalg.norm(members - centres[:, :1], axis=2).argmin(1)
        return np.take_along_axis(members, _COMPOSED[best][:, :, None], axis=1)
    return members


@dataclass(frozen=True)
class Cells:
    """A model's home is the cell of its nearest centre. That depends on no other model, so any can join later."""

    matcher: Matcher  #: of stored features
    centres: Array  #: in the form that the innermost matcher takes

    @classmethod
    def around(cls, matcher: Matcher, features: Array) -> "Cells":
        """With these models as centres."""
        return cls(matcher, cls(matcher, features)._converted(features).astype(np.float32))

    def __reduce__(self) -> tuple[object, ...]:
        return Cells, (self.matcher, self.centres)  # a worker lays them out for its own processor

    def __len__(self) -> int:
        return len(self.centres)

    @property
    def _inner(self) -> Matcher:
        return self.matcher.inner if isinstance(self.matcher, Converted) else self.matcher

    def _converted(self, features: Array) -> Array:
        return self.matcher.convert(features) if isinstance(self.matcher, Converted) else features

    @cached_property
    def _to_centres(self) -> Distances:
        return self._inner.against(self.centres)

    def nearest(self, features: Array, count: int) -> Neighbours:
        """So many cells for each model, its home first."""
        found = Neighbours.empty(len(features), count)
        for span in spans(len(features), _MODELS_IN_CACHE):
            keys = sort_keys(self._to_centres(self._converted(features[span])), np.arange(len(self)))
            keys.partition(count - 1)
            found.distances[span], found.indices[span] = split_keys(np.sort(keys[:, :count]))
        return found

    def remoteness_of(self, features: Array, cells: Array) -> Array:
        """Of a row of cells for each model."""
        found = np.empty(cells.shape, np.float32)
        for span in spans(len(features), _MODELS_IN_CACHE):
            nearest = self.nearest(features[span], len(self))
            by_cell = np.empty_like(nearest.distances)
            np.put_along_axis(by_cell, nearest.indices, remoteness(nearest), axis=1)
            found[span] = np.take_along_axis(by_cell, cells[span], axis=1)
        return found

    def sums(self, features: Array) -> tuple[Array, Array]:
        """These models' share of a round of k-means: the sum of each cell's members, and their number."""
        homes = self.nearest(features, 1).indices[:, 0]
        sums = np.zeros(self.centres.shape)
        by_home = np.argsort(homes, kind="stable")
        for span in spans(len(homes), _MODELS_IN_CACHE):
            cells = homes[by_home[span]]
            members = _in_the_pose_of(self._inner, self.centres[cells], self._converted(features[by_home[span]]))
            for rows in groups(cells):
                sums[cells[rows[0]]] += self._on_the_sphere(members[rows]).sum(0, dtype=float)
        return sums, np.bincount(homes, minlength=len(self))

    def moved(self, sums: Array, counts: Array) -> "Cells":
        """With each centre at the mean of its members."""
        weights = np.expand_dims(counts + _INERTIA, tuple(range(1, sums.ndim)))
        means = (sums + _INERTIA * self.centres) / weights
        return replace(self, centres=self._on_the_sphere(means).astype(np.float32))

    def _on_the_sphere(self, features: Array) -> Array:
        """Under a cosine distance, only directions count."""
        inner = self._inner
        is_cosine = isinstance(inner, PlainMatcher | PoseMatcher) and inner.metric == "cosine"
        return unit(features) if is_cosine or isinstance(inner, EquivariantMatcher) else features

    def in_order(self) -> "Cells":
        """Renumbered so that near cells have near numbers. A search then reads few stretches of sorted models."""
        from scipy.cluster.hierarchy import leaves_list, linkage
        from scipy.spatial.distance import squareform

        distances = squareform(self._to_centres(self.centres), checks=False)
        return replace(self, centres=self.centres[leaves_list(linkage(distances, "average"))])


def remoteness(nearest: Neighbours) -> Array:
    """Of each of a model's nearest cells. It rises from zero for the home, and a search goes up to some `reach`.

    By rank alone a model deep inside its cell would search in vain, and by distance alone a loner would search all.
    """
    ranks = np.arange(nearest.distances.shape[1], dtype=np.float32)
    remote: Array = (nearest.distances - nearest.distances[:, :1]) * np.sqrt(ranks)
    return remote


def within_reach(nearest: Neighbours, sizes: Array, reach: float, k: int) -> Array:
    """Whether each of a model's nearest cells is searched. One is, whatever the reach, until k can be listed."""
    in_order = sizes[nearest.indices]
    searched: Array = (remoteness(nearest) <= reach) | (in_order.cumsum(1) - in_order <= k)
    return searched
