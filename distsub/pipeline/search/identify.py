"""Who a sample is of, and whether it is of whom it is claimed to be."""

from functools import cached_property

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.evaluation.biometric import threshold_for
from distsub.kinds.enrolment import Enrolment
from distsub.kinds.recognition import Recognition
from distsub.labels.label import composed
from distsub.pipeline.gallery import Gallery, IndexedMethod, covered_by_all
from distsub.results.search import Identification, Verdict

#: The share of false claims that `verify` accepts.
FALSE_ACCEPTANCE = 0.001
#: The share of strangers to whom `query` gives a name.
FALSE_IDENTIFICATION = 0.01
_TOO_FEW = "a threshold needs three people, each in a folder of their own, or a --basis fitted on more"


class Identifier:
    """Everyone in a gallery, enrolled with all their samples."""

    def __init__(self, gallery: Gallery, indexed: IndexedMethod) -> None:
        assert isinstance(indexed.method, Recognition)
        self.method = indexed.method
        self.step = self.method.stored_step(indexed.projection.basis)
        self.impostors = indexed.projection.basis["impostors"]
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

    def _threshold(self, rate: float) -> float:
        return threshold_for(self.impostors, rate, self.method.metric == "cosine")

    def identify(self, features: Array, own: int | None) -> Identification:
        """A sample of the gallery, at the position `own`, is not matched with itself."""
        others = self.labels.models != own
        if not len(self.impostors) or not others.any():
            return {"person": None, "undecided": _TOO_FEW}
        enrolment = self._everyone if others.all() else self._enrolled(others)
        [distances] = enrolment.distances(features[None])
        # A stranger gets a chance at every enrolled person.
        threshold = self._threshold(min(FALSE_ACCEPTANCE, FALSE_IDENTIFICATION / len(distances)))
        nearest = self.names[np.unique(enrolment.owners)[distances.argmin()]]
        distance = float(distances.min())
        return {"person": nearest if distance < threshold else None, "distance": distance, "threshold": threshold}

    def verify(self, person: str, features: Array) -> Verdict:
        name = composed(person)
        if name not in self.names:
            raise DistsubError(f"{self.url} has nobody named {person!r}")
        if not len(self.impostors):
            raise DistsubError(f"{self.url}: {_TOO_FEW}")
        enrolment = self._enrolled(self.labels.classes == name)
        distance = float(enrolment.distances(features[None])[0, 0])
        threshold = self._threshold(FALSE_ACCEPTANCE)
        return {"person": person, "accepted": distance < threshold, "distance": distance, "threshold": threshold}
