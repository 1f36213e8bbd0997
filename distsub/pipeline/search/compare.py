"""`compare`: two meshes, with no index needed."""

from functools import partial

import numpy as np

from distsub.arrays import stacked
from distsub.kinds.base import Kind, MeshKind
from distsub.kinds.method import Basis, Method, PlugIn, Training
from distsub.kinds.registry import DEFAULT_KIND, kind_named
from distsub.pipeline.files.given import GivenFile, GivenReader
from distsub.pipeline.files.read import Describe
from distsub.pipeline.gallery import Gallery
from distsub.results.search import Comparison
from distsub.runtime.sandbox import Allowance
from distsub.subspaces.streams import Serial, Stream


def _synthetic_basis(kind: Kind, method: Method) -> Basis:
    """The basis that an empty gallery would have."""
    numbers = np.arange(method.synthetic_count(0))
    fields = Stream([stacked(kind.synthetic_fields(len(numbers)))], [numbers], Serial())
    return method.fit(Training(fields, classes=numbers))


def compare_files(first: GivenFile, second: GivenFile, gallery: Gallery | None, allowance: Allowance) -> Comparison:
    """The distance is under the gallery's default method or, without one, under a basis of procedural shapes."""
    kind = gallery.mesh_kind("compare") if gallery is not None else kind_named(DEFAULT_KIND)
    assert isinstance(kind, MeshKind)
    describe: Describe
    if gallery is None:
        method = kind.methods[kind.default_method]
        describe = partial(kind.describe, template={})
    else:
        method = gallery.method().method
        describe = gallery.describer(gallery.method())
    reader = GivenReader(kind, allowance)
    trusted = not isinstance(method, PlugIn)
    fields = stacked([reader.apply(describe, file, trusted=trusted) for file in (first, second)])

    basis = _synthetic_basis(kind, method) if gallery is None else gallery.method().projection.basis
    features = method.projector(basis)(fields)
    to_second = method.matcher(basis, method.rules[0]).against(features[1:])
    distance = float(to_second(features[:1])[0, 0])
    return {"distance": distance, **reader.apply(kind.compare, first, second)}
