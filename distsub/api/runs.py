"""Handing verbs to Prefect, once or on a schedule."""

import os
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from distsub.api.indexing import GRACE_HOURS, MAX_LOSS
from distsub.api.search import Index, gallery_of, location_of
from distsub.api.verb import VERBS, Csv, Report, verb
from distsub.errors import DistsubError
from distsub.locations import Location, absolute
from distsub.options import PYTHON_ONLY, Flag
from distsub.results.runs import FlowRun, Schedule, present_schedule
from distsub.runtime.cluster import Cluster
from distsub.runtime.sandbox import Allowance
from distsub.settings import Json

if TYPE_CHECKING:
    from distsub.kinds.base import Kind

__all__ = ["schedule", "submit"]
#: By name, since the flows lie above this package, and only they may import Prefect.
_DEPLOYMENTS = "distsub.flows.deployments"
_SCHEDULES = "distsub.flows.schedules"


def submit(
    verb: str,
    *,
    deployment: Annotated[str | None, Flag("NAME")] = None,
    follow: bool = False,
    compute: Annotated[Mapping[str, Any] | None, PYTHON_ONLY] = None,
    log: Annotated[Callable[[str], None] | None, PYTHON_ONLY] = None,
    **arguments: Any,
) -> FlowRun:
    """Run a verb as a Prefect flow: here, on a temporary server if none is set, or by a deployment.

    Args:
        verb: The name of a verb that has a flow, such as "index".
        deployment: Send the run to this deployment instead of running it here.
        follow: Wait for the deployment's run, and give its log and its result.
        compute: The arguments of `Cluster`.
        log: Is called with each line of a followed run's log.
        arguments: The arguments of that verb, all by name.

    Returns:
        The run's id and state and, once it has one, the verb's result. For faces and hands, the result of a
        deployment's run has "(withheld)" in place of any text that could name a person.

    Example:
        >>> distsub.submit("evaluate", index="index", rerank=True)["state"]  # doctest: +SKIP
        'Completed'
    """
    if verb not in VERBS or not VERBS[verb].has_flow:
        with_flows = ", ".join(name for name, each in VERBS.items() if each.has_flow)
        raise DistsubError(f"there is no flow for {verb!r}; there are flows for {with_flows}")
    for name in arguments:
        if name not in VERBS[verb].parameters:
            raise DistsubError(f"{verb} has no option {name!r}")
    if verb == "query":
        _check_query(arguments)
    run: FlowRun = import_module(_DEPLOYMENTS).submit(VERBS[verb], arguments, compute, deployment, follow, log)
    return run


def _check_query(arguments: Json) -> None:
    """Prefect keeps a run's parameters as JSON, and for good."""
    files = arguments.get("files", ())
    if not all(isinstance(file, str | os.PathLike) for file in (files if isinstance(files, list | tuple) else [files])):
        raise DistsubError("the flow of query takes the paths of files, and no meshes or bytes")
    if "index" in arguments and (kind := gallery_of(arguments["index"]).kind).private:
        raise DistsubError(f"a query of {kind.name}s has no flow, since its files and ids may name people")


def _chosen(verb: str, given: Json) -> Json:
    """Those that are options of the verb and differ from its defaults."""
    options = VERBS[verb].options
    return {name: value for name, value in given.items() if name in options and value != options[name].default}


def _check_duplicates(options: Json, kind: "Kind", index: Location) -> None:
    from distsub.kinds.base import MeshKind
    from distsub.pipeline.files.outputs import local_path

    outputs = [options[name] for name in ("report", "csv") if options.get(name)]
    if not outputs:
        raise DistsubError("--mirrored and --rescaled need --duplicates-report or --duplicates-csv")
    if not isinstance(kind, MeshKind):
        raise DistsubError(f"the index holds {kind.name}s; duplicates are found among shapes only")
    for output in outputs:
        if Path(absolute(output)).is_relative_to(absolute(index)):
            raise DistsubError(f"{output} lies within the index; give a file outside it")
        folder = local_path(output).parent
        if not os.access(folder, os.W_OK):
            raise DistsubError(f"cannot write {output}: {folder} is read-only")


def _check_pruning(options: Json, prune: bool) -> None:
    from distsub.store.pruning import check_retention

    if options and not prune:
        raise DistsubError("--grace-hours and --keep need --prune")
    check_retention(**options)


@verb(present_schedule)
def schedule(
    source: Location,
    index: Location,
    *,
    cron: str,
    timezone: Annotated[str, Flag("ZONE")] = "UTC",
    work_pool: Annotated[str, Flag("POOL")] = "distsub",
    kind: str | None = None,
    methods: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    vectors: Mapping[str, Location] | None = None,
    fit_on: Location | None = None,
    basis: Location | Index | None = None,
    landmarks: Location | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    class_level: int | None = None,
    top_k: int | None = None,
    recall: float | None = None,
    parts: bool | None = None,
    refit: bool = False,
    retry_failed: bool = False,
    max_loss: float = MAX_LOSS,
    file_seconds: float = Allowance.seconds,
    file_gigabytes: float = Allowance.gigabytes,
    duplicates_report: Report = None,
    duplicates_csv: Csv = None,
    mirrored: bool = False,
    rescaled: bool = False,
    prune: bool = False,
    grace_hours: float = GRACE_HOURS,
    keep: int = 1,
    compute: Mapping[str, Any] | None = None,
) -> Schedule:
    """Re-index `source` into `index` on a schedule, on the Prefect server at PREFECT_API_URL.

    There is one deployment for each index, so scheduling an index again replaces its schedule.

    After each update that succeeds, the duplicates are written and then the index is pruned, if these are asked for.
    If one of the two fails, the other still runs, the new version stays, and the run ends as failed.

    Args:
        source, index: As for `index`.
        cron: When to run, such as '0 2 * * *'.
        timezone: An IANA name, such as Europe/Istanbul.
        work_pool: The Prefect work pool, which is made if it is missing.
        kind, methods, settings, vectors, fit_on, basis, landmarks, include, exclude, class_level, top_k, recall, parts,
            refit, retry_failed, max_loss, file_seconds, file_gigabytes: As for `index`.
        duplicates_report: After each update, write the HTML report of `duplicates` to this file.
        duplicates_csv: After each update, write the groups of `duplicates` to this file.
        mirrored, rescaled: As for `duplicates`.
        prune: After each update, remove old versions as the command of that name does.
        grace_hours, keep: As for `prune`.
        compute: The arguments of `Cluster`.

    Returns:
        The deployment, and how many workers serve its pool.

    Example:
        >>> distsub.schedule("models", "index", cron="0 2 * * *", top_k=10)["work_pool"]  # doctest: +SKIP
        'distsub'
    """
    basis = None if basis is None else location_of(basis)
    given = dict(locals())
    from distsub.pipeline.indexing.recipe import IndexOptions
    from distsub.pipeline.indexing.run import plan_run

    # Whatever cannot work fails now, not at night.
    defaults = {name: option.default for name, option in VERBS["index"].options.items()}
    plan = plan_run(source, index, IndexOptions.among(defaults | given))
    Cluster(**(compute or {}))
    afterwards = {}
    outputs = {"report": duplicates_report, "csv": duplicates_csv}
    copies = _chosen("duplicates", {**outputs, "mirrored": mirrored, "rescaled": rescaled})
    if copies:
        _check_duplicates(copies, plan.kind, index)
        afterwards["duplicates"] = copies
    pruning = _chosen("prune", {"grace_hours": grace_hours, "keep": keep})
    _check_pruning(pruning, prune)
    if prune:
        afterwards["prune"] = pruning

    arguments = _chosen("index", given)
    made: Schedule = import_module(_SCHEDULES).schedule(arguments, afterwards, compute, cron, timezone, work_pool)
    return made
