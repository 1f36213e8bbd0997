"""What a kind has to say about samples that it could describe only in part."""

import numpy as np

from distsub.kinds.base import NOTE_FIELD
from distsub.kinds.registry import kind_named
from distsub.results import Problem
from distsub.store.versions import Snapshot


def stored_notes(snapshot: Snapshot) -> list[Problem]:
    """An earlier revision of the kind may have numbered its notes otherwise, or have had none."""
    manifest = snapshot.manifest
    kind = kind_named(manifest.recipe.kind)
    if not kind.notes or manifest.description.revision != kind.revision:
        return []
    numbers = snapshot.fields.read(NOTE_FIELD)
    return [Problem(id=str(snapshot.ids[at]), reason=kind.notes[numbers[at]]) for at in np.flatnonzero(numbers)]
