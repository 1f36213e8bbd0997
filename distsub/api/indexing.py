"""Making an index, and looking after it."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from distsub.api.search import Index, location_of
from distsub.api.verb import MethodNames, Version, verb
from distsub.errors import DistsubError
from distsub.labels.globs import is_glob
from distsub.locations import Location
from distsub.options import Flag
from distsub.results.indexing import IndexInfo, IndexSummary, Pruned, present_info, present_pruned, present_summary
from distsub.runtime.cluster import AnyCluster, running_on
from distsub.runtime.sandbox import Allowance

__all__ = ["index", "info", "prune", "restore"]
MAX_LOSS = 0.1
GRACE_HOURS = 168


@verb(present_summary, flow=True)
def index(
    source: Location,
    index: Location,
    *,
    kind: Annotated[str | None, Flag("shape|face|hand")] = None,
    methods: MethodNames = (),
    drop_methods: Annotated[Sequence[str], Flag("M", "--drop-method")] = (),
    settings: Annotated[Mapping[str, object] | None, Flag(name="--set")] = None,
    vectors: Annotated[Mapping[str, Location] | None, Flag("NAME=FILE.npz")] = None,
    fit_on: Annotated[Location | None, Flag("LABELS", is_path=lambda given: not is_glob(given))] = None,
    basis: Annotated[Location | Index | None, Flag("OTHER_INDEX")] = None,
    landmarks: Annotated[Location | None, Flag("FILE")] = None,
    include: Annotated[Sequence[str], Flag("GLOB")] = (),
    exclude: Annotated[Sequence[str], Flag("GLOB")] = (),
    class_level: int | None = None,
    top_k: Annotated[int | None, Flag("K")] = None,
    recall: Annotated[float | None, Flag("R")] = None,
    parts: bool | None = None,
    refit: bool = False,
    retry_failed: bool = False,
    repair: bool = False,
    max_loss: Annotated[float, Flag("SHARE")] = MAX_LOSS,
    confirm_removals: bool = False,
    file_seconds: Annotated[float, Flag("S")] = Allowance.seconds,
    file_gigabytes: Annotated[float, Flag("GB")] = Allowance.gigabytes,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> IndexSummary:
    """Create an index of the files under `source`, or bring it up to date. Both are folders or s3:// URLs.

    The index remembers the options from `kind` to `parts`, so a later run needs none of them.

    Args:
        source: The repository of files.
        index: Where the index is kept.
        kind: What the files are. A new index is of shapes by default.
        methods: A method to add, perhaps with settings of its own, as in ica:dimension=40.
        drop_methods: A method to remove from the index.
        settings: A setting of the kind or of the methods.
        vectors: Store your own vectors, from the arrays ids and vectors of a NumPy file, as a method of this name.
        fit_on: Fit on the models that this label file lists, or that this glob matches.
        basis: Copy the bases of another index's latest version.
        landmarks: A CSV file of seven landmarks for each face scan.
        include: Index only the paths that match.
        exclude: Pass over the paths that match.
        class_level: Which folder of an id is its class: 1 is the top one, and -1 the last.
        top_k: Keep so many nearest neighbours of each model in the index; 0 drops the lists.
        recall: Keep cells of like models, through which those lists find at least this share of the true neighbours,
            such as 0.99, and through which `query` can search. 1 goes back to exact lists.
        parts: Also index the distinct parts of each file, so that a part finds the plates and assemblies that hold it.
        refit: Fit the bases again.
        retry_failed: Read the files that failed before, even if they are unchanged.
        repair: Check all of the index, and rebuild from the source whatever is damaged.
        max_loss: Stop if more than this share of the models is gone or newly stale.
        confirm_removals: Commit however many models are gone or stale.
        file_seconds: The time that reading one file may take.
        file_gigabytes: The memory that reading one file may take.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        The new version's counts, and the files that failed.

    Example:
        >>> distsub.index("models", "index", methods=["equivariant", "ica:dimension=12"])["models"]
        48
    """
    basis = None if basis is None else location_of(basis)
    arguments = dict(locals())
    from distsub.pipeline.indexing.recipe import IndexOptions
    from distsub.pipeline.indexing.run import update_index
    from distsub.pipeline.notes import stored_notes
    from distsub.store.inspection import summary

    options = IndexOptions.among(arguments)
    with running_on(cluster, workers, scheduler, progress) as running:
        snapshot = update_index(source, index, options, running)
    result = summary(snapshot)
    if notes := stored_notes(snapshot):
        result["notes"] = notes
    return result


@verb(present_info)
def info(
    index: Location | Index,
    *,
    verify: bool = False,
    at: Version = None,
    changes: bool = False,
    since: Version = None,
    max_age: Annotated[float | None, Flag("HOURS")] = None,
) -> IndexInfo:
    """Describe an index and list its versions.

    Args:
        index: A folder, an s3:// URL or an open `Index`.
        verify: Read all of the version, and fail if any of it is damaged.
        at: Read this version instead of the latest.
        changes: List the ids of the shapes that were added, changed, moved and removed.
        since: List the changes since this version, instead of since the one before. With 0, all models are added.
        max_age: Report the index as overdue, with exit status 3, if its last successful run is older than this.

    Returns:
        What `index` returned for the version, the options that it remembers, and the list of versions.

    Example:
        >>> distsub.info("index", verify=True)["kind"]
        'shape'
    """
    from distsub.store import checking, history, inspection
    from distsub.store.versions import Snapshot

    if max_age is not None and not max_age >= 0:
        raise DistsubError("--max-age is a number of hours, and cannot be negative")
    if at is None and isinstance(index, Index):
        at = index.version
    snapshot = Snapshot.open(location_of(index), at)
    if verify:
        checking.verify(snapshot)
    result = inspection.describe_index(snapshot, verified=verify)
    if changes or since is not None:
        result["changes"] = history.changes_since(snapshot, since)
    if max_age is not None:
        result["overdue"] = inspection.is_overdue(result["last_run"], max_age)
    return result


@verb(present_summary)
def restore(index: Location, version: int) -> IndexSummary:
    """Make an earlier version the latest again. It becomes a new version, so nothing is lost.

    Args:
        index: A folder or an s3:// URL.
        version: The number of the version, as `info` lists it.

    Returns:
        The new version's counts.

    Example:
        >>> distsub.restore("index", 1)["restored"]
        1
    """
    from distsub.store import history, inspection

    return inspection.summary(history.restore(index, version))


@verb(present_pruned)
def prune(index: Location, *, grace_hours: Annotated[float, Flag("H")] = GRACE_HOURS, keep: int = 1) -> Pruned:
    """Remove old versions, and data that no version needs.

    While a run is writing, nothing is removed. A version that cannot be read here is kept, with all that it may need.
    In both cases the command exits with status 75.

    Args:
        index: A folder or an s3:// URL.
        grace_hours: Spare whatever was in use this recently.
        keep: Always keep this many versions.

    Returns:
        What was removed.

    Example:
        >>> distsub.prune("index")["versions"]
        []
    """
    from distsub.store import pruning

    return pruning.prune(index, grace_hours, keep)
