"""Bases: when one is kept, copied from another index or fitted again, and on which models."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from distsub import limits
from distsub.arrays import Array, Arrays, positions_in
from distsub.errors import DistsubError
from distsub.kinds.method import Method, PlugIn, Training
from distsub.kinds.registry import GIVEN
from distsub.labels.classes import folder_labels, given_labels
from distsub.labels.csv import read_text
from distsub.labels.globs import is_glob
from distsub.labels.sides import file_and_side
from distsub.pipeline.indexing.layers import Inputs
from distsub.pipeline.indexing.recipe import Plan, open_basis_index
from distsub.pipeline.training import field_stream
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import id_and_content
from distsub.store.groups import Group
from distsub.store.manifest import Fitted, Layer
from distsub.store.table import Table
from distsub.store.versions import Snapshot

#: A basis fitted on its own gallery is fitted again whenever that has doubled, until it rests on this many models.
#: Copies of one file count once.
ENOUGH_TRAINING = 10_000
#: More add nothing to a basis that needs no labels, so a larger training set is sampled.
MOST_TRAINING = 100_000
#: As ENOUGH_TRAINING, for the classes of a supervised basis.
ENOUGH_CLASSES = 1000


def outgrown(fitted_on: int, now: int, enough: int) -> bool:
    return fitted_on < enough and now >= 2 * max(fitted_on, 1)


def check_same_fields(basis_index: Snapshot, theirs: Layer, identity: str) -> None:
    if theirs.identity != identity:
        raise DistsubError(f"{basis_index.storage.url} was described with other settings or by another distsub release")


def _is_of(fitted: Fitted, method: Method) -> bool:
    return (fitted.revision, fitted.settings) == (method.revision, method.values)


class _TrainingSet(NamedTuple):
    positions: Array
    classes: Array


@dataclass
class Fitter:
    """Chooses the bases of one run, whose methods share what they can."""

    plan: Plan
    models: Table
    cluster: Cluster
    refit: bool
    labels_given: bool  #: in this very run, rather than remembered
    _memo: dict[Hashable, Any] = field(default_factory=dict)
    _synthetic: list[Arrays] = field(default_factory=list)

    def basis(self, name: str, method: Method, inputs: Inputs, old: Fitted | None) -> Fitted:
        """`old` is the stored basis, if it was fitted on inputs of today's identity."""
        if old and not _is_of(old, method):
            old = None
        if self.plan.recipe.basis and method.form != GIVEN:
            return self._borrowed(name, method, inputs, old)
        if old and self._still_serves(old, method, inputs):
            return old
        if not len(inputs.models):
            empty = Group.write(inputs.rows.storage, "basis", {})
            return Fitted(method.revision, method.values, empty.name, training="", trained_on=0, classes=0)
        return self._fitted(name, method, inputs)

    def _still_serves(self, old: Fitted, method: Method, inputs: Inputs) -> bool:
        if not len(inputs.models):
            return not old.trained_on or not self.plan.kind.erases_removed
        if self.refit or not old.trained_on:
            return False
        if self.plan.recipe.fit_on:
            return not self.labels_given or old.training == self.origin(method)
        if old.training != self.origin(method) or self._has_doubled(old, inputs):
            return False
        if not method.supervised:
            return True
        classes = len(np.unique(self._training_set(method, inputs).classes))
        gains_a_threshold = old.classes < limits.FEWEST_PEOPLE <= classes
        return not gains_a_threshold and not outgrown(old.classes, classes, ENOUGH_CLASSES)

    @staticmethod
    def _has_doubled(old: Fitted, inputs: Inputs) -> bool:
        if not outgrown(old.trained_on, len(inputs.models), ENOUGH_TRAINING):  # then no night need count the copies
            return False
        return outgrown(old.trained_on, len(inputs.rows.distinct()), ENOUGH_TRAINING)

    def _borrowed(self, name: str, method: Method, inputs: Inputs, old: Fitted | None) -> Fitted:
        if old and not self.plan.basis_index:
            return old
        other = self.plan.basis_index or open_basis_index(str(self.plan.recipe.basis))
        if name not in other.manifest.methods:
            raise DistsubError(
                f"{other.storage.url} has no basis for {name}; it has {', '.join(other.manifest.methods)}"
            )
        check_same_fields(other, other.manifest.inputs_of(name), inputs.layer.identity)
        theirs = other.manifest.methods[name].fitted
        if not _is_of(theirs, method):
            raise DistsubError(f"{other.storage.url} has {name} with other settings, or from another distsub release")
        origin = f"basis {theirs.basis}"
        if old and origin in (old.training, f"basis {old.basis}"):
            return old
        copy = Group.write(inputs.rows.storage, "basis", dict(other.group(theirs.basis)))
        return replace(theirs, basis=copy.name, training=origin)

    def origin(self, method: Method) -> str:
        """What `Fitted.training` says of a basis that is fitted now."""
        recipe = self.plan.recipe
        if recipe.fit_on and is_glob(recipe.fit_on):
            return f"glob {recipe.fit_on}, classes at level {recipe.class_level}"
        if recipe.fit_on:
            path, side = file_and_side(recipe.fit_on)
            digest = hashlib.sha256((read_text(path) + (side or "")).encode())
            return f"labels {digest.hexdigest()[:20]}"
        if method.supervised:
            return f"own gallery, people at level {recipe.class_level}"
        return "own gallery"

    def _by_folder(self, models: Table) -> _TrainingSet:
        """All the models. One outside any class folder is a class of its own."""
        labels = folder_labels(models.all_ids(), self.plan.recipe.class_level)
        classes = len(models) + np.arange(len(models))
        classes[labels.models] = labels.numbers()
        return _TrainingSet(np.arange(len(models)), classes)

    @cached_property
    def _among_all(self) -> _TrainingSet:
        recipe = self.plan.recipe
        if not recipe.fit_on:
            return self._by_folder(self.models)
        labels = given_labels(recipe.fit_on, list(self.models.all_ids()), recipe.source, recipe.class_level)
        return _TrainingSet(labels.models, labels.numbers())

    def _training_set(self, method: Method, inputs: Inputs) -> _TrainingSet:
        """Only the first of a file's copies takes part, since the others would pull the basis towards it."""
        positions, classes = self._labelled(method, inputs)
        distinct = inputs.rows[positions].distinct()
        if len(distinct) > MOST_TRAINING and not method.supervised:
            distinct = np.sort(np.random.default_rng(0).choice(distinct, MOST_TRAINING, replace=False))
        return _TrainingSet(positions[distinct], classes[distinct])

    def _labelled(self, method: Method, inputs: Inputs) -> _TrainingSet:
        """With positions among the inputs' models, which may be fewer than the gallery's."""
        if len(inputs.models) == len(self.models):
            return self._among_all
        positions = positions_in(inputs.models.keys(id_and_content), self.models.keys(id_and_content))
        positions = positions[self._among_all.positions]
        covered = positions >= 0
        if method.form == GIVEN and not covered.any():  # as when vectors are given for a test set alone
            return self._by_folder(inputs.models)
        return _TrainingSet(positions[covered], self._among_all.classes[covered])

    def _synthetic_fields(self, method: Method, count: int) -> list[Arrays]:
        if isinstance(method, PlugIn):
            return method.synthetic_fields(count)
        if count > len(self._synthetic):
            self._synthetic = self.plan.kind.synthetic_fields(count)
        return self._synthetic[:count]

    def _fitted(self, name: str, method: Method, inputs: Inputs) -> Fitted:
        positions, classes = self._training_set(method, inputs)
        if not len(positions):
            raise DistsubError(f"{name} could describe none of the models that it is to be fitted on")
        synthetic = self._synthetic_fields(method, method.synthetic_count(len(positions)))
        stream = field_stream(inputs.rows[positions], method.inputs, self.cluster, synthetic)
        synthetic_classes = classes.max() + 1 + np.arange(len(synthetic))
        basis = method.fit(Training(stream, np.append(classes, synthetic_classes), self._memo))
        if method.supervised:  # evaluation must know whose labels it has seen
            basis["seen"] = inputs.models.column("sha256")[positions]
        group = Group.write(inputs.rows.storage, "basis", basis)
        class_count = len(np.unique(classes))
        return Fitted(method.revision, method.values, group.name, self.origin(method), len(positions), class_count)
