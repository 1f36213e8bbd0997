"""`synth`: labelled galleries of any size."""

from typing import Annotated

from distsub.api.verb import verb
from distsub.locations import Location
from distsub.options import Flag
from distsub.results.experiments import Synthesised, present_synthesised
from distsub.runtime.cluster import AnyCluster, running_on


@verb(present_synthesised, flow=True)
def synth(
    out: Location,
    *,
    count: int,
    classes: int | None = None,
    seed: int = 0,
    kind: Annotated[str, Flag("shape|face|hand")] = "shape",
    difficulty: Annotated[float, Flag("D")] = 1.0,
    source: Annotated[Location | None, Flag("SOURCE", "--from")] = None,
    labels: Annotated[Location | None, Flag("LABELS")] = None,
    both_hands: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> Synthesised:
    """Write a labelled synthetic gallery, with a folder for each class.

    Args:
        out: A new folder or s3:// URL.
        count: How many samples.
        classes: How many classes. By default it is the square root of the count.
        seed: The same seed gives the same files.
        kind: What to make.
        difficulty: How much the members of a class differ, from 0 to 10.
        source: Write deformed variants of the meshes here, instead of procedural shapes.
        labels: With `source`, the meshes to vary and their classes. By default they keep their folders.
        both_hands: Give each person left hands as well as right ones.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        How many samples and classes were written.

    Example:
        >>> distsub.synth("more-models", count=20, classes=4)["models"]
        20
    """
    from distsub.experiments.synthesis import Order, synthesise

    order = Order(count, classes, seed, kind, difficulty, source, labels, both_hands)
    with running_on(cluster, workers, scheduler, progress) as running:
        return synthesise(out, order, running)
