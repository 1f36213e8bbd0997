"""Writing synthetic galleries. A sample depends on the seed and its number alone."""

import json
import math
import re
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distsub.arrays import ceil_div, spans
from distsub.errors import BadFileError, DistsubError
from distsub.kinds.base import Kind, MeshKind
from distsub.kinds.registry import kind_named
from distsub.labels.classes import read_labels
from distsub.locations import Location, absolute
from distsub.pipeline.files.outputs import check_room
from distsub.pipeline.files.read import load
from distsub.pipeline.files.source import Source
from distsub.pipeline.files.visibility import require_object, require_source
from distsub.results import Problem
from distsub.results.experiments import Synthesised
from distsub.runtime.cluster import Cluster
from distsub.runtime.sandbox import Allowance, run_each
from distsub.store.storage import Storage

#: Says what a folder was made from, so that only the same order may write to it again.
_RECORD = ".distsub-synth.json"
_TYPICAL_BYTES = 30_000
_PROCEDURAL_A_TASK = 500
_VARIANTS_A_TASK = 200
_VARIANT_SECONDS = 2e-3


@dataclass(frozen=True)
class Order:
    """The arguments of `distsub.synth`, which describes them and holds their defaults."""

    count: int
    classes: int | None
    seed: int
    kind: str
    difficulty: float
    source: Location | None
    labels: Location | None
    both_hands: bool

    def __post_init__(self) -> None:
        if not 1 <= self.class_count <= self.count or self.seed < 0 or not 0 <= self.difficulty <= 10:
            raise DistsubError(
                "synth needs 1 <= classes <= count, a seed that is not negative, and a difficulty from 0 to 10"
            )
        if self.labels and not self.source:
            raise DistsubError("--labels gives the classes of the meshes in --from")

    @property
    def class_count(self) -> int:
        if self.classes is None:
            return round(math.sqrt(max(self.count, 1)))
        return self.classes

    def record(self) -> bytes:
        given = {key: value for key, value in asdict(self).items() if value}
        for key in given.keys() & {"source", "labels"}:
            given[key] = absolute(given[key])
        return json.dumps(given).encode()


def _put(out: Storage, name: str, data: bytes) -> None:
    with out.explained("write to"):
        if out.folder:  # a plain write: samples can be made again, and syncing each would double the time
            (out.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (out.folder / name).write_bytes(data)
        else:
            out.put(name, data)


def _claim(out: Storage, order: Order, cluster: Cluster) -> None:
    is_file = out.folder is not None and out.folder.is_file()
    if is_file or (out.children() and out.get(_RECORD) != order.record()):
        raise DistsubError(f"{out.url} is not empty; synth writes only to a new folder, or repeats its own run")
    if out.folder and not out.children():
        check_room(out.folder, _TYPICAL_BYTES * order.count, "ask for fewer")
    _put(out, _RECORD, order.record())
    require_object(cluster, out, _RECORD)


def _write_procedural(out: Storage, kind: Kind, order: Order, numbers: slice) -> None:
    # Members take the views in turn, so this stride keeps to the first view.
    stride = 1 if order.both_hands else kind.view_count
    for number in range(numbers.start, numbers.stop):
        member, family = divmod(number, order.class_count)
        _put(out, *kind.synthesise(order.seed, family, stride * member, order.difficulty))


def _procedural(out: Storage, kind: Kind, order: Order, cluster: Cluster) -> Synthesised:
    batch_size = min(_PROCEDURAL_A_TASK, ceil_div(order.count, cluster.width))
    work = partial(_write_procedural, out, kind, order)
    cluster.gather(work, list(spans(order.count, batch_size)), kind.file_seconds * order.count)
    return {"out": out.url, "models": order.count, "classes": order.class_count, "failed": []}


class _Original(NamedTuple):
    number: int
    name: str
    path: str  #: of its variants, less their endings. It starts with their class.
    variants: int


def _class_of(path: str) -> str:
    return path.partition("/")[0]


def _variant_paths(source: Source, kind: Kind, order: Order) -> dict[str, str]:
    """By id, for the meshes that are to be varied."""
    names = list(source.scan(kind.accepts))
    if not order.labels:
        return {name: name for name in names}
    labels = read_labels(Path(order.labels), names, source.url)
    paths = {}
    for position, label in zip(labels.models, labels.classes, strict=True):
        folder = re.sub(r"^\.|[/\\]", "_", label)  # a class's name must not lead elsewhere, or be hidden
        paths[names[position]] = f"{folder}/{names[position]}"
    return paths


def _originals(source: Source, kind: Kind, order: Order) -> list[_Original]:
    paths = _variant_paths(source, kind, order)
    classes = set(sorted(set(map(_class_of, paths.values())))[: order.classes])
    names = [name for name, path in paths.items() if _class_of(path) in classes]
    if not names:
        raise DistsubError(f"{source.url} has no {kind.name} files")
    each, left_over = divmod(order.count, len(names))
    counts = np.full(len(names), each)
    counts[np.random.default_rng(order.seed).permutation(len(names)) < left_over] += 1
    return [_Original(at, name, paths[name], int(counts[at])) for at, name in enumerate(names) if counts[at]]


def _write_variants(out: Storage, source: Source, kind: MeshKind, order: Order, original: _Original) -> None:
    file = load(source, kind, original.name).file
    rngs = (np.random.default_rng([order.seed, original.number, member]) for member in range(original.variants))
    for member, (extension, data) in enumerate(kind.deform(file, rngs, order.difficulty)):
        _put(out, f"{original.path}.variant-{member:05d}{extension}", data)


def _variants(
    out: Storage, source: Source, kind: MeshKind, originals: list[_Original], order: Order, cluster: Cluster
) -> Synthesised:
    require_source(cluster, source, (original.name for original in originals))
    most = max(original.variants for original in originals)
    allowance = Allowance(seconds=Allowance.seconds + most)
    work = partial(run_each, partial(_write_variants, out, source, kind, order), allowance=allowance)
    batches = [originals[span] for span in spans(len(originals), max(1, _VARIANTS_A_TASK // most))]
    outcomes = [outcome for batch in cluster.gather(work, batches, _VARIANT_SECONDS * order.count) for outcome in batch]
    written = 0
    failed = []
    for original, outcome in zip(originals, outcomes, strict=True):
        if isinstance(outcome, BadFileError):
            failed.append(Problem(id=original.name, reason=str(outcome)))
        else:
            written += original.variants
    classes = {_class_of(original.path) for original in originals}
    return {"out": out.url, "models": written, "classes": len(classes), "failed": failed}


def synthesise(location: Location, order: Order, cluster: Cluster) -> Synthesised:
    out = Storage.at(location)
    kind = kind_named(order.kind)
    if not order.source:
        _claim(out, order, cluster)
        return cluster.stage("synthesise", _procedural, out, kind, order, cluster)
    if not isinstance(kind, MeshKind):
        raise DistsubError(f"--from deforms meshes, so it is not for the kind {kind.name!r}")
    source = Source.at(order.source)
    originals = _originals(source, kind, order)
    _claim(out, order, cluster)
    return cluster.stage("synthesise", _variants, out, source, kind, originals, order, cluster)
