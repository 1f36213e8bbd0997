"""`compare`: two mesh files, with no index needed."""

import numpy as np

from distsub.errors import DistsubError
from distsub.formats import read_mesh
from distsub.kinds.base import kind_named
from distsub.kinds.method import Basis, Training
from distsub.kinds.registry import method_named
from distsub.locations import Location
from distsub.pipeline.files.read import describe_file, open_file
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.indexing.describe import stacked
from distsub.settings import Json
from distsub.shapes.congruence import Solid, best_overlay
from distsub.subspaces.streams import Serial, Stream


def compare_files(first: Location, second: Location, gallery: Gallery | None = None) -> Json:
    """The distance is under the gallery's default method or, without one, a basis of stock shapes."""
    kind = gallery.kind if gallery else kind_named("shape")
    if kind.name != "shape":
        raise DistsubError(f"compare is for shapes; for {kind.name}s, use verify")
    fields = stacked([describe_file(each, kind, {}) for each in (first, second)])
    basis: Basis
    if gallery:
        indexed = gallery.method()
        gallery.check_current(indexed)
        method, basis = indexed.projection.method, indexed.projection.basis
    else:
        method = method_named(kind.name, kind.default_method, {})
        numbers = np.arange(method.stock(0))
        basis = method.fit(Training(Stream([stacked(kind.stock(len(numbers)))], [numbers], Serial()), numbers))
    features = method.projector(basis)(fields)
    distance = method.matcher(basis, method.rules[0]).against(features[1:])(features[:1])
    files = (open_file(each, kind) for each in (first, second))
    fit = best_overlay(*(Solid(read_mesh(file.name, file.data, file.side_files)) for file in files))
    return {
        "distance": float(distance[0, 0]),
        "transform": fit.transform.tolist(),
        "scale": fit.scale,
        "mirrored": fit.mirrored,
        "deviation": fit.deviation,
    }
