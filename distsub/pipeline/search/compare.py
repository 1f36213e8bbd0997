"""`compare`: two meshes, with no index needed."""

from functools import partial

import numpy as np

from distsub.arrays import stacked
from distsub.kinds.base import Kind, MeshKind
from distsub.kinds.method import Basis, Method, Training
from distsub.kinds.registry import DEFAULT_KIND, kind_named
from distsub.pipeline.files.given import GivenFile
from distsub.pipeline.files.read import Describe
from distsub.pipeline.gallery import Gallery
from distsub.results.search import Comparison
from distsub.subspaces.streams import Serial, Stream


def _synthetic_basis(kind: Kind, method: Method) -> Basis:
    """The basis that an empty gallery would have."""
    numbers = np.arange(method.synthetic_count(0))
    fields = Stream([stacked(kind.synthetic_fields(len(numbers)))], [numbers], Serial())
    return method.fit(Training(fields, classes=numbers))


def compare_files(first: GivenFile, second: GivenFile, gallery: Gallery | None) -> Comparison:
    """The distance is under the gallery's default method or, without one, under a basis of procedural shapes."""
    kind = gallery.mesh_kind("compare") if gallery is not None else kind_named(DEFAULT_KIND)
    assert isinstance(kind, MeshKind)
    describe: Describe = partial(kind.describe, template={})
    if gallery is not None:
        describe = gallery.describer(gallery.method())
    fields = stacked([file.apply(describe, kind) for file in (first, second)])

    basis: Basis
    if gallery is not None:
        method = gallery.method().method
        basis = gallery.method().projection.basis
    else:
        method = kind.methods[kind.default_method]
        basis = _synthetic_basis(kind, method)
    features = method.projector(basis)(fields)
    to_second = method.matcher(basis, method.rules[0]).against(features[1:])
    distance = float(to_second(features[:1])[0, 0])
    return {"distance": distance, **kind.compare(first.open(kind), second.open(kind))}
