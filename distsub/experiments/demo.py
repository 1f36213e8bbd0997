"""`demo`: the whole path, with no data of the user's."""

from pathlib import Path

from distsub.api.indexing import index
from distsub.api.scores import evaluate
from distsub.api.verb import verb
from distsub.experiments.synth import synth
from distsub.locations import Location
from distsub.results.scores import Evaluation, present_evaluation
from distsub.runtime.cluster import AnyCluster, running_on


@verb(present_evaluation)
def demo(
    folder: Location = "distsub-demo",
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> Evaluation:
    """Synthesise a gallery, index it, evaluate it and write a report, all in one folder.

    Args:
        folder: Gets gallery/, index/ and report.html.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        The scores of three methods.

    Example:
        >>> distsub.demo()["classes"]
        24
    """
    gallery = Path(folder, "gallery")
    store = Path(folder, "index")
    with running_on(cluster, workers, scheduler, progress) as running:
        synth(gallery, count=480, classes=24, cluster=running)
        index(gallery, store, methods=["equivariant", "equivariant-idt", "ica"], cluster=running)
        return evaluate(store, report=Path(folder, "report.html"), cluster=running)
