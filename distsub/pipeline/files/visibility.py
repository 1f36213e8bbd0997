"""Checks, before any work, that workers on other machines see what the client sees."""

from collections.abc import Iterable
from functools import partial
from itertools import islice

from distsub.errors import DistsubError
from distsub.pipeline.files.source import Source
from distsub.runtime.cluster import Cluster
from distsub.store.storage import Storage

_ADVICE = "it must be on storage that every worker shares, at the same path"


def _see_object(storage: Storage, key: str) -> None:
    if storage.get(key) is None:
        raise DistsubError(f"cannot see {storage.url}; {_ADVICE}")


def _see_source(source: Source, names: list[str]) -> None:
    if not any(source.stamp(name)[1] for name in names):
        raise DistsubError(f"cannot see the source {source.url}; {_ADVICE}")


def require_object(cluster: Cluster, storage: Storage, key: str) -> None:
    cluster.require(partial(_see_object, storage, key))


def require_source(cluster: Cluster, source: Source, ids: Iterable[str]) -> None:
    if cluster.remote and (names := list(islice((name for name in ids if source.stamp(name)[1]), 5))):
        cluster.require(partial(_see_source, source, names))
