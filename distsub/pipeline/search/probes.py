"""Files and ids become what is searched with: features under each method, for the whole and for its separate parts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from distsub.arrays import Array, Arrays, stacked
from distsub.errors import BadFileError, DistsubError
from distsub.kinds.base import InputFile, MeshKind
from distsub.pipeline.files.given import GivenFile, GivenReader
from distsub.pipeline.files.read import Describe
from distsub.pipeline.search.searcher import Searcher, sizes_of

if TYPE_CHECKING:
    from distsub.kinds.parts import Splitter

#: In place of a query's own position, if it is a file.
NO_MODEL = -1
#: In place of a method's name, for the fields that all built-in methods read.
_KIND = ""


class Probe(NamedTuple):
    """Its arrays have a row for the whole, and then one for each part that stands apart, by descending share."""

    name: str
    position: int  #: in the gallery
    features: list[Array]  #: by method. One that knows no parts has the first row only
    sizes: Array  #: in millimetres; empty for a kind that has no size
    shares: Array  #: of the area, for the parts alone
    note: str | None = None  #: if it could be described only in part


class Failure(NamedTuple):
    name: str
    error: BadFileError


class _Described(NamedTuple):
    fields: dict[str, Arrays]  #: by plug-in, and under _KIND
    parts: list[Arrays]


@dataclass(frozen=True)
class _Describer:
    functions: Mapping[str, Describe]
    splitter: "Splitter | None"

    def __call__(self, file: InputFile) -> _Described:
        fields = {name: describe(file) for name, describe in self.functions.items()}
        return _Described(fields, self.splitter.describe_query(file) if self.splitter else [])


def _input_of(searcher: Searcher) -> str:
    return _KIND if searcher.is_ours else searcher.indexed.name


def _describer(searchers: Sequence[Searcher]) -> _Describer:
    gallery = searchers[0].gallery
    functions = {_input_of(each): gallery.describer(each.indexed) for each in searchers}
    if not isinstance(gallery.kind, MeshKind):
        return _Describer(functions, None)
    functions.setdefault(_KIND, partial(gallery.kind.describe, template={}))  # for its size
    has_parts = any(each.parts for each in searchers)
    return _Describer(functions, gallery.kind.splitter() if has_parts else None)


def _projected(searcher: Searcher, described: Sequence[_Described]) -> list[Array]:
    """Each file's features. All are projected at once, which takes hardly longer than one."""
    by_file = [[each.fields[_input_of(searcher)], *(each.parts if searcher.parts else ())] for each in described]
    inputs = searcher.indexed.method.inputs
    rows = [{name: row[name] for name in inputs} for rows in by_file for row in rows]
    features = searcher.indexed.projection.projector(stacked(rows))
    return np.split(features, np.cumsum([len(rows) for rows in by_file])[:-1])


def of_files(searchers: Sequence[Searcher], files: Iterable[GivenFile], reader: GivenReader) -> list[Probe | Failure]:
    """One file is in memory at a time."""
    is_trusted = all(each.is_ours for each in searchers)
    outcomes = [(file.name, reader.attempt(_describer(searchers), file, trusted=is_trusted)) for file in files]
    readable = [outcome for _, outcome in outcomes if not isinstance(outcome, BadFileError)]
    features = zip(*(_projected(each, readable) for each in searchers if readable), strict=True)
    probes: list[Probe | Failure] = []
    for name, outcome in outcomes:
        if isinstance(outcome, BadFileError):
            probes.append(Failure(name, outcome))
            continue
        measured = [outcome.fields[_KIND], *outcome.parts] if searchers[0].measures else []
        sizes = np.array([sizes_of(fields) for fields in measured])
        shares = np.array([part["share"] for part in outcome.parts])
        note = searchers[0].gallery.kind.note(outcome.fields.get(_KIND, {}))
        probes.append(Probe(name, NO_MODEL, list(next(features)), sizes, shares, note))
    return probes


def check_covered(searchers: Sequence[Searcher], positions: Array) -> None:
    for searcher in searchers:
        lacking = positions[~searcher.indexed.covers(positions)]
        if len(lacking):
            raise DistsubError(f"{searcher.indexed.name} has no row for {searcher.gallery.ids_at(lacking[:1])[0]}")


def of_models(searchers: Sequence[Searcher], positions: Array) -> list[Probe | Failure]:
    """From what the index has stored."""
    first = searchers[0]
    by_method = [each.indexed.covered[np.searchsorted(each.indexed.positions, positions)].read() for each in searchers]
    sizes = sizes_of(first.measures[positions])[:, None] if first.measures else np.empty((len(positions), 0))
    probes: list[Probe | Failure] = []
    for at, (position, name) in enumerate(zip(positions.tolist(), first.gallery.ids_at(positions), strict=True)):
        features = [wholes[at : at + 1] for wholes in by_method]
        probe = Probe(name, position, features, sizes[at], np.empty(0), first.notes.get(name))
        probes.append(_with_stored_parts(searchers, probe))
    return probes


def _with_stored_parts(searchers: Sequence[Searcher], probe: Probe) -> Probe:
    parts = next((each.parts for each in searchers if each.parts), None)
    rows = parts.standing_apart(probe.position) if parts else np.empty(0, int)
    if not parts or not len(rows):
        return probe
    features = [
        np.concatenate([whole, each.parts.targets.models[rows].read()]) if each.parts else whole
        for each, whole in zip(searchers, probe.features, strict=True)
    ]
    measures = parts.measures[rows]
    return probe._replace(features=features, sizes=np.append(probe.sizes, sizes_of(measures)), shares=measures["share"])
