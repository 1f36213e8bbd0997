"""An index as a lazy xarray.Dataset."""

from functools import partial
from typing import Any

import dask.array
import numpy as np
import xarray

from distsub.arrays import Array, spans
from distsub.kinds.registry import method_named, variable_prefix
from distsub.matching.neighbours import NOBODY
from distsub.pipeline.gallery import Gallery
from distsub.settings import fingerprint
from distsub.store import coverage
from distsub.store.groups import Group
from distsub.store.manifest import Layer, StoredMethod
from distsub.store.rows import Rows
from distsub.store.versions import Snapshot

_CHUNK_BYTES = 32 << 20
#: The dimensions whose length differs from one method to the next.
_OWN_DIMENSIONS = ("frame", "feature")
_LISTS = ("model", "rank")


def _lazy(rows: Rows, name: str, token: str) -> xarray.Variable:
    first = Group(rows.storage, rows.segments[0]).array(name)
    row_shape = first.shape[1:]
    row_bytes = int(np.prod(row_shape)) * first.dtype.itemsize
    parts = list(spans(len(rows), max(1, _CHUNK_BYTES // row_bytes)))
    key = f"{name}-{token}"
    whole_rows = (0,) * len(row_shape)
    graph = {(key, at, *whole_rows): (partial(rows[span].read, name),) for at, span in enumerate(parts)}
    chunks = (tuple(span.stop - span.start for span in parts), *((size,) for size in row_shape))
    return xarray.Variable(first.dimensions, dask.array.Array(graph, key, chunks, dtype=first.dtype))


def _variables(snapshot: Snapshot, layer: Layer) -> dict[str, xarray.Variable]:
    rows = Rows.of(snapshot.storage, layer)
    if not len(rows):
        return {}
    token = fingerprint(layer.identity, layer.places)
    return {name: _lazy(rows, name, token) for name in snapshot.group(rows.segments[0])}


def _for_all_models(values: xarray.Variable, positions: Array, count: int, fill: float) -> xarray.Variable:
    """With `fill` for the models that the method has no row for."""
    if len(positions) == count:
        return values
    numbered = xarray.DataArray(values, {"model": positions})
    return numbered.reindex(model=np.arange(count), fill_value=fill).variable


def _method_variables(gallery: Gallery, name: str, stored: StoredMethod) -> dict[str, xarray.Variable]:
    prefix = variable_prefix(name)
    positions = coverage.covered(gallery.snapshot, stored)
    expanded = partial(_for_all_models, positions=positions, count=len(gallery))
    method = method_named(gallery.kind, name, stored.fitted.settings, stored.form)
    attributes = {"identity": stored.features.identity, "meaning": method.features_meaning}
    variables = {}
    for features in _variables(gallery.snapshot, stored.features).values():
        dimensions = [f"{prefix}_{each}" if each in _OWN_DIMENSIONS else each for each in features.dims]
        values = expanded(features, fill=np.nan).data
        variables[f"{prefix}_features"] = xarray.Variable(dimensions, values, attributes)
    if stored.neighbours:
        lists = gallery.snapshot.group(stored.neighbours)
        indices = lists["indices"]
        listed = indices != NOBODY
        indices[listed] = positions[indices[listed]]
        indices[~listed] = -1
        variables[f"{prefix}_neighbours"] = expanded(xarray.Variable(_LISTS, indices), fill=-1)
        variables[f"{prefix}_distances"] = expanded(xarray.Variable(_LISTS, lists["distances"]), fill=np.inf)
    return variables


def as_dataset(gallery: Gallery) -> xarray.Dataset:
    snapshot, manifest = gallery.snapshot, gallery.manifest
    variables = _variables(snapshot, manifest.fields)
    for name, field in gallery.kind.fields.items():
        if name in variables:
            variables[name].attrs["meaning"] = field.meaning
    for name, stored in manifest.methods.items():
        variables |= _method_variables(gallery, name, stored)
    coordinates: dict[str, Any] = {
        "model": snapshot.ids.astype(object),
        "sha256": ("model", snapshot.models.column("sha256").astype(object)),
        "stale": ("model", np.array([name in gallery.failed_ids for name in gallery.ids], bool)),
    }
    about = {"version": manifest.version, "kind": manifest.recipe.kind, "source": manifest.recipe.source}
    return xarray.Dataset(variables, coordinates, about | manifest.description.settings)
