"""Methods that installed packages add through the entry point group `distsub.methods`."""

from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.errors import BadFileError, DistsubError
from distsub.formats import read_mesh
from distsub.geometry.mesh import Mesh
from distsub.geometry.poses import MATRICES, Posing
from distsub.kinds.base import InputFile
from distsub.kinds.method import OWN_FIELD, PlugIn, Training
from distsub.kinds.vectors import MOST_NUMBERS, Vectors, vector_faults
from distsub.settings import between
from distsub.shapes.descriptor import Descriptor
from distsub.shapes.methods.equivariant import EquivariantMethod, Part
from distsub.shapes.synthetic import training_shapes

GROUP = "distsub.methods"
#: One quarter turn, one third of a turn and one mirroring: all 48 poses are products of these.
_GENERATORS = np.array([[[0, -1, 0], [1, 0, 0], [0, 0, 1]], np.eye(3)[[1, 2, 0]], np.diag([-1, 1, 1])], float)


class _Loaded(NamedTuple):
    descriptor: Descriptor
    release: str


def installed_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def _load(name: str) -> _Loaded:
    found = list(entry_points(group=GROUP, name=name))
    if not found:
        raise DistsubError(
            f"the method {name} comes from a plug-in that is not installed; install it wherever files are read, or "
            f"remove it from the index with --drop-method"
        )
    if len({entry.value for entry in found}) > 1:
        raise DistsubError(f"two installed packages add a method {name}: {found[0].value} and {found[1].value}")
    entry = found[0]
    try:
        declared = entry.load()
    except Exception as error:  # anyone's code
        raise DistsubError(f"cannot load the plug-in {name} ({entry.value}): {type(error).__name__}: {error}") from None
    descriptor = declared if isinstance(declared, Descriptor) else Descriptor(declared)
    if not callable(descriptor.describe):
        raise DistsubError(f"the plug-in {name} ({entry.value}) is neither a function nor a distsub.Descriptor")
    assert entry.dist is not None
    version = entry.dist.version if descriptor.revision is None else f"revision {descriptor.revision}"
    return _Loaded(descriptor, f"{entry.dist.name} {version} ({entry.value})")


@dataclass(frozen=True)
class _ShapePlugIn(PlugIn):
    """Only its name travels to a worker, which loads its own copy of the package."""

    name: str = ""
    #: The client's release, which a worker's must equal.
    expected: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        if "_loaded" in vars(self):
            state["expected"] = self.release
        return state

    @cached_property
    def _loaded(self) -> _Loaded:
        loaded = _load(self.name)
        if self.expected not in (None, loaded.release):
            raise DistsubError(f"a worker has the plug-in {loaded.release} but the client has {self.expected}")
        return loaded

    @property
    def release(self) -> str:
        return self._loaded.release

    def describe(self, file: InputFile) -> Arrays:
        return self._describe_mesh(read_mesh(file.name, file.data, file.side_files))

    def _describe_mesh(self, mesh: Mesh) -> Arrays:
        from distsub.shapes.normalised import normalised_trimesh

        describe = self._loaded.descriptor.describe
        normalised = normalised_trimesh(mesh)
        try:
            values = np.asarray(describe(normalised), np.float32)
        except Exception as error:  # anyone's code
            raise BadFileError(f"failed in the plug-in {self.name}: {type(error).__name__}: {error}") from None
        if not 0 < values.size <= MOST_NUMBERS:
            raise BadFileError(f"got {values.size:,} numbers from the plug-in; it must give 1 to {MOST_NUMBERS:,}")
        if faults := vector_faults(values[None]):
            raise BadFileError(f"got an array from the plug-in {self.name} that {faults[0]}")
        return {OWN_FIELD: values}


@dataclass(frozen=True)
class VectorPlugIn(_ShapePlugIn, Vectors):
    form = "vector"

    def describe(self, file: InputFile) -> Arrays:
        return {OWN_FIELD: super().describe(file)[OWN_FIELD].ravel()}


def _check_posing(name: str, pose: Posing, shape: tuple[int, ...]) -> None:
    """The subspace is closed under the poses only if posing permutes entries, and composes as the matrices do."""
    labels = np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)
    fault = f"the posing rule of the plug-in {name}"
    for matrix in MATRICES:
        posed = np.asarray(pose(labels, matrix))
        if posed.shape != shape or not np.array_equal(np.sort(np.abs(posed), axis=None), labels.ravel()):
            raise DistsubError(f"{fault} must only move entries and change their signs")
        for generator in _GENERATORS:
            if not np.array_equal(pose(posed, generator), pose(labels, generator @ matrix)):
                raise DistsubError(f"{fault} is inconsistent: posing by A and then B must equal posing by B @ A")


@dataclass(frozen=True)
class FieldPlugIn(_ShapePlugIn, EquivariantMethod):
    whitening: float = between(0.5, 0, 1)
    dimension: int = between(128, 8, 3072)

    form = "field"

    def _pose(self, field: Array, matrix: Array) -> Array:
        pose = self._loaded.descriptor.pose
        assert pose is not None
        try:
            return np.asarray(pose(field, matrix))
        except Exception as error:  # anyone's code
            raise DistsubError(f"the posing rule of the plug-in {self.name} failed: {error}") from None

    def parts(self) -> dict[str, Part]:
        return {OWN_FIELD: Part(self._pose, self.dimension, weight=1.0)}

    def field(self, name: str, stored: Arrays) -> Array:
        return stored[name][:, None]

    def synthetic_fields(self, count: int) -> list[Arrays]:
        described = []
        for mesh in training_shapes(count):
            with suppress(BadFileError):  # it may be made for closed surfaces, say
                described.append(self._describe_mesh(mesh))
        return described

    def fit(self, training: Training) -> Arrays:
        _check_posing(self.name, self._pose, training.fields.peek()[OWN_FIELD].shape[1:])
        return super().fit(training)


def plug_in(name: str, form: str | None) -> PlugIn:
    """With the `form` that an index recorded, nothing is loaded until a file is described."""
    if form is None:
        has_posing = _load(name).descriptor.pose is not None
    else:
        has_posing = form == FieldPlugIn.form
    return FieldPlugIn(name=name) if has_posing else VectorPlugIn(name=name)
