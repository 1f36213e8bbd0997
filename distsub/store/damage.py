"""The error for a bad object. Not every missing one is damage."""

from distsub.errors import DamagedIndexError, DistsubError, PassingError
from distsub.store.layout import VERSIONS
from distsub.store.storage import MARKER, Storage

REMEDY = "; run distsub index with --repair to rebuild what is damaged from the source"


def damaged(storage: Storage, key: str, fault: str) -> DistsubError:
    """If the marker is gone too, the storage has more likely been unmounted."""
    if storage.get(MARKER) is None:
        return PassingError(f"the index {storage.url} has gone away")
    return DamagedIndexError(f"the index is damaged: {storage.url}/{key} {fault}{REMEDY}")


def missing(storage: Storage, key: str) -> DistsubError:
    """For an object of a group, which `prune` may have removed since the reader opened its version."""
    group = key.split("/")[1]
    if _was_pruned(storage, group):
        return PassingError(f"the version of {storage.url} that was being read has been pruned; open the index again")
    return damaged(storage, key, "is missing")


def _was_pruned(storage: Storage, group: str) -> bool:
    """Whether some version has been removed, and none that is left names the group."""
    manifests = [name for name in storage.children(VERSIONS) if name.removesuffix(".json").isdecimal()]
    if not manifests or int(manifests[-1].removesuffix(".json")) == len(manifests):
        return False
    texts = (storage.get(f"{VERSIONS}/{name}") or b"" for name in reversed(manifests))
    return not any(group.encode() in text for text in texts)
