"""`synth`: labelled galleries of any size. A sample depends on the seed and its number alone."""

import json
import re
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distsub.arrays import spans
from distsub.errors import BadFileError, DistsubError
from distsub.kinds.base import Kind, kind_named
from distsub.labels.classes import read_labels
from distsub.locations import Location, absolute
from distsub.pipeline.files.outputs import check_room
from distsub.pipeline.files.read import load
from distsub.pipeline.files.source import Source
from distsub.pipeline.files.visibility import require_object, require_source
from distsub.runtime.cluster import Cluster
from distsub.runtime.sandbox import Allowance, run_each
from distsub.settings import Json
from distsub.store.storage import Storage

_RECORD = ".distsub-synth.json"
_TYPICAL_BYTES = 30_000


@dataclass(frozen=True)
class SynthOptions:
    count: int
    classes: int | None = None
    seed: int = 0
    kind: str = "shape"
    difficulty: float = 1.0
    source: str | None = None
    labels: str | None = None
    both_hands: bool = False


def _put(out: Storage, name: str, data: bytes) -> None:
    with out.explained("write to"):
        if out.folder:  # a plain write: samples can be made again, and syncing each would double the time
            (out.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (out.folder / name).write_bytes(data)
        else:
            out.put(name, data)


def _write_procedural(out: Storage, kind: Kind, options: SynthOptions, classes: int, numbers: slice) -> None:
    for number in range(numbers.start, numbers.stop):
        member, family = divmod(number, classes)
        # A hand with an odd number is a left one.
        member *= 2 if kind.name == "hand" and not options.both_hands else 1
        _put(out, *kind.synthesise(options.seed, family, member, options.difficulty))


class _Original(NamedTuple):
    number: int
    name: str
    folder: str  #: its class, if that is not in its name already
    variants: int


def _write_variants(out: Storage, source: Source, options: SynthOptions, original: _Original) -> int:
    from distsub.formats import read_mesh
    from distsub.shapes.synthetic import as_ply, deformed

    file = load(source, kind_named("shape"), original.name)[0]
    mesh = read_mesh(file.name, file.data, file.side_files)
    for member in range(original.variants):
        variant = deformed(mesh, np.random.default_rng([options.seed, original.number, member]), options.difficulty)
        _put(out, f"{original.folder}{original.name}.variant-{member:05d}.ply", as_ply(variant))
    return original.variants


def _originals(source: Source, options: SynthOptions) -> list[_Original]:
    names = sorted(source.scan(kind_named("shape").accepts).files)
    folders = dict.fromkeys(names, "")
    if options.labels:
        labels = read_labels(Path(options.labels), names, source.url)
        folders = {
            names[at]: re.sub(r"^\.|[/\\]", "_", label) + "/"
            for at, label in zip(labels.models, labels.classes, strict=True)
        }
    classes = {name: (folder + name).partition("/")[0] for name, folder in folders.items()}
    kept = set(sorted(set(classes.values()))[: options.classes])
    if not (names := [name for name in classes if classes[name] in kept]):
        raise DistsubError(f"{source.url} has no shape files")
    each, more = divmod(options.count, len(names))
    counts = (each + (np.random.default_rng(options.seed).permutation(len(names)) < more)).tolist()
    return [_Original(at, name, folders[name], counts[at]) for at, name in enumerate(names) if counts[at]]


def _variants(
    out: Storage, source: Source, originals: list[_Original], options: SynthOptions, cluster: Cluster
) -> Json:
    require_source(cluster, source, (each.name for each in originals))
    most = max(each.variants for each in originals)
    work = partial(
        run_each, partial(_write_variants, out, source, options), allowance=Allowance(seconds=Allowance.seconds + most)
    )
    batches = [originals[span] for span in spans(len(originals), max(1, 200 // most))]
    outcomes = [outcome for batch in cluster.gather(work, batches, 2e-3 * options.count) for outcome in batch]
    failed = [
        {"id": each.name, "reason": str(outcome)}
        for each, outcome in zip(originals, outcomes, strict=True)
        if isinstance(outcome, BadFileError)
    ]
    classes = len({(each.folder + each.name).partition("/")[0] for each in originals})
    return {"models": sum(each for each in outcomes if isinstance(each, int)), "classes": classes, "failed": failed}


def synthesise(out: Location, options: SynthOptions, cluster: Cluster) -> Json:
    storage, kind = Storage.at(out), kind_named(options.kind)
    classes = max(1, round(options.count**0.5)) if options.classes is None else options.classes
    if not 1 <= classes <= options.count or options.seed < 0 or not 0 <= options.difficulty <= 10:
        raise DistsubError(
            "synth needs 1 <= classes <= count, a seed that is not negative, and a difficulty from 0 to 10"
        )
    if options.source and kind.name != "shape":
        raise DistsubError("--from deforms meshes, so it is for the kind 'shape' only")
    if options.labels and not options.source:
        raise DistsubError("--labels gives the classes of the meshes in --from")
    originals = _originals(Source.at(options.source), options) if options.source else []
    record = json.dumps(
        {
            key: absolute(value) if key in ("source", "labels") else value
            for key, value in asdict(options).items()
            if value
        }
    ).encode()
    if (storage.folder and storage.folder.is_file()) or (storage.children() and storage.get(_RECORD) != record):
        raise DistsubError(f"{storage.url} is not empty; synth writes only to a new folder, or repeats its own run")
    if storage.folder:
        check_room(storage.folder, 0 if storage.children() else _TYPICAL_BYTES * options.count, "ask for fewer")
    _put(storage, _RECORD, record)
    require_object(cluster, storage, _RECORD)
    if options.source:
        return {"out": storage.url} | cluster.stage(
            "synthesise", _variants, storage, Source.at(options.source), originals, options, cluster
        )
    batches = list(spans(options.count, min(500, -(-options.count // cluster.width))))
    work = partial(_write_procedural, storage, kind, options, classes)
    cluster.stage("synthesise", cluster.gather, work, batches, kind.file_seconds * options.count)
    return {"out": storage.url, "models": options.count, "classes": classes, "failed": []}
