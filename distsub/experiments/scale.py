"""`scale`: scores, time and memory on synthetic galleries of growing size."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from distsub.errors import DistsubError
from distsub.evaluation.retrieval import SCORES
from distsub.experiments.synth import SynthOptions, synthesise
from distsub.locations import Location
from distsub.pipeline.evaluate import score
from distsub.pipeline.files.outputs import local_path
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.indexing.recipe import IndexOptions
from distsub.pipeline.indexing.run import update_index
from distsub.pipeline.pages.retrieval import write_page
from distsub.pipeline.scores.retrieval import EvaluateOptions
from distsub.pipeline.search.distances import DistanceOptions, write_distances
from distsub.report import Chart, Page, Table
from distsub.runtime.cluster import Cluster
from distsub.settings import Json
from distsub.store.storage import Storage


def _megabytes(process: psutil.Process, with_readers: bool) -> float:
    with suppress(psutil.Error):
        family = [process, *(process.children() if with_readers else [])]
        return float(sum(each.memory_info().rss for each in family)) / 1e6
    return 0.0


@contextmanager
def measured(figures: Json) -> Iterator[None]:
    """Record seconds, and the peak memory of this process and of its largest worker with that worker's reader."""
    me, done, start = psutil.Process(os.getpid()), threading.Event(), time.perf_counter()
    figures |= {"client_mb": 0.0, "worker_mb": 0.0}

    def watch() -> None:
        while True:
            figures["client_mb"] = max(figures["client_mb"], _megabytes(me, False))
            figures["worker_mb"] = max([figures["worker_mb"], *(_megabytes(each, True) for each in me.children())])
            if done.wait(0.2):
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        figures["seconds"] = time.perf_counter() - start


def _run(work: Path, synth: SynthOptions, methods: Sequence[str], cluster: Cluster) -> Json:
    source, index = work / f"gallery-{synth.count}", work / f"index-{synth.count}"
    if index.exists():
        raise DistsubError(f"{index} exists, so indexing would not be timed from the start; use a new folder")
    steps: dict[str, Callable[[Cluster], Json]] = {
        "synth": partial(synthesise, source, synth),
        "index": partial(update_index, source, index, IndexOptions(methods=methods)),
        "top 10": lambda on: write_distances(
            Gallery(index), work / f"top-{synth.count}.zarr", DistanceOptions(top_k=10), on
        ),
        "evaluate": lambda on: score(Gallery(index), EvaluateOptions(), on),
    }
    stages: dict[str, Json] = {name: {} for name in steps}
    for name, step in steps.items():
        with measured(stages[name]):
            outcome = step(cluster)
    size = sum(Storage.at(index).sizes().values()) / 1e6
    return {"models": synth.count, "index_mb": size, "stages": stages, "results": outcome["results"]}


def scale(work: Location, sizes: Sequence[int], synth: SynthOptions, methods: Sequence[str], cluster: Cluster) -> Json:
    report = local_path(Path(work, "scaling.html"))
    runs = [_run(report.parent, replace(synth, count=size), methods, cluster) for size in sorted(set(sizes))]
    counts = [run["models"] for run in runs]

    def by_stage(key: str) -> dict[str, tuple[Sequence[float], Sequence[float]]]:
        return {name: (counts, [run["stages"][name][key] for run in runs]) for name in runs[0]["stages"]}

    scores: dict[str, tuple[Sequence[float], Sequence[float]]] = {
        key.upper(): (counts, [run["results"][0][key] for run in runs]) for key in SCORES
    }
    rows = [
        (run["models"], name, *stage.values(), run["index_mb"]) for run in runs for name, stage in run["stages"].items()
    ]
    blocks: list[Chart | Table] = [
        Chart(f"Scores of {runs[0]['results'][0]['method']}", "models", "per cent", scores, log_x=True),
        Chart("Time", "models", "seconds", by_stage("seconds"), log_x=True),
        Chart(
            "Peak memory of a worker", "models", "MB", by_stage("worker_mb"), "Of workers on this machine only.", True
        ),
        Chart("Peak memory of the client", "models", "MB", by_stage("client_mb"), log_x=True),
        Table("All figures", ["models", "stage", "client MB", "worker MB", "seconds", "index MB"], rows),
    ]
    write_page(report, Page("Scaling", f"Synthetic galleries, seed {synth.seed}.", blocks))
    return {"runs": runs, "report": str(report)}
