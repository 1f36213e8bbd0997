"""Who a sample is of, and whether it is of whom it is claimed to be."""

from functools import cached_property

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.evaluation.biometric import threshold_for
from distsub.methods.recognition import Recognition, Templates
from distsub.pipeline.gallery import Expert, Gallery
from distsub.pipeline.samples import stored_sides
from distsub.settings import Json

#: The share of false claims that `verify` accepts, and of strangers to whom `query` gives a name.
FALSE_ACCEPTANCE, FALSE_IDENTIFICATION = 0.001, 0.01


class Register:
    """Everyone in a gallery, enrolled with all their samples."""

    def __init__(self, gallery: Gallery, expert: Expert) -> None:
        method, self.basis = expert.projection.method, expert.projection.basis
        assert isinstance(method, Recognition)
        self.url, self.labels = gallery.url, gallery.labels(None)
        self.names: list[str] = np.unique(self.labels.classes).tolist()
        self._enrol = lambda rows: method.templates(
            method.stored_step(self.basis), expert.models[self.labels.models[rows]].read(),
            self.labels.numbers()[rows], stored_sides(gallery)[self.labels.models[rows]],
        )  # fmt: skip
        self._everyone: Templates | None = None

    @cached_property
    def _impostors(self) -> Array:
        return self.basis["impostors"]

    def identify(self, features: Array, own: int = -1) -> Json:
        """The person, or None if nobody is near enough. A sample of the gallery is not matched with itself."""
        others = self.labels.models != own
        if not len(self._impostors) or not others.any():
            return {"person": None, "undecided": "a threshold needs three people, each in a folder of their own"}
        if own < 0:
            self._everyone = templates = self._everyone or self._enrol(others)
        else:
            templates = self._enrol(others)
        distances = templates.distances(features[None])[0]
        threshold = threshold_for(self._impostors, min(FALSE_ACCEPTANCE, FALSE_IDENTIFICATION / len(distances)))
        nearest = self.names[np.unique(templates.owners)[distances.argmin()]]
        return {
            "person": nearest if distances.min() < threshold else None,
            "distance": float(distances.min()),
            "threshold": threshold,
        }

    def verify(self, person: str, features: Array) -> Json:
        if person not in self.names:
            raise DistsubError(f"{self.url} has nobody named {person!r}")
        if not len(self._impostors):
            raise DistsubError(
                f"{self.url} was fitted on fewer than three people, too few to set a threshold; use --basis"
            )
        distance = float(self._enrol(self.labels.classes == person).distances(features[None])[0, 0])
        threshold = threshold_for(self._impostors, FALSE_ACCEPTANCE)
        return {"person": person, "accepted": distance < threshold, "distance": distance, "threshold": threshold}
