"""An index as a lazy xarray.Dataset."""

import re
from functools import partial
from typing import Any

import dask.array
import numpy as np
import xarray

from distsub.arrays import Array, spans
from distsub.kinds.base import kind_named
from distsub.settings import fingerprint
from distsub.store.groups import Group
from distsub.store.manifest import Layer
from distsub.store.rows import Rows
from distsub.store.versions import Snapshot

_CHUNK_BYTES = 32 << 20


def _lazy(rows: Rows, name: str, token: str) -> tuple[tuple[str, ...], Any]:
    first = Group(rows.storage, rows.segments[0]).array(name)
    row_bytes = int(np.prod(first.shape[1:])) * first.dtype.itemsize
    parts = list(spans(len(rows), max(1, _CHUNK_BYTES // row_bytes)))
    key = f"{name}-{token}"
    graph = {(key, at, *[0] * (first.ndim - 1)): (partial(rows[span].read, name),) for at, span in enumerate(parts)}
    chunks = (tuple(span.stop - span.start for span in parts), *((size,) for size in first.shape[1:]))
    return first.metadata.dimension_names, dask.array.Array(graph, key, chunks, dtype=first.dtype)


def _variables(snapshot: Snapshot, layer: Layer) -> dict[str, tuple[tuple[str, ...], Any]]:
    rows = Rows.of(snapshot.storage, layer)
    names = snapshot.group(rows.segments[0]) if len(rows) else ()
    return {name: _lazy(rows, name, fingerprint(layer.identity, layer.places)) for name in names}


def as_dataset(snapshot: Snapshot) -> xarray.Dataset:
    manifest, models = snapshot.manifest, snapshot.group(snapshot.manifest.models)
    meanings = {name: {"meaning": field.meaning} for name, field in kind_named(manifest.recipe.kind).fields.items()}
    variables: dict[str, tuple[Any, ...]] = {
        name: (*variable, meanings.get(name, {})) for name, variable in _variables(snapshot, manifest.fields).items()
    }
    for name, method in manifest.methods.items():
        prefix = re.sub(r"\W", "_", name)
        for dimensions, values in _variables(snapshot, method.features).values():
            own = [f"{prefix}_{each}" if each in ("frame", "feature") else each for each in dimensions]
            variables[f"{prefix}_features"] = own, values, {"identity": method.features.identity}
        if method.neighbours:
            lists = snapshot.group(method.neighbours)
            indices: Array = lists["indices"]
            variables[f"{prefix}_neighbours"] = (("model", "rank"), np.where(indices < len(indices), indices, -1))
            variables[f"{prefix}_distances"] = ("model", "rank"), lists["distances"]
    failed = {entry.id for entry in snapshot.failures}
    coordinates = {
        "model": snapshot.ids.astype(object),
        "sha256": ("model", models["sha256"].astype(object)),
        "stale": ("model", np.array([each in failed for each in snapshot.ids.tolist()], bool)),
    }
    about = {"version": manifest.version, "kind": manifest.recipe.kind, "source": manifest.recipe.source}
    return xarray.Dataset(variables, coordinates, about | manifest.description.settings)
