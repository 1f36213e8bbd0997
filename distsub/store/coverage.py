"""Which models a method has rows for. A plug-in may fail on a file, and a user's vectors may leave one out."""

import numpy as np

from distsub.arrays import Array
from distsub.store.catalog import Entry
from distsub.store.manifest import StoredMethod
from distsub.store.table import Table
from distsub.store.versions import Snapshot


def missing(snapshot: Snapshot, method: StoredMethod) -> list[Entry]:
    """The models without a row, each with its reason."""
    if method.own is None:
        return []
    return snapshot.table(method.own.missing)


def _is_covered(snapshot: Snapshot, method: StoredMethod) -> Array:
    is_covered = np.ones(len(snapshot.models), bool)
    positions = (snapshot.models.position(entry.id) for entry in missing(snapshot, method))
    is_covered[[at for at in positions if at is not None]] = False  # a repair may have lost the models
    return is_covered


def covered(snapshot: Snapshot, method: StoredMethod) -> Array:
    """The positions of the models that the rows of the method's layers belong to."""
    return np.flatnonzero(_is_covered(snapshot, method))


def covered_models(snapshot: Snapshot, method: StoredMethod) -> Table:
    return snapshot.models.where(_is_covered(snapshot, method))
