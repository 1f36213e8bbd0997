"""Handing verbs to Prefect, once or on a schedule."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Annotated, Any

from distsub.api.indexing import MAX_LOSS
from distsub.api.verb import VERBS, verb
from distsub.errors import DistsubError
from distsub.locations import Location
from distsub.options import PYTHON_ONLY, Flag
from distsub.results.runs import FlowRun, Schedule, present_schedule
from distsub.runtime.sandbox import Allowance

__all__ = ["schedule", "submit"]
#: By name, since the flows lie above this package, and only they may import Prefect.
_DEPLOYMENTS = "distsub.flows.deployments"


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
        The run's id and state and, once it has one, the verb's result.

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
    run: FlowRun = import_module(_DEPLOYMENTS).submit(VERBS[verb], arguments, compute, deployment, follow, log)
    return run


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
    basis: Location | None = None,
    landmarks: Location | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    class_level: int | None = None,
    top_k: int | None = None,
    refit: bool = False,
    retry_failed: bool = False,
    max_loss: float = MAX_LOSS,
    file_seconds: float = Allowance.seconds,
    file_gigabytes: float = Allowance.gigabytes,
    compute: Mapping[str, Any] | None = None,
) -> Schedule:
    """Re-index `source` into `index` on a schedule, on the Prefect server at PREFECT_API_URL.

    There is one deployment for each index, so scheduling an index again replaces its schedule.

    Args:
        source, index: As for `index`.
        cron: When to run, such as '0 2 * * *'.
        timezone: An IANA name, such as Europe/Istanbul.
        work_pool: The Prefect work pool, which is made if it is missing.
        kind, methods, settings, vectors, fit_on, basis, landmarks, include, exclude, class_level, top_k, refit,
            retry_failed, max_loss, file_seconds, file_gigabytes: As for `index`.
        compute: The arguments of `Cluster`.

    Returns:
        The deployment, and how many workers serve its pool.

    Example:
        >>> distsub.schedule("models", "index", cron="0 2 * * *", top_k=10)["work_pool"]  # doctest: +SKIP
        'distsub'
    """
    given = dict(locals())
    from distsub.pipeline.indexing.recipe import IndexOptions
    from distsub.pipeline.indexing.run import plan_run

    defaults = {name: option.default for name, option in VERBS["index"].options.items()}
    plan_run(source, index, IndexOptions.among(defaults | given))  # fail now, not at night
    arguments = {name: given[name] for name, default in defaults.items() if given.get(name, default) != default}
    made: Schedule = import_module(_DEPLOYMENTS).schedule(arguments, compute, cron, timezone, work_pool)
    return made
