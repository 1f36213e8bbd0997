"""Index, search and evaluate large galleries of 3D models, faces and hands by subspace features.

Importing this loads no numerical library: each verb imports what it needs when it is called.
"""

from typing import TYPE_CHECKING

from distsub.api.distances import *
from distsub.api.duplicates import *
from distsub.api.indexing import *
from distsub.api.organising import *
from distsub.api.runs import *
from distsub.api.scores import *
from distsub.api.search import *
from distsub.errors import DistsubError as DistsubError
from distsub.errors import PassingError as PassingError
from distsub.experiments.demo import demo as demo
from distsub.experiments.scale import scale as scale
from distsub.experiments.sweep import sweep as sweep
from distsub.experiments.synth import synth as synth
from distsub.experiments.thesis import tables as tables
from distsub.runtime.cluster import Cluster as Cluster
from distsub.shapes.descriptor import Descriptor as Descriptor
from distsub.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from distsub.estimators import ICA as ICA
    from distsub.estimators import NMF as NMF
    from distsub.estimators import PCA as PCA
    from distsub.estimators import EquivariantPCA as EquivariantPCA
    from distsub.geometry.poses import pose_volume as pose_volume
else:
    #: The names that need scikit-learn or NumPy to be defined at all, and their modules.
    _LAZY = dict.fromkeys(("ICA", "NMF", "PCA", "EquivariantPCA"), "estimators") | {"pose_volume": "geometry.poses"}
    __all__ = sorted([*(name for name, value in globals().items() if callable(value)), *_LAZY])

    def __getattr__(name):
        from importlib import import_module

        if name not in _LAZY:
            raise AttributeError(f"module 'distsub' has no attribute {name!r}")
        return getattr(import_module(f"distsub.{_LAZY[name]}"), name)

    def __dir__():
        return [*__all__, "__version__"]
