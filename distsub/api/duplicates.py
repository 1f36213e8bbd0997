"""Finding copies."""

from typing import Annotated

from distsub.api.search import Index, gallery_of
from distsub.api.verb import Csv, Report, Version, verb
from distsub.locations import Location
from distsub.options import Flag
from distsub.results.duplicates import Duplicates, present_duplicates
from distsub.runtime.cluster import AnyCluster, running_on

__all__ = ["duplicates"]


@verb(present_duplicates, flow=True)
def duplicates(
    index: Location | Index,
    other: Location | Index | None = None,
    *,
    mirrored: bool = False,
    rescaled: bool = False,
    tolerance: Annotated[float | None, Flag("T")] = None,
    report: Report = None,
    csv: Csv = None,
    at: Version = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> Duplicates:
    """Group identical files and copies of one geometry, within `index` or between it and `other`.

    With an index that has parts, it also says which files are contained in which.

    Args:
        index: A folder, an s3:// URL or an open `Index`.
        other: A second index. Only groups with members in both are then given.
        mirrored: Group mirror images too.
        rescaled: Group other sizes too.
        tolerance: Group all surfaces that part by no more than this many mean radii. Without it, only rounding and
            tessellation may part them, and others within 0.01 are reported as near copies.
        report, csv, at: As for `query`.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        The groups, the near copies, the contained files, and the files that could not be checked.

    Example:
        >>> distsub.duplicates("index")["groups"]
        []
    """
    from distsub.kinds.copies import CopyOptions
    from distsub.pipeline.files.outputs import local_path, write_text
    from distsub.pipeline.pages.duplicates import write_duplicates_report
    from distsub.pipeline.search.duplicates.run import duplicates_csv, find_duplicates

    galleries = [gallery_of(index, at)]
    if other is not None:
        galleries.append(gallery_of(other))
    report_path = local_path(report) if report else None
    csv = local_path(csv) if csv else None
    with running_on(cluster, workers, scheduler, progress) as running:
        options = CopyOptions(mirrored, rescaled, tolerance)
        found = find_duplicates(galleries, options, running)
        if any(gallery.manifest.parts for gallery in galleries):
            from distsub.pipeline.search.duplicates.contained import with_contained

            found = with_contained(found, galleries, options, running)
        if csv:
            write_text(csv, duplicates_csv(found))
        if report_path:
            write_duplicates_report(report_path, galleries, found, running)
    return found
