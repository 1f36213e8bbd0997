"""The stages of `duplicates`, and its result."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from distsub.errors import BadFileError, DistsubError
from distsub.kinds.base import Kind
from distsub.kinds.copies import CopyOptions, CopyTest, Match
from distsub.labels.csv import as_csv
from distsub.pipeline.files.visibility import require_source
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.search.duplicates.candidates import candidate_sets
from distsub.pipeline.search.duplicates.grouping import Candidates, Findings, Model, sort_candidates
from distsub.results import Problem
from distsub.results.duplicates import Duplicates, Group, Member, NearCopies
from distsub.runtime.cluster import Cluster
from distsub.runtime.sandbox import Allowance, run_each

NOTE = "Only geometry was compared: materials, colours and textures may differ. Nothing was deleted."
_MOST_TOLERANCE = 0.2
#: A task has at least so many models, and more if that still leaves each worker so many tasks.
_MODELS_A_TASK = 24
_TASKS_A_WORKER = 32


def find_duplicates(galleries: Sequence[Gallery], options: CopyOptions, cluster: Cluster) -> Duplicates:
    """Within one index or, given two, between them."""
    _check(galleries, options, cluster)
    sets = []
    if all(len(gallery) for gallery in galleries):
        test = galleries[0].mesh_kind("duplicates").copy_test(options)
        sets = cluster.stage("candidates", candidate_sets, galleries, test, cluster)
    return _confirmed(galleries, options, sets, cluster)


def confirmed(
    galleries: Sequence[Gallery], options: CopyOptions, sets: list[Candidates], cluster: Cluster
) -> Duplicates:
    """What the files say of these sets of candidates."""
    _check(galleries, options, cluster)
    return _confirmed(galleries, options, sets, cluster)


def _confirmed(
    galleries: Sequence[Gallery], options: CopyOptions, sets: list[Candidates], cluster: Cluster
) -> Duplicates:
    kind = galleries[0].mesh_kind("duplicates")
    test = kind.copy_test(options)
    count = sum(len(each.models) for each in sets)
    tasks = _batches(sets, max(count // (_TASKS_A_WORKER * cluster.width), _MODELS_A_TASK))
    batches = cluster.stage("confirm", cluster.gather, partial(_confirm, kind, test), tasks, test.file_seconds * count)
    return _result([gallery.url for gallery in galleries], [each for batch in batches for each in batch])


def _check(galleries: Sequence[Gallery], options: CopyOptions, cluster: Cluster) -> None:
    if options.tolerance is not None and not 0 < options.tolerance <= _MOST_TOLERANCE:
        raise DistsubError(f"--tolerance must be above 0 and at most {_MOST_TOLERANCE}")
    first = galleries[0]
    if any(other.url == first.url for other in galleries[1:]):
        raise DistsubError(f"both indexes are {first.url}; name it once to find the copies within it")
    for gallery in galleries:
        gallery.mesh_kind("duplicates")
        if gallery.manifest.description.revision != first.manifest.description.revision:
            raise DistsubError(
                f"{gallery.url} and {first.url} were described by different releases; run distsub index on both again"
            )
        gallery.source.check_present()  # duplicates are confirmed on the files themselves
        require_source(cluster, gallery.source, gallery.snapshot.models.all_ids())
        gallery.require_on(cluster)


def _batches(sets: list[Candidates], size: int) -> list[list[Candidates]]:
    """The largest sets first, so that none is left to run alone at the end."""
    batches: list[list[Candidates]] = []
    room = 0
    for candidates in sorted(sets, key=lambda each: len(each.models), reverse=True):
        if room <= 0:
            batches.append([])
            room = size
        batches[-1].append(candidates)
        room -= len(candidates.models)
    return batches


def _confirm(kind: Kind, test: CopyTest[Any], batch: list[Candidates]) -> list[Findings]:
    allowance = Allowance(seconds=Allowance.seconds * max(len(each.models) for each in batch))
    outcomes = run_each(partial(sort_candidates, kind, test), batch, allowance)
    findings = []
    for candidates, outcome in zip(batch, outcomes, strict=True):
        if isinstance(outcome, BadFileError):
            findings.append(Findings(unchecked=[(model, str(outcome)) for model in candidates.models]))
        else:
            findings.append(outcome)
    return findings


def _result(urls: list[str], findings: list[Findings]) -> Duplicates:
    groups = []
    near = []
    unchecked = []
    for found in findings:
        for members in found.groups:
            if len({model.gallery for model, _ in members}) == len(urls):
                groups.append(_group(urls, members))
        near += [_near_copies(urls, *each) for each in found.near]
        unchecked += [Problem(id=model.entry.id, reason=reason) for model, reason in found.unchecked]
    groups.sort(key=lambda group: group["members"][0]["id"])
    return Duplicates(
        groups=[[member["id"] for member in group["members"]] for group in groups],
        details=groups,
        near=sorted(near, key=lambda pair: pair["ids"]),
        unchecked=sorted(unchecked, key=lambda problem: problem["id"]),
        note=NOTE,
    )


def _relation(match: Match) -> str:
    if match.mirrored:
        return "mirrored" if match.scale == 1 else "mirrored and rescaled"
    return "same geometry" if match.scale == 1 else "rescaled"


def _group(urls: list[str], matched: list[tuple[Model, Match | None]]) -> Group:
    members = []
    for model, match in matched:
        member = Member(
            id=model.entry.id,
            index=urls[model.gallery],
            sha256=model.entry.sha256,
            relation="identical",
            scale=1.0,
            mirrored=False,
            deviation=0.0,
        )
        if match:
            member |= {
                "relation": _relation(match),
                "scale": match.scale,
                "mirrored": match.mirrored,
                "deviation": match.deviation,
            }
        members.append(member)
    members[0]["relation"] = "first"
    all_identical = all(match is None for _, match in matched)
    return Group(kind="identical" if all_identical else "geometry", members=members)


def _near_copies(urls: list[str], first: Model, second: Model, match: Match) -> NearCopies:
    return NearCopies(
        ids=[first.entry.id, second.entry.id],
        indexes=[urls[first.gallery], urls[second.gallery]],
        deviation=match.distance,
        unit=match.unit,
        relative_deviation=match.deviation,
        at=match.place,
        scale=match.scale,
        mirrored=match.mirrored,
        transform=match.transform,
    )


def duplicates_csv(found: Duplicates) -> str:
    """Near copies and contained files have columns of their own, out of reach of a program that deletes by `id`."""
    member_columns = ["id", "relation", "scale", "mirrored", "deviation", "sha256", "index"]
    near_columns = ["near_first", "near_second", "near_deviation", "near_unit"]
    rows: list[dict[str, object]] = []
    for number, group in enumerate(found["details"], 1):
        rows += [{"group": number, **member} for member in group["members"]]
    for pair in found["near"]:
        cells = dict(zip(near_columns, [*pair["ids"], pair["deviation"], pair["unit"]], strict=True))
        rows.append({"relation": "near copies", "scale": pair["scale"], "mirrored": pair["mirrored"], **cells})
    header = ["group", *member_columns, *near_columns]
    if "contained" in found:
        header += ["contained", "container", "copies"]
    for each in found.get("contained", ()):
        cells = {"contained": each["id"], "container": each["container"], "copies": each["copies"]}
        rows.append({"relation": "contained", **cells})
    return as_csv(header, ([row.get(column) for column in header] for row in rows))
