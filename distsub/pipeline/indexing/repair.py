"""`index --repair`: what is left of a damaged index. An ordinary run then builds on that, and makes the rest anew."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from distsub.errors import DamagedIndexError, DistsubError
from distsub.kinds.registry import GIVEN
from distsub.pipeline.indexing.recipe import IndexOptions, Plan
from distsub.store.catalog import Entry, to_columns
from distsub.store.checking import all_faults
from distsub.store.groups import Group
from distsub.store.layout import SPARE_MANIFEST
from distsub.store.manifest import StoredMethod
from distsub.store.storage import MARKER, Storage
from distsub.store.table import Part, Table
from distsub.store.versions import (
    MARKER_TEXT,
    Snapshot,
    check_usable,
    is_index,
    latest_number,
    manifest_key,
    sound_manifest,
    version_numbers,
)


def _mend_manifest(storage: Storage) -> list[str]:
    """Put the spare in the place of the manifest that it is a copy of, and name that, if it is missing or damaged."""
    spare = sound_manifest(storage, SPARE_MANIFEST)
    if not spare or spare.version < latest_number(storage):
        return []
    key = manifest_key(spare.version)
    if sound_manifest(storage, key):
        return []
    spare.check_understood(storage.url)
    storage.put(key, spare.to_json())
    return [key]


def _newest_sound(storage: Storage, versions: list[int]) -> tuple[Snapshot | None, list[str]]:
    """The newest version whose manifest is sound, and the damaged manifests after it."""
    lost: list[str] = []
    for key in map(manifest_key, reversed(versions)):
        if manifest := sound_manifest(storage, key):
            return Snapshot(storage, manifest), lost
        lost.append(key)
    return None, lost


def _mend_marker(storage: Storage, has_sound_version: bool) -> list[str]:
    """Write it again, and name it, if it is missing or garbled."""
    with suppress(DamagedIndexError):
        is_index(storage)
        return []
    if not has_sound_version and storage.get(MARKER) is None:
        raise DistsubError(f"{storage.url} has no marker and no sound manifest, so it is not taken for an index")
    storage.put(MARKER, MARKER_TEXT)
    return [MARKER]


def _column(table: Group, name: str) -> list[Any] | None:
    with suppress(DamagedIndexError):
        return list(table[name].tolist())
    return None


def _remains(part: Part) -> Part | None:
    """Ids and digests are enough to say whose each row is. Without stamps, its files are hashed again."""
    assert isinstance(part.columns, Group)
    ids = _column(part.columns, "id")
    digests = _column(part.columns, "sha256")
    if not ids or not digests:
        return None
    sizes = _column(part.columns, "size") or [0] * len(ids)
    entries = [Entry(name, size, "", sha256=digest) for name, size, digest in zip(ids, sizes, digests, strict=True)]
    return part._replace(columns=to_columns(entries))


@dataclass(frozen=True)
class _Salvaged(Snapshot):
    def table(self, name: str) -> list[Entry]:
        return [] if name in self.damaged else super().table(name)

    @cached_property
    def models(self) -> Table:
        """None at all if any part has lost its ids or digests."""
        stored = zip(self.manifest.models, Snapshot(self.storage, self.manifest).models.parts, strict=True)
        parts = [_remains(part) if named.group in self.damaged else part for named, part in stored]
        remaining = [part for part in parts if part]
        return Table(remaining if len(remaining) == len(parts) else [])


def _by_position(method: StoredMethod) -> set[str]:
    """Its groups that have a row for each model, and mean nothing without the list of those models."""
    groups = {method.features.places}
    if method.neighbours:
        groups.add(method.neighbours)
    if method.cells:
        groups.add(method.cells.homes)
    if method.own:
        groups.add(method.own.layer.places)
    return groups


def _coverage_is_lost(snapshot: Snapshot, method: StoredMethod, damaged: Collection[str]) -> bool:
    """A method that has as many rows as there are models can do without its table of those that it lacks."""
    if not method.own or method.own.missing not in damaged:
        return False
    places = method.own.layer.places
    return places in damaged or len(snapshot.group(places)["places"]) != snapshot.manifest.summary["models"]


def _salvage(snapshot: Snapshot) -> tuple[Snapshot, list[str]]:
    """The version with all that cannot be used marked as damaged, and the groups that have damage of their own."""
    manifest = snapshot.manifest
    faulty = sorted(all_faults(snapshot))
    unusable = set(faulty)
    models_are_lost = len(_Salvaged(snapshot.storage, manifest, frozenset(faulty)).models) < manifest.summary["models"]
    if models_are_lost:
        unusable.add(manifest.fields.places)
    for method in manifest.methods.values():
        if models_are_lost or _coverage_is_lost(snapshot, method, faulty):
            unusable |= _by_position(method)
    return _Salvaged(snapshot.storage, manifest, frozenset(unusable)), faulty


def _check_vectors_remain(salvaged: Snapshot, needed: Collection[str]) -> None:
    """`needed` are the methods that stay, and that this run gives no vectors for."""
    for name, method in salvaged.manifest.methods.items():
        if name in needed and method.form == GIVEN:
            layer = salvaged.manifest.inputs_of(name)
            if not salvaged.damaged.isdisjoint(layer.groups()):
                raise DistsubError(
                    f"the vectors of {name} in {salvaged.storage.url} are lost to damage, and cannot be rebuilt from "
                    f"the source; repair with --vectors {name}=FILE.npz, or with --drop-method {name}"
                )


def plan_repair(source: str, storage: Storage, options: IndexOptions) -> Plan:
    """A plan that starts from what is sound."""
    damage = _mend_manifest(storage)
    versions = version_numbers(storage)
    previous, lost_manifests = _newest_sound(storage, versions)
    damage += lost_manifests
    damage += _mend_marker(storage, has_sound_version=previous is not None)
    check_usable(storage)
    if lost_manifests and not previous and not options.kind:
        raise DistsubError(
            f"no manifest of {storage.url} is sound, so the options that it remembered are lost; repair with --kind, "
            "and with the other options that it was made with"
        )
    plan = Plan.make(source, options, previous)
    if previous:
        previous, faulty_groups = _salvage(previous)
        damage += faulty_groups
        _check_vectors_remain(previous, plan.methods.keys() - set(options.vectors or ()))
    return replace(plan, previous=previous, last_version=max(versions, default=0), damage=damage)
