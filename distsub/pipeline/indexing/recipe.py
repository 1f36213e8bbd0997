"""From what one run asks for, and what the index remembers, to the recipe of the next version."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from distsub import limits
from distsub.arrays import listed
from distsub.errors import DistsubError
from distsub.kinds.base import Kind, MeshKind
from distsub.kinds.method import Method
from distsub.kinds.registry import DEFAULT_KIND, GIVEN, kind_named, method_named, variable_prefix
from distsub.labels.globs import is_glob
from distsub.locations import Location, absolute
from distsub.pipeline.pairs.nearest import MOST_NEIGHBOURS
from distsub.store.manifest import Recipe
from distsub.store.table import Table
from distsub.store.versions import Snapshot


@dataclass(frozen=True)
class IndexOptions:
    """The arguments of `distsub.index`, which describes them and holds their defaults."""

    kind: str | None
    methods: Sequence[str]
    drop_methods: Sequence[str]
    settings: Mapping[str, object] | None
    vectors: Mapping[str, Location] | None
    fit_on: Location | None
    basis: Location | None
    landmarks: Location | None
    include: Sequence[str]
    exclude: Sequence[str]
    class_level: int | None
    top_k: int | None
    recall: float | None
    parts: bool | None
    refit: bool
    retry_failed: bool
    repair: bool
    max_loss: float
    confirm_removals: bool
    file_seconds: float
    file_gigabytes: float

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "IndexOptions":
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        if self.fit_on and self.basis:
            raise DistsubError("give either --fit-on or --basis, not both")
        if self.top_k is not None and not 0 <= self.top_k <= MOST_NEIGHBOURS:
            raise DistsubError(f"--top-k must be from 0 to {MOST_NEIGHBOURS}")
        limits.check_recall(self.recall)
        if not (0 <= self.max_loss <= 1 and self.file_seconds > 0 and self.file_gigabytes > 0):
            raise DistsubError("--max-loss is a share from 0 to 1, and --file-seconds and --file-gigabytes are above 0")
        if self.class_level == 0:
            raise DistsubError("--class-level counts folders from 1, or from -1 at the file")


@dataclass(frozen=True)
class Plan:
    """A recipe with its names resolved, and the indexes that it starts from."""

    recipe: Recipe
    kind: Kind
    methods: dict[str, Method]
    parts: bool
    previous: Snapshot | None
    basis_index: Snapshot | None  #: only if this very run names it
    #: The version to follow. It is later than `previous` only if a repair could not read it.
    last_version: int
    #: The files and groups that a repair found damaged.
    damage: Sequence[str] = ()

    @classmethod
    def make(cls, source: str, options: IndexOptions, previous: Snapshot | None) -> "Plan":
        if previous:
            previous.manifest.check_understood(previous.storage.url)
        basis_index = open_basis_index(options.basis) if options.basis else None
        recipe = _recipe(source, options, previous, basis_index)
        kind = kind_named(recipe.kind).configured(recipe.settings)
        methods = _methods(recipe, kind, options, previous)
        _check_settings(options.settings or {}, kind, methods)
        last_version = previous.manifest.version if previous else 0
        return cls(recipe, kind, methods, _has_parts(kind, options, previous), previous, basis_index, last_version)

    @property
    def earlier_models(self) -> Table:
        return self.previous.models if self.previous else Table([])

    def may_empty(self, options: IndexOptions) -> bool:
        """Whether the run may end with no model at all."""
        return self.previous is not None and options.confirm_removals

    @property
    def keeps_nothing_when_empty(self) -> bool:
        """Whether the template and the bases are made of the gallery's own people, and must go with the last one."""
        return self.kind.erases_removed and not self.recipe.basis


def open_basis_index(location: Location) -> Snapshot:
    other = Snapshot.open(location)
    if not any(method.fitted.trained_on for method in other.manifest.methods.values()):
        raise DistsubError(f"{other.storage.url} holds no models, so it has no basis to copy")
    return other


def _path(given: Location | None, remembered: str | None) -> str | None:
    """An empty path forgets the remembered one."""
    if given is None:
        return remembered
    return absolute(given) if given else None


def _labels(given: Location | None, remembered: str | None) -> str | None:
    if given and is_glob(given):
        return str(given)
    return _path(given, remembered)


def _kind_name(options: IndexOptions, indexes: list[Snapshot]) -> str:
    name = options.kind or (indexes[0].manifest.recipe.kind if indexes else DEFAULT_KIND)
    for index in indexes:
        if index.manifest.recipe.kind != name:
            raise DistsubError(f"{index.storage.url} holds {index.manifest.recipe.kind}s, not {name}s")
    return name


def _given_methods(index: Snapshot | None) -> set[str]:
    """The methods whose vectors a user gave."""
    methods = index.manifest.methods if index else {}
    return {name for name, method in methods.items() if method.form == GIVEN}


def _method_names(old: Recipe, options: IndexOptions, basis_index: Snapshot | None) -> list[str]:
    names = [*old.methods, *listed(options.methods)]
    if not names and basis_index:
        names = [name for name in basis_index.manifest.methods if name not in _given_methods(basis_index)]
    names = names or [kind_named(old.kind).default_method]
    names += options.vectors or {}
    dropped = listed(options.drop_methods)
    for name in dropped:
        if name not in names:
            raise DistsubError(f"cannot drop the method {name!r}: the index does not have it")
    kept = [name for name in dict.fromkeys(names) if name not in dropped]
    if not kept:
        raise DistsubError("an index needs at least one method")
    return kept


def _recipe(source: str, options: IndexOptions, previous: Snapshot | None, basis_index: Snapshot | None) -> Recipe:
    kind = _kind_name(options, [index for index in (previous, basis_index) if index])
    old = previous.manifest.recipe if previous else Recipe(source, kind, [])
    settings = basis_index.manifest.recipe.settings if basis_index else old.settings
    new_settings = {key: str(value) for key, value in (options.settings or {}).items()}
    fits_here = options.fit_on or (options.refit and not options.basis)
    recall = options.recall or old.recall
    return replace(
        old,
        source=source,
        methods=_method_names(old, options, basis_index),
        settings=settings | new_settings,
        fit_on=None if options.basis else _labels(options.fit_on, old.fit_on),
        basis=None if fits_here else _path(options.basis, old.basis),
        landmarks=_path(options.landmarks, old.landmarks),
        include=listed(options.include) or old.include,
        exclude=listed(options.exclude) or old.exclude,
        class_level=options.class_level or old.class_level,
        top_k=old.top_k if options.top_k is None else options.top_k,
        recall=None if recall == 1 else recall,
    )


def _has_parts(kind: Kind, options: IndexOptions, previous: Snapshot | None) -> bool:
    if options.parts is None:
        return bool(previous and previous.manifest.parts)
    if options.parts and not isinstance(kind, MeshKind):
        raise DistsubError(f"--parts is for shapes, not for {kind.name}s")
    return options.parts


def _check_vectors_name(name: str, kind: Kind, methods: Sequence[str]) -> None:
    if not re.fullmatch(r"\w[\w-]*", name):
        raise DistsubError(f"cannot name vectors {name!r}: use letters, digits, _ and -")
    if name in kind.methods or name in kind.plug_in_names():
        raise DistsubError(f"cannot name vectors {name!r}: there is a method of that name")
    for other in methods:
        if other != name and variable_prefix(other) == variable_prefix(name):
            raise DistsubError(f"cannot name vectors {name!r}: the dataset could not tell them from {other!r}")


def _methods(recipe: Recipe, kind: Kind, options: IndexOptions, previous: Snapshot | None) -> dict[str, Method]:
    given = _given_methods(previous)
    for name in (options.vectors or {}).keys() - given:
        _check_vectors_name(name, kind, recipe.methods)
        given.add(name)
    stored = previous.manifest.methods if previous else {}
    methods = {}
    for name in recipe.methods:
        if name in given:
            methods[name] = method_named(kind, name, {}, GIVEN)
            continue
        if name in stored and stored[name].form:  # say that its plug-in is gone, rather than that the name is unknown
            kind.plug_in(name.partition(":")[0])
        methods[name] = method_named(kind, name, recipe.settings)
    return methods


def _check_settings(settings: Mapping[str, object], kind: Kind, methods: Mapping[str, Method]) -> None:
    plain = set(kind.values)
    scoped = set()
    for name, method in methods.items():
        base = name.partition(":")[0]
        plain |= method.values.keys()
        scoped |= {f"{base}.{key}" for key in method.values}
    for key in settings:
        if key not in plain | scoped:
            raise DistsubError(f"unknown setting {key!r}; this kind and these methods have {', '.join(sorted(plain))}")
