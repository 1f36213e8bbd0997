"""From distances to decisions: classes, families and splits."""

from typing import Annotated

from distsub.api.search import Index, gallery_of
from distsub.api.verb import Csv, LabelSource, MethodName, Report, Version, verb
from distsub.errors import DistsubError
from distsub.locations import Location
from distsub.options import Flag
from distsub.results.classes import Classification, present_classification
from distsub.results.families import Families, present_families
from distsub.results.splits import Split, present_split
from distsub.runtime.cluster import AnyCluster, running_on

__all__ = ["classify", "clusters", "split"]


@verb(present_classification, flow=True)
def classify(
    index: Location | Index,
    *,
    labels: LabelSource = None,
    queries: LabelSource = None,
    class_level: int | None = None,
    method: MethodName = None,
    rule: str | None = None,
    report: Report = None,
    csv: Csv = None,
    at: Version = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> Classification:
    """Learn from the labelled models, suggest a class for every other, and list the labels that are doubtful.

    Args:
        index: A folder, an s3:// URL or an open `Index`.
        labels: As for `evaluate`.
        queries: The true classes of some of the other models, on which the suggestions are scored.
        class_level: As for `index`.
        method: As for `distances`.
        rule, report, csv, at: As for `query`.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        The suggestions with their confidence, and the doubtful labels; with `queries`, the accuracy and the confusions.

    Example:
        >>> found = distsub.classify("index", labels="*[0-7].ply")
        >>> found["suggestions"][0]["id"], found["suggestions"][0]["suggested"]
        ('aeroplane-000/aeroplane-000-000008.ply', 'aeroplane-000')
    """
    from distsub.pipeline.files.outputs import write_text
    from distsub.pipeline.organising import output_path
    from distsub.pipeline.organising.classify import classification_csv, classify_gallery

    gallery = gallery_of(index, at)
    indexed = gallery.search_method(method, rule)
    report = output_path(report, labels, queries) if report else None
    csv = output_path(csv, labels, queries) if csv else None
    with running_on(cluster, workers, scheduler, progress) as running:
        result = classify_gallery(gallery, indexed, labels, queries, class_level, running)
        if csv:
            write_text(csv, classification_csv(result), gallery.kind.private)
        if report:
            from distsub.pipeline.pages.organising import write_classes_report

            write_classes_report(report, gallery, result, running)
            result["report"] = str(report)
    return result


@verb(present_families, flow=True)
def clusters(
    index: Location | Index,
    *,
    resolution: Annotated[float, Flag("R")] = 1.0,
    method: MethodName = None,
    rule: str | None = None,
    report: Report = None,
    csv: Csv = None,
    at: Version = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> Families:
    """Sort a gallery into families, with a typical member for each, and find the odd ones out.

    Lists that the index keeps with a `top_k` of 10 or more spare it matching all pairs. Its CSV is valid as labels.

    Args:
        index: A folder, an s3:// URL or an open `Index`.
        resolution: A higher one gives more and smaller families.
        method: As for `distances`.
        rule, report, csv, at: As for `query`.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        The families by size, and the models that belong to none.

    Example:
        >>> [len(family["members"]) for family in distsub.clusters("index")["families"]]
        [12, 12, 12, 12]
    """
    from distsub.pipeline.files.outputs import local_path, write_text
    from distsub.pipeline.organising.clusters import families_csv, find_families

    gallery = gallery_of(index, at)
    indexed = gallery.search_method(method, rule)
    report = local_path(report) if report else None
    csv = local_path(csv) if csv else None
    with running_on(cluster, workers, scheduler, progress) as running:
        result = find_families(gallery, indexed, resolution, running)
        if csv:
            write_text(csv, families_csv(result), gallery.kind.private)
        if report:
            from distsub.pipeline.pages.organising import write_families_report

            write_families_report(report, gallery, result, running)
            result["report"] = str(report)
    return result


@verb(present_split, flow=True)
def split(
    index: Location | Index,
    out: Location,
    *,
    shares: Annotated[str | list[float] | tuple[float, ...] | dict[str, float], Flag("A,B,...")] = "80,10,10",
    seed: int = 0,
    labels: LabelSource = None,
    class_level: int | None = None,
    extend: Annotated[Location | None, Flag("EARLIER.csv")] = None,
    keep_one: bool = False,
    mirrored: bool = False,
    rescaled: bool = False,
    report: Report = None,
    at: Version = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> Split:
    """Write a stratified split to `out`, with no copy, near copy or variant on two sides.

    No model's file is deleted or moved. One side can be given wherever labels are, as in "split.csv:train".

    Args:
        index: A folder, an s3:// URL or an open `Index`.
        out: A CSV file, which gets the columns id, split and, if any is known, class.
        shares: The sides' sizes. Two are called train and test, three train, validation and test, and more fold-1 and
            so on. Or name them, as in train=80,val=20.
        seed: The same seed gives the same split of the same gallery.
        labels: Split only the models of this .cla or CSV file, folder of the source or glob, by its classes.
            By default all are split, and a model's folder is its class.
        class_level: As for `index`.
        extend: Keep the sides that this earlier split gave, and deal only the other models. It may be `out` itself.
        keep_one: List only one model of each group of copies, as `duplicates` finds them.
        mirrored: With `keep_one`, mirror images are copies too.
        rescaled: With `keep_one`, other sizes are copies too.
        report, at: As for `query`.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        The size of each side, in all and by class, and the groups that were kept together.

    Example:
        >>> [side["models"] for side in distsub.split("index", "split.csv", shares="75,25")["sides"]]
        [36, 12]
        >>> distsub.evaluate("index", labels="split.csv:train", queries="split.csv:test")["results"][0]["queries"]
        12
    """
    from distsub.evaluation.splits import named_shares
    from distsub.kinds.copies import CopyOptions
    from distsub.pipeline.files.outputs import write_text
    from distsub.pipeline.organising import output_path
    from distsub.pipeline.organising.split import Order, split_gallery

    if (mirrored or rescaled) and not keep_one:
        raise DistsubError("--mirrored and --rescaled need --keep-one; a split never parts such copies")
    copies = CopyOptions(mirrored, rescaled) if keep_one else None
    order = Order(named_shares(shares), int(seed), labels, class_level, extend, copies)
    gallery = gallery_of(index, at)
    out = output_path(out, labels)
    report = output_path(report, labels, extend, out) if report else None
    with running_on(cluster, workers, scheduler, progress) as running:
        assignment, result = split_gallery(gallery, order, out, running)
        write_text(out, assignment.csv(), gallery.kind.private)
        if report:
            from distsub.pipeline.pages.organising import write_split_report

            side_of = dict(zip(assignment.ids, assignment.sides, strict=True))
            write_split_report(report, gallery, result, side_of, running)
            result["report"] = str(report)
    return result
