"""Index, search and evaluate large galleries of 3D models, faces and hands by subspace features."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from distsub.errors import DistsubError, PassingError
from distsub.version import VERSION

if TYPE_CHECKING:
    from distsub.api import *  # noqa: F403

__version__ = VERSION
#: Where each public name lives. They load on first use, so that `distsub --help` imports nothing heavy.
_HOMES = {
    "api": "Index compare demo distances duplicates evaluate index info open_index prune query restore scale "
    "sweep synth tables verify",
    "runtime.cluster": "Cluster",
    "estimators": "PCA ICA NMF EquivariantPCA",
    "flows.deployments": "submit schedule",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'distsub' has no attribute {name!r}")
    return getattr(import_module(f"distsub.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULES, DistsubError.__name__, PassingError.__name__, "__version__"]
