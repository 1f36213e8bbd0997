"""Which pairs `distances` is to match."""

import sys
from dataclasses import dataclass, replace

import numpy as np

from distsub.arrays import Array
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.pairs.tiles import Tiling
from distsub.pipeline.pairs.zarr_result import Variable
from distsub.runtime.cluster import Cluster
from distsub.settings import Json, fingerprint

_LONG_SECONDS = 600


@dataclass(frozen=True)
class Pairs:
    """Models are given by their positions in the gallery."""

    gallery: Gallery
    indexed: IndexedMethod
    targets: Array
    apart: Array | None  #: the queries, if they are not the targets themselves
    cluster: Cluster

    @property
    def queries(self) -> Array:
        return self.targets if self.apart is None else self.apart

    @property
    def has_every_target(self) -> bool:
        return np.array_equal(self.targets, self.indexed.positions)

    @property
    def job(self) -> str:
        """A stopped run is resumed only by one with the same."""
        layer = self.indexed.stored.features
        return fingerprint(
            layer.identity, layer.places, self.indexed.rule, self.queries.tolist(), self.targets.tolist()
        )

    @property
    def among_targets(self) -> Tiling:
        return Tiling(self.indexed.matcher, self.indexed.models[self.targets].renumbered())

    @property
    def tiling(self) -> Tiling:
        """Targets are numbered from zero. A query that is one too shares its number, and so does not list itself."""
        if self.apart is None:
            return self.among_targets
        numbers = np.full(len(self.gallery), -1)
        numbers[self.apart] = len(self.targets) + np.arange(len(self.apart))
        numbers[self.targets] = np.arange(len(self.targets))
        models = replace(self.indexed.models, numbers=numbers)
        return Tiling(self.indexed.matcher, models[self.apart], models[self.targets])

    @property
    def about(self) -> Json:
        return {"method": self.indexed.name, "rule": self.indexed.rule, "version": self.gallery.manifest.version}

    @property
    def ids(self) -> dict[str, Variable]:
        ids = self.gallery.snapshot.ids
        return {"query": (("query",), ids[self.queries]), "target": (("target",), ids[self.targets])}

    def forewarn(self, core_seconds: float, advice: str) -> None:
        """Of a long exact search, while there is still time to choose another."""
        if core_seconds <= _LONG_SECONDS or not self.cluster.progress:
            return
        width = self.cluster.width
        seconds = core_seconds / width
        if seconds > _LONG_SECONDS:
            time = f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.1f} hours"
            cores = "one core" if width == 1 else f"{width} cores"
            print(f"exact search will take about {time} on {cores}; {advice}", file=sys.stderr, flush=True)
