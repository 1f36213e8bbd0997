"""Bases: when one is kept, borrowed or fitted again, and the training stream that fits it."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.errors import DistsubError
from distsub.kinds.base import Kind
from distsub.kinds.method import Method, Training
from distsub.labels.classes import folder_labels, read_labels
from distsub.labels.csv import read_text
from distsub.pipeline.indexing.describe import stacked
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import Entry
from distsub.store.groups import Group
from distsub.store.manifest import Fitted, Recipe
from distsub.store.rows import Rows
from distsub.store.versions import Snapshot
from distsub.subspaces.streams import Stream

OWN = "own gallery"
#: A basis fitted on its own gallery is fitted again whenever that has doubled, until it rests on this many.
ENOUGH_TRAINING = 10_000


def _read(names: Sequence[str], part: Rows | Arrays) -> Arrays:
    return part.read_all(names) if isinstance(part, Rows) else {name: part[name] for name in names}


def field_stream(rows: Rows, names: Sequence[str], cluster: Cluster, stock: Sequence[Arrays] = ()) -> Stream:
    """Stored fields a segment at a time, followed by any stock samples."""
    numbers = rows.by_segment()
    parts: list[Rows | Arrays] = [rows[positions] for positions in numbers]
    if stock:
        parts.append(stacked(stock))
        numbers.append(len(rows) + np.arange(len(stock)))
    return Stream(parts, numbers, cluster).map(partial(_read, names))


def outgrown(fitted_on: int, models: int, enough: int = ENOUGH_TRAINING) -> bool:
    return fitted_on < enough and models >= 2 * max(fitted_on, 1)


def check_basis_index(basis_index: Snapshot, identity: str) -> None:
    if basis_index.manifest.fields.identity != identity:
        raise DistsubError(f"{basis_index.storage.url} was described with other settings or by another distsub release")


@dataclass
class Fitter:
    recipe: Recipe
    kind: Kind
    models: Sequence[Entry]
    fields: Rows
    identity: str  #: of the fields
    cluster: Cluster
    basis_index: Snapshot | None
    refit: bool
    labels_given: bool  #: in this very run, rather than remembered
    _memo: dict[Hashable, Any] = field(default_factory=dict)
    _stock: list[Arrays] = field(default_factory=list)

    def basis(self, name: str, method: Method, old: Fitted | None) -> Fitted:
        """`old` is the stored basis, if it was fitted on fields of today's identity."""
        if old and (old.revision, old.settings) != (method.revision, method.values):
            old = None
        if self.recipe.basis:
            return old if old and not self.basis_index else self._borrowed(name, method, old)
        if old and not self.models:
            return old
        if old and not self.refit:
            if self.recipe.fit_on and (not self.labels_given or old.training == self._origin):
                return old
            if not self.recipe.fit_on and old.training == self._origin and not self._outgrew(old):
                return old
        return self._fitted(method)

    def _outgrew(self, old: Fitted) -> bool:
        if outgrown(old.trained_on, len(self.models)):
            return True
        # Dimensions and thresholds for people rest on how many there are, and a threshold needs three.
        people = len(np.unique(self._training[1])) if self.kind.biometric else 0
        return outgrown(old.classes, people, ENOUGH_TRAINING // 10) or old.classes < 3 <= people

    def _borrowed(self, name: str, method: Method, old: Fitted | None) -> Fitted:
        basis_index = self.basis_index or Snapshot.open(str(self.recipe.basis))
        check_basis_index(basis_index, self.identity)
        if name not in basis_index.manifest.methods:
            raise DistsubError(
                f"{basis_index.storage.url} has no basis for {name}; it has {', '.join(basis_index.manifest.methods)}"
            )
        theirs = basis_index.manifest.methods[name].fitted
        if (theirs.revision, theirs.settings) != (method.revision, method.values):
            raise DistsubError(
                f"{basis_index.storage.url} has {name} with other settings, or from another distsub release"
            )
        origin = f"basis {theirs.basis}"
        if old and origin in (old.training, f"basis {old.basis}"):
            return old
        copy = Group.write(self.fields.storage, "basis", dict(basis_index.group(theirs.basis)))
        return replace(theirs, basis=copy.name, training=origin)

    @cached_property
    def _origin(self) -> str:
        if not self.recipe.fit_on:
            return f"{OWN}, people at level {self.recipe.class_level}" if self.kind.biometric else OWN
        return f"labels {hashlib.sha256(read_text(Path(self.recipe.fit_on)).encode()).hexdigest()[:20]}"

    @cached_property
    def _training(self) -> tuple[Array, Array]:
        """Positions and class numbers. A model outside any class folder is a class of its own."""
        ids = [entry.id for entry in self.models]
        if self.recipe.fit_on:
            labels = read_labels(Path(self.recipe.fit_on), ids, self.recipe.source)
            return labels.models, labels.numbers()
        labels, classes = folder_labels(ids, self.recipe.class_level), len(ids) + np.arange(len(ids))
        classes[labels.models] = labels.numbers()
        return np.arange(len(ids)), classes

    def _fitted(self, method: Method) -> Fitted:
        if not self.models:
            raise DistsubError("there is no model to fit a basis on")
        positions, classes = self._training
        wanted = method.stock(len(positions))
        if wanted > len(self._stock):
            self._stock = self.kind.stock(wanted)
        stream = field_stream(self.fields[positions], method.inputs, self.cluster, self._stock[:wanted])
        classes = np.append(classes, classes.max() + 1 + np.arange(wanted))
        digests = np.array([self.models[at].sha256 for at in positions], np.dtypes.StringDType())
        basis = method.fit(Training(stream, classes, self._memo))
        # Evaluation must know which samples' labels a basis has seen.
        group = Group.write(self.fields.storage, "basis", basis | ({"seen": digests} if self.kind.biometric else {}))
        return Fitted(
            method.revision, method.values, group.name, self._origin, len(positions), len(np.unique(classes)) - wanted
        )
