"""From what one run asks for, and what the index remembers, to the recipe of the next version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import accumulate

from distsub.errors import DistsubError
from distsub.kinds.base import Kind, kind_named
from distsub.kinds.method import Method
from distsub.kinds.registry import method_named
from distsub.locations import absolute
from distsub.runtime.sandbox import Allowance
from distsub.store.manifest import Recipe
from distsub.store.versions import Snapshot

MOST_NEIGHBOURS = 1000


@dataclass(frozen=True)
class IndexOptions:
    """The options of `index`. One that is left out keeps the value that the index remembers."""

    kind: str | None = None
    methods: Sequence[str] = ()
    drop_methods: Sequence[str] = ()
    settings: Mapping[str, str | int | float | bool] = field(default_factory=dict)
    fit_on: str | None = None
    basis: str | None = None
    landmarks: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    class_level: int | None = None
    top_k: int | None = None
    refit: bool = False
    retry_failed: bool = False
    max_loss: float = 0.1
    confirm_removals: bool = False
    file_seconds: float = Allowance.seconds
    file_gigabytes: float = Allowance.gigabytes


def listed(value: str | Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _path(given: str | None, remembered: str | None) -> str | None:
    return remembered if given is None else absolute(given) if given else None


def make_recipe(source: str, options: IndexOptions, previous: Snapshot | None, basis_index: Snapshot | None) -> Recipe:
    if options.fit_on and options.basis:
        raise DistsubError("give either --fit-on or --basis, not both")
    if not 0 <= (options.top_k or 0) <= MOST_NEIGHBOURS:
        raise DistsubError(f"--top-k must be from 0 to {MOST_NEIGHBOURS}")
    if not (0 <= options.max_loss <= 1 and options.file_seconds > 0 and options.file_gigabytes > 0):
        raise DistsubError("--max-loss is a share from 0 to 1, and --file-seconds and --file-gigabytes are above 0")
    if options.class_level == 0:
        raise DistsubError("--class-level counts folders from 1, or from -1 at the file")
    model = previous or basis_index
    kind = options.kind or (model.manifest.recipe.kind if model else "shape")
    for other in filter(None, (previous, basis_index)):
        if other.manifest.recipe.kind != kind:
            raise DistsubError(f"{other.storage.url} holds {other.manifest.recipe.kind}s, not {kind}s")
    old = previous.manifest.recipe if previous else Recipe(source, kind, [])
    default = basis_index.manifest.recipe.methods if basis_index else [kind_named(kind).default_method]
    methods = list(dict.fromkeys([*old.methods, *listed(options.methods)])) or default
    if strangers := set(listed(options.drop_methods)) - {*methods}:
        raise DistsubError(f"cannot drop the method {strangers.pop()!r}: the index does not have it")
    settings = basis_index.manifest.recipe.settings if basis_index else old.settings
    refitted_here = options.fit_on or (options.refit and not options.basis)
    recipe = replace(
        old,
        source=source,
        methods=[name for name in methods if name not in listed(options.drop_methods)],
        settings=settings | {key: str(value) for key, value in options.settings.items()},
        fit_on=None if options.basis else _path(options.fit_on, old.fit_on),
        basis=None if refitted_here else _path(options.basis, old.basis),
        landmarks=_path(options.landmarks, old.landmarks),
        include=listed(options.include) or old.include,
        exclude=listed(options.exclude) or old.exclude,
        class_level=options.class_level or old.class_level,
        top_k=old.top_k if options.top_k is None else options.top_k,
    )
    _check_settings(recipe, options)
    return recipe


def _check_settings(recipe: Recipe, options: IndexOptions) -> None:
    if not recipe.methods:
        raise DistsubError("an index needs at least one method")
    known = set(kind_of(recipe).values)
    for name, method in methods_of(recipe).items():
        known |= {*method.values, *(f"{name.partition(':')[0]}.{key}" for key in method.values)}
    if unknown := sorted(options.settings.keys() - known):
        plain = ", ".join(sorted(key for key in known if "." not in key))
        raise DistsubError(f"unknown setting {unknown[0]!r}; this kind and these methods have {plain}")


def kind_of(recipe: Recipe) -> Kind:
    return kind_named(recipe.kind).configured(recipe.settings)


def methods_of(recipe: Recipe) -> dict[str, Method]:
    return {name: method_named(recipe.kind, name, recipe.settings) for name in recipe.methods}


def _matches(path: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches the path, a folder above it, or any one name in it; in any letter case."""
    names = path.lower().rstrip("/").split("/")
    parts = {*names, *accumulate(names, lambda above, name: f"{above}/{name}")}
    return any(fnmatchcase(part, pattern.lower().rstrip("/")) for pattern in patterns for part in parts)


def is_wanted(recipe: Recipe, path: str) -> bool:
    """A folder's path ends with a slash; only an exclusion keeps the scan out of it."""
    if recipe.exclude and _matches(path, recipe.exclude):
        return False
    return not recipe.include or path.endswith("/") or _matches(path, recipe.include)
