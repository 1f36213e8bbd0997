"""Who a sample is of, and whether it is of whom it is claimed to be."""

from functools import cached_property, partial

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.evaluation.thresholds import FALSE_ACCEPTANCE, Impostors, rate_among
from distsub.kinds.calibration import SEEN, UNSEEN
from distsub.kinds.enrolment import Enrolment
from distsub.kinds.recognition import Recognition
from distsub.labels.label import composed
from distsub.pipeline.gallery import Gallery, IndexedMethod, covered_by_all
from distsub.results.search import Identification, Verdict

_TOO_FEW = "a threshold needs three people, each in a folder of their own, or a --basis fitted on more"
_OUTDATED = "an earlier distsub set its thresholds; run distsub index on it again"


class Identifier:
    """Everyone in a gallery, enrolled with all their samples."""

    def __init__(self, gallery: Gallery, indexed: IndexedMethod) -> None:
        assert isinstance(indexed.method, Recognition)
        self.method = indexed.method
        self.step = self.method.stored_step(indexed.projection.basis)
        basis = indexed.projection.basis
        self.impostors = {name: Impostors(*basis[name]) for name in (SEEN, UNSEEN) if name in basis}
        self.is_current = indexed.stored.fitted.revision == self.method.revision
        self._has_seen = partial(gallery.has_seen, indexed)
        self.url = gallery.url
        self.labels = covered_by_all(gallery.labels(None), [indexed])
        self.names: list[str] = np.unique(self.labels.classes).tolist()
        self.people = self.labels.numbers()
        self.views = gallery.views[self.labels.models]
        self.models = indexed.models[self.labels.models]

    def _enrolled(self, which: Array) -> Enrolment:
        return self.method.enrol(self.step, self.models[which].read(), self.people[which], self.views[which])

    @cached_property
    def _everyone(self) -> Enrolment:
        return self._enrolled(np.arange(len(self.people)))

    @property
    def _why_undecided(self) -> str:
        return _TOO_FEW if self.is_current else _OUTDATED

    def _threshold(self, person: int, rate: float) -> float:
        is_seen = self._has_seen(self.labels.models[self.people == person])
        return self.impostors[SEEN if is_seen else UNSEEN].threshold(rate, self.method.metric == "cosine")

    def identify(self, features: Array, own: int | None) -> Identification:
        """A sample of the gallery, at the position `own`, is not matched with itself."""
        others = self.labels.models != own
        if not self.impostors or not others.any():
            return {"person": None, "undecided": self._why_undecided}
        enrolment = self._everyone if others.all() else self._enrolled(others)
        [distances] = enrolment.distances(features[None])
        nearest = np.unique(enrolment.owners)[distances.argmin()]
        distance = float(distances.min())
        threshold = self._threshold(nearest, rate_among(len(distances)))
        person = self.names[nearest] if distance < threshold else None
        return {"person": person, "distance": distance, "threshold": threshold}

    def verify(self, person: str, features: Array) -> Verdict:
        name = composed(person)
        if name not in self.names:
            raise DistsubError(f"{self.url} has nobody named {person!r}")
        if not self.impostors:
            raise DistsubError(f"{self.url}: {self._why_undecided}")
        number = self.names.index(name)
        distance = float(self._enrolled(self.people == number).distances(features[None])[0, 0])
        threshold = self._threshold(number, FALSE_ACCEPTANCE)
        return {"person": person, "accepted": distance < threshold, "distance": distance, "threshold": threshold}
