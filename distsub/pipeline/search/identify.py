"""Who a sample is of, and whether it is of whom it is claimed to be."""

from functools import cached_property

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.evaluation.biometric import threshold_for
from distsub.kinds.recognition import Recognition, Templates
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.scores.samples import stored_sides
from distsub.settings import Json

#: The share of false claims that `verify` accepts, and of strangers to whom `query` gives a name.
FALSE_ACCEPTANCE, FALSE_IDENTIFICATION = 0.001, 0.01
_TOO_FEW = "a threshold needs three people, each in a folder of their own, or a --basis fitted on more"


class Identifier:
    """Everyone in a gallery, enrolled with all their samples."""

    def __init__(self, gallery: Gallery, indexed: IndexedMethod) -> None:
        method, basis = indexed.projection.method, indexed.projection.basis
        assert isinstance(method, Recognition)
        self.method, self.step, self.impostors = method, method.stored_step(basis), basis["impostors"]
        self.url, self.labels = gallery.url, gallery.labels(None)
        self.names: list[str] = np.unique(self.labels.classes).tolist()
        self.people, self.sides = self.labels.numbers(), stored_sides(gallery)[self.labels.models]
        self.models = indexed.models[self.labels.models]

    def _enrolled(self, which: Array) -> Templates:
        return self.method.templates(self.step, self.models[which].read(), self.people[which], self.sides[which])

    @cached_property
    def _everyone(self) -> Templates:
        return self._enrolled(np.arange(len(self.people)))

    def _threshold(self, rate: float) -> float:
        return threshold_for(self.impostors, rate, self.method.metric == "cosine")

    def identify(self, features: Array, own: int = -1) -> Json:
        """The person, or None if nobody is near enough. A sample of the gallery is not matched with itself."""
        others = self.labels.models != own
        if not len(self.impostors) or not others.any():
            return {"person": None, "undecided": _TOO_FEW}
        templates = self._everyone if others.all() else self._enrolled(others)
        distances = templates.distances(features[None])[0]
        threshold = self._threshold(min(FALSE_ACCEPTANCE, FALSE_IDENTIFICATION / len(distances)))
        nearest, distance = self.names[np.unique(templates.owners)[distances.argmin()]], float(distances.min())
        return {"person": nearest if distance < threshold else None, "distance": distance, "threshold": threshold}

    def verify(self, person: str, features: Array) -> Json:
        if person not in self.names:
            raise DistsubError(f"{self.url} has nobody named {person!r}")
        if not len(self.impostors):
            raise DistsubError(f"{self.url}: {_TOO_FEW}")
        distance = float(self._enrolled(self.labels.classes == person).distances(features[None])[0, 0])
        threshold = self._threshold(FALSE_ACCEPTANCE)
        return {"person": person, "accepted": distance < threshold, "distance": distance, "threshold": threshold}
