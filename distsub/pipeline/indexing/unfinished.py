"""The working files of an `index` run's search through cells, by which the next run resumes it."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property

from distsub.pipeline.pairs.scratch import Scratch
from distsub.store.catalog import id_and_content
from distsub.store.checking import faults_of
from distsub.store.groups import Group
from distsub.store.layout import SCRATCH, new_name
from distsub.store.manifest import Fitted, Layer, StoredMethod
from distsub.store.storage import Storage
from distsub.store.table import Table


@dataclass(frozen=True)
class Unfinished:
    """A search holds only for the very features that it began with, so those are taken up with it."""

    storage: Storage
    job: str  #: a fingerprint of all but the models
    models: Table

    @cached_property
    def _prefix(self) -> str:
        models = hashlib.sha256(self.models.keys(id_and_content).tobytes()).hexdigest()[:20]
        return f"{SCRATCH}/{self.job}-{models}"

    def features(self) -> StoredMethod | None:
        """Those that an earlier run of this job made, if they are still whole."""
        if not self.storage.children(SCRATCH):
            return None
        try:
            noted = json.loads(self.storage.get(f"{self._prefix}/features.json") or b"")
            stored = StoredMethod(Fitted(**noted["fitted"]), Layer(**noted["features"]))
        except (LookupError, TypeError, ValueError):
            return None
        return None if faults_of([Group(self.storage, name) for name in stored.groups()], decode=False) else stored

    def scratch_for(self, stored: StoredMethod) -> Scratch:
        noted = {"fitted": asdict(stored.fitted), "features": asdict(stored.features)}
        self.storage.put(f"{self._prefix}/features.json", json.dumps(noted).encode())
        self.storage.put(f"{self._prefix}/{new_name('started')}", b"")  # by which `prune` knows their age
        return Scratch(self.storage, self._prefix) / stored.features.places
