"""Checks, before any work, that workers on other machines see what the client sees."""

from collections.abc import Iterable
from functools import partial
from itertools import islice

from distsub.errors import DistsubError
from distsub.pipeline.files.source import Source
from distsub.runtime.cluster import Cluster
from distsub.store.storage import Storage

#: So many files are looked for, since any one may be removed meanwhile.
_PROBES = 5
_ADVICE = "it must be on storage that every worker shares, at the same path"


def _see_object(storage: Storage, key: str) -> None:
    if storage.get(key) is None:
        raise DistsubError(f"cannot see {storage.url}; {_ADVICE}")


def _see_source(source: Source, names: list[str]) -> None:
    if not any(map(source.has, names)):
        raise DistsubError(f"cannot see the source {source.url}; {_ADVICE}")


def require_object(cluster: Cluster, storage: Storage, key: str) -> None:
    cluster.require(partial(_see_object, storage, key))


def require_source(cluster: Cluster, source: Source, ids: Iterable[str]) -> None:
    if not cluster.remote:
        return
    names = list(islice(filter(source.has, ids), _PROBES))
    if names:
        cluster.require(partial(_see_source, source, names))
