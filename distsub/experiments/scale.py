"""`scale`: scores, time and memory on synthetic galleries of growing size."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from distsub.api.distances import distances
from distsub.api.indexing import index
from distsub.api.scores import evaluate
from distsub.api.verb import MethodNames, verb
from distsub.errors import DistsubError
from distsub.experiments.synth import synth
from distsub.locations import Location
from distsub.options import Flag
from distsub.report import Chart, Page, Section
from distsub.results.experiments import ScaleRun, Scaling, present_scaling, usage_table
from distsub.results.scores import HEADINGS
from distsub.runtime.cluster import AnyCluster, Cluster, running_on

#: Above so many models, all pairs would take hours, so lists are found at a recall and a sample is scored.
_MOST_EXACT = 100_000
_RECALL = 0.99
_SAMPLE = 1000
Lines = dict[str, tuple[Sequence[float], Sequence[Any]]]


def _run(
    work: Path,
    count: int,
    synthesise: Callable[..., object],
    methods: Sequence[str],
    recall: float | None,
    sample: int | None,
    cluster: Cluster,
) -> ScaleRun:
    from distsub.experiments.usage import measured
    from distsub.store.storage import Storage

    source = work / f"gallery-{count}"
    store = work / f"index-{count}"
    if store.exists():
        raise DistsubError(f"{store} exists, so indexing would not be timed from the start; use a new folder")
    if count > _MOST_EXACT:
        recall = recall or _RECALL
        sample = sample or _SAMPLE
    stages = {}
    with measured() as stages["synth"]:
        synthesise(source, count=count, cluster=cluster)
    with measured() as stages["index"]:
        index(source, store, methods=methods, cluster=cluster)
    with measured() as stages["top 10"]:
        distances(store, work / f"top-{count}.zarr", top_k=10, recall=recall, cluster=cluster)
    with measured() as stages["evaluate"]:
        results = evaluate(store, sample=sample, cluster=cluster)["results"]
    megabytes = sum(Storage.at(store).sizes().values()) / 1e6
    return {"models": count, "index_mb": megabytes, "stages": stages, "results": results}


def _sections(runs: list[ScaleRun]) -> list[Section]:
    counts = [run["models"] for run in runs]
    first_method = [run["results"][0] for run in runs]
    scores: Lines = {
        heading: (counts, [each.get(key) for each in first_method]) for key, heading in HEADINGS["retrieval"].items()
    }

    def by_stage(key: Literal["seconds", "client_mb", "worker_mb"]) -> Lines:
        return {stage: (counts, [run["stages"][stage][key] for run in runs]) for stage in runs[0]["stages"]}

    chart = partial(Chart, log_x=True)
    return [
        chart(f"Scores of {first_method[0]['method']}", "models", "per cent", scores),
        chart("Time", "models", "seconds", by_stage("seconds")),
        chart("Peak memory of a worker", "models", "MB", by_stage("worker_mb"), "Of workers on this machine only."),
        chart("Peak memory of the client", "models", "MB", by_stage("client_mb")),
        usage_table(runs, "All figures"),
    ]


@verb(present_scaling, flow=True)
def scale(
    work: Location,
    *,
    sizes: Annotated[Sequence[int], Flag(name="--size")],
    methods: MethodNames = (),
    recall: float | None = None,
    sample: Annotated[int | None, Flag("N")] = None,
    classes: int | None = None,
    seed: int = 0,
    difficulty: float = 1.0,
    source: Location | None = None,
    labels: Location | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> Scaling:
    """Measure scores, time and memory on synthetic galleries of growing size.

    Args:
        work: A folder for the galleries, their indexes and scaling.html.
        sizes: A number of models.
        methods: A method to index with. By default it is equivariant.
        recall: Of the top 10. By default they are exact up to 100,000 models, and at 0.99 beyond.
        sample: How many queries to score. By default all are up to 100,000 models, and 1,000 beyond.
        classes, seed, difficulty, source, labels: As for `synth`.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        The figures of each size and stage.

    Example:
        >>> list(distsub.scale("scaling", sizes=[30])["runs"][0]["stages"])
        ['synth', 'index', 'top 10', 'evaluate']
    """
    from distsub.pipeline.files.outputs import local_path
    from distsub.pipeline.pages import write_page
    from distsub.pipeline.search.distances import Wanted

    if not len(sizes):
        raise DistsubError("give at least one --size")
    Wanted(top_k=10, recall=recall, rerank=False).check()
    report = local_path(Path(work, "scaling.html"))
    synthesise = partial(synth, classes=classes, seed=seed, difficulty=difficulty, source=source, labels=labels)
    with running_on(cluster, workers, scheduler, progress) as running:
        runs = [
            _run(report.parent, int(size), synthesise, methods, recall, sample, running) for size in sorted(set(sizes))
        ]
    write_page(report, Page("Scaling", f"Synthetic galleries, seed {seed}.", _sections(runs)))
    return {"runs": runs, "report": str(report)}
