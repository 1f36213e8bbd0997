"""Distances between many models: written out, or as arrays for scikit-learn and UMAP."""

from typing import TYPE_CHECKING, Annotated, Any

from distsub.api.search import Index, gallery_of
from distsub.api.verb import LabelSource, MethodName, Version, verb
from distsub.locations import Location
from distsub.options import Flag
from distsub.results.distances import Written, present_written
from distsub.runtime.cluster import AnyCluster, running_on

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from scipy.sparse import csr_matrix

    from distsub.arrays import Array
else:  # `--help` must not wait for NumPy
    Array = ArrayLike = csr_matrix = Any

__all__ = ["distances", "feature_distances", "neighbour_graph"]


@verb(present_written, flow=True)
def distances(
    index: Location | Index,
    out: Location,
    *,
    top_k: Annotated[int | None, Flag("K")] = None,
    recall: Annotated[float | None, Flag("R")] = None,
    rerank: bool = False,
    labels: LabelSource = None,
    queries: LabelSource = None,
    class_level: int | None = None,
    method: MethodName = None,
    rule: str | None = None,
    at: Version = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> Written:
    """Write all pairs to `out`, which is a .zarr or PSB's .matrix; or with `top_k` the nearest, to a .zarr or .csv.

    Args:
        index: A folder, an s3:// URL or an open `Index`.
        out: The result. A .zarr may be on S3.
        top_k: Keep only so many nearest neighbours of each query.
        recall: Find at least this share of each model's nearest, such as 0.99, on average. In a large gallery that is
            much quicker than finding all. It is measured on a sample, and every distance is still exact.
        rerank: With `top_k`, choose and order them by re-ranking over the graph of nearest neighbours.
        labels: Match only the models of this .cla or CSV file, folder of the source or glob.
        queries, class_level: As for `evaluate`.
        method: The method to match with. By default it is the kind's own, or else the first of the index.
        rule, at: As for `query`.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        What was written, and by which method; with `recall`, also what was measured.

    Example:
        >>> distsub.distances("index", "nearest.csv", top_k=5)["queries"]
        48
    """
    from distsub.pipeline.search.distances import Wanted, write_distances

    gallery = gallery_of(index, at)
    indexed = gallery.search_method(method, rule)
    with running_on(cluster, workers, scheduler, progress) as running:
        wanted = Wanted(top_k, recall, rerank)
        return write_distances(gallery, indexed, out, wanted, labels, queries, class_level, running)


def feature_distances(
    index: Location | Index,
    first: ArrayLike,
    second: ArrayLike | None = None,
    *,
    method: str | None = None,
    rule: str | None = None,
    at: int | None = None,
) -> Array:
    """The distances between rows of a method's features, matched over poses as `query` matches them.

    Args:
        index: The index that the features are from: a folder, an s3:// URL or an open `Index`.
        first: Rows of the dataset's `<method>_features`, as they are or flattened.
        second: More such rows. By default the first are matched with each other.
        method, rule, at: As for `distances`.

    Returns:
        A float32 array with a row for each of `first` and a column for each of `second`.

    Example:
        >>> features = distsub.open_index("index")["equivariant_features"]
        >>> distsub.feature_distances("index", features[:3], features).shape
        (3, 48)
    """
    from distsub.pipeline.search import features

    return features.feature_distances(gallery_of(index, at).search_method(method, rule), first, second)


def neighbour_graph(
    index: Location | Index,
    k: int = 15,
    *,
    skip_missing: bool = False,
    method: str | None = None,
    rule: str | None = None,
    at: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> csr_matrix:
    """Each model's nearest neighbours, as the sparse matrix that scikit-learn and UMAP take as `precomputed`.

    Lists that the index keeps with `top_k` are used if they are long enough.

    Args:
        index: A folder, an s3:// URL or an open `Index`.
        k: How many neighbours each model has at least, besides itself.
        skip_missing: Leave out the models that the method has no row for, instead of raising an error. They are those
            that `info` lists as `missing`.
        method, rule, at: As for `distances`.
        workers, scheduler, cluster, progress: Where the work runs; see `Cluster`.

    Returns:
        A symmetric `scipy.sparse.csr_matrix` of distances, in the order of `Index.ids`. A row holds the model itself
        as an explicit zero, its k nearest, and those that have it among theirs, nearest first.

    Example:
        >>> from sklearn.cluster import DBSCAN
        >>> graph = distsub.neighbour_graph("index", k=10)
        >>> DBSCAN(eps=0.3, metric="precomputed").fit_predict(graph).shape
        (48,)
    """
    from distsub.pipeline.search import features

    gallery = gallery_of(index, at)
    with running_on(cluster, workers, scheduler, progress) as running:
        return features.neighbour_graph(gallery, gallery.search_method(method, rule), k, skip_missing, running)
