"""`tables`: the thesis's tables and figures, rebuilt on a user's data with the published values beside ours."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, cast

from distsub.api.verb import LabelSource, verb
from distsub.locations import Location
from distsub.options import Flag
from distsub.report import Page, Table
from distsub.results.experiments import ThesisTable, ThesisTables, present_tables
from distsub.runtime.cluster import AnyCluster, running_on


@verb(present_tables, flow=True)
def tables(
    source: Location,
    work: Location,
    *,
    kind: Annotated[str, Flag("shape|face|hand")] = "shape",
    labels: LabelSource = None,
    queries: LabelSource = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> ThesisTables:
    """Rebuild the thesis's tables from `source`, under `work`.

    Args:
        source: A labelled gallery of faces or hands. For shapes, the folder of the Princeton Shape Benchmark.
        work: A folder for the indexes and tables.html, which has the figures too.
        kind: What the files are.
        labels: For faces and hands, a label file or a folder of the source. By default a person has a folder.
        queries: For hands, the labels of photographs that were taken later.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        The tables, with the published figures beside ours.

    Example:
        >>> distsub.tables("psb", "work")["tables"][0]["title"]  # doctest: +SKIP
        'Table 6.2: cropping by box size (training set)'
    """
    from distsub.experiments.thesis.study import PipelineStudy
    from distsub.kinds.registry import kind_named
    from distsub.pipeline.files.outputs import local_path
    from distsub.pipeline.pages import write_page

    chosen = kind_named(kind)
    report = local_path(Path(work, "tables.html"))
    with running_on(cluster, workers, scheduler, progress) as running:
        sections = list(chosen.tables(PipelineStudy(source, report.parent, labels, queries, chosen, running)))
    page = Page(f"The thesis's tables for {kind}s", f"Measured on {Path(source).name}.", sections)
    write_page(report, page, chosen.private)
    found = [cast(ThesisTable, asdict(section)) for section in sections if isinstance(section, Table)]
    return {"tables": found, "report": str(report)}
