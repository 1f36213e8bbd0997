"""The outcome of the retrieval protocol, as means, intervals and tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from distsub.arrays import Array, groups
from distsub.evaluation.retrieval import RECALLS, SCORES, QueryScores
from distsub.evaluation.uncertainty import Tally, intervals, paired_tests
from distsub.labels.classes import Labels
from distsub.results.scores import MAIN_SCORE, ClassRow, Evaluation, QueryRow, Scores


@dataclass(frozen=True)
class Ranking:
    """One way of ranking, scored on every usable query."""

    method: str
    rule: str
    reranked: bool
    by_query: QueryScores


def _percent(shares: Array) -> list[float]:
    percent: list[float] = (100 * shares.astype(float)).round(4).tolist()
    return percent


@dataclass(frozen=True)
class Retrieval:
    queries: Labels
    query_ids: Array
    targets: Labels
    depths: Sequence[int]  #: at which precision was taken
    rankings: list[Ranking]

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        """By method, with a unit for each query."""
        names = [*SCORES, *(f"p@{depth}" for depth in self.depths)]
        tallies = {}
        for ranking in self.rankings:
            values = np.hstack([ranking.by_query.scores, ranking.by_query.at_depths])
            tallies[ranking.method] = Tally.of_values(self.query_ids, names, values)
        return tallies

    @cached_property
    def _classes(self) -> list[Array]:
        """The queries of each class."""
        return groups(self.queries.numbers())

    def _by_class(self, by_query: Tally) -> Tally:
        names = self.queries.classes[[rows[0] for rows in self._classes]]
        means = np.array([by_query.totals[rows].mean(0) for rows in self._classes])
        return Tally.of_values(names, by_query.scores, means)

    def _named(self, shares: Array) -> dict[str, Any]:
        """One row of a tally as RetrievalScores."""
        percent = _percent(shares)
        precision_at = dict(zip(map(str, self.depths), percent[len(SCORES) :], strict=True))
        return dict(zip(SCORES, percent, strict=False)) | {"precision_at": precision_at}

    def _per_query(self, by_query: Tally) -> list[QueryRow]:
        rows = zip(self.query_ids, self.queries.classes, by_query.totals, strict=True)
        return [cast(QueryRow, {"id": name, "label": label, **self._named(shares)}) for name, label, shares in rows]

    def _per_class(self, by_class: Tally) -> list[ClassRow]:
        rows = zip(by_class.units, map(len, self._classes), by_class.totals, strict=True)
        return [
            cast(ClassRow, {"label": label, "queries": size, **self._named(shares)}) for label, size, shares in rows
        ]

    def _scores(self, ranking: Ranking, per: str | None) -> Scores:
        by_query = self.tallies[ranking.method]
        by_class = self._by_class(by_query)
        curve = ranking.by_query.precisions.mean(0, dtype=float)
        scores = {
            "method": ranking.method,
            "rule": ranking.rule,
            "reranked": ranking.reranked,
            "queries": len(self.query_ids),
            **self._named(by_query.means),
            "intervals": intervals(by_query),
            "class_mean": self._named(by_class.means) | {"intervals": intervals(by_class)},
            "precision_recall": {"recall": _percent(RECALLS), "precision": _percent(curve)},
        }
        if per == "query":
            scores["per_query"] = self._per_query(by_query)
        if per == "class":
            scores["per_class"] = self._per_class(by_class)
        return cast(Scores, scores)

    def result(self, per: str | None = None) -> Evaluation:
        """With the scores of each query or each class too, if `per` says so."""
        return {
            "protocol": "retrieval",
            "classes": len(set(self.targets.classes)),
            "models": len(self.targets.models),
            "absent": self.targets.absent,
            "results": [self._scores(ranking, per) for ranking in self.rankings],
            "paired_tests": paired_tests(self.tallies, MAIN_SCORE["retrieval"]),
        }
