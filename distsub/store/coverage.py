"""Which models a method has rows for. A plug-in may fail on a file, and a user's vectors may leave one out."""

import numpy as np

from distsub.arrays import Array
from distsub.store.catalog import Entry
from distsub.store.manifest import StoredMethod
from distsub.store.versions import Snapshot


def missing(snapshot: Snapshot, method: StoredMethod) -> list[Entry]:
    """The models without a row, each with its reason."""
    if method.own is None:
        return []
    return snapshot.table(method.own.missing)


def covered(snapshot: Snapshot, method: StoredMethod) -> Array:
    """The positions of the models that the rows of the method's layers belong to."""
    absent = {entry.id for entry in missing(snapshot, method)}
    if not absent:
        return np.arange(snapshot.manifest.summary["models"])
    return np.flatnonzero([name not in absent for name in snapshot.ids.tolist()])


def covered_models(snapshot: Snapshot, method: StoredMethod) -> list[Entry]:
    absent = {entry.id for entry in missing(snapshot, method)}
    if not absent:
        return snapshot.models
    return [model for model in snapshot.models if model.id not in absent]
