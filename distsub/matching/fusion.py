"""Fusion of several methods' distances to the same candidates, for every kind of gallery."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array


def _standardised(distances: Array) -> Array:
    """Each query's distances in standard deviations from their mean, so that methods of any scale can meet."""
    deviations = distances - distances.mean(-1, keepdims=True)
    spread = distances.std(-1, keepdims=True)
    scores: Array = deviations / np.where(spread > 0, spread, 1)
    return scores


def _sum(distances: Array) -> Array:
    return np.asarray(_standardised(distances).mean(0))


def _product(distances: Array) -> Array:
    """Minus the mean logarithm of the confidences, each the logistic function of a standardised distance."""
    return np.asarray(np.logaddexp(0, _standardised(distances)).mean(0))


def _max(distances: Array) -> Array:
    """The most confident method decides."""
    return np.asarray(_standardised(distances).min(0))


def _borda(distances: Array) -> Array:
    """The mean rank."""
    from scipy.stats import rankdata

    ranks = np.asarray(rankdata(distances, axis=-1), np.float32)
    return np.asarray(ranks.mean(0))


def _vote(distances: Array) -> Array:
    """Minus the number of methods that put a candidate first; the sum breaks ties."""
    votes = (distances == distances.min(-1, keepdims=True)).sum(0)
    tie_break = 0.5 + np.arctan(_sum(distances)) / np.pi  # between 0 and 1, so it never outweighs a vote
    return np.asarray(tie_break - votes)


#: Each turns distances (method, query, candidate) into scores (query, candidate), of which lower is still better.
FUSIONS: dict[str, Callable[[Array], Array]] = {
    "sum": _sum,
    "product": _product,
    "max": _max,
    "borda": _borda,
    "vote": _vote,
}


def fuse(distances: Sequence[Array], fusion: str) -> Array:
    """One score for each query and candidate, from each method's distances, by one of FUSIONS."""
    return FUSIONS[fusion](np.stack(distances)).astype(np.float32)


class _Subset(NamedTuple):
    methods: frozenset[int]
    merit: float


def select_methods(count: int, merit: Callable[[frozenset[int]], float]) -> list[int]:
    """Sequential floating backward search (SFBS): the best subset that it meets; the larger on ties."""

    def best_of(options: Iterable[frozenset[int]]) -> _Subset:
        return max((_Subset(option, merit(option)) for option in options), key=lambda subset: subset.merit)

    every_method = frozenset(range(count))
    chosen = every_method
    best_by_size = {count: _Subset(chosen, merit(chosen))}

    def sets_record(subset: _Subset) -> bool:
        record = best_by_size.get(len(subset.methods))
        return record is None or subset.merit > record.merit

    while len(chosen) > 1:
        smaller = best_of(chosen - {method} for method in sorted(chosen))
        chosen = smaller.methods
        if sets_record(smaller):
            best_by_size[len(chosen)] = smaller
        while len(chosen) < count - 1:  # the floating step: take methods back for as long as that sets a record
            larger = best_of(chosen | {method} for method in sorted(every_method - chosen))
            if not sets_record(larger):
                break
            chosen = larger.methods
            best_by_size[len(chosen)] = larger
    best = max(best_by_size.values(), key=lambda subset: (subset.merit, len(subset.methods)))
    return sorted(best.methods)
