"""Opening an index, and asking it about files."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import IO, TYPE_CHECKING, Annotated, Any, TypeAlias

from distsub.api.verb import Csv, MethodName, Report, Version, verb
from distsub.errors import BadFileError, DistsubError
from distsub.locations import Location
from distsub.options import PYTHON_ONLY, Flag
from distsub.results.search import Answer, Comparison, Verdict, present_answers, present_comparison, present_verdict
from distsub.runtime.cluster import AnyCluster, Cluster, running_on
from distsub.runtime.sandbox import Allowance

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from PIL.Image import Image
    from trimesh import PointCloud, Scene, Trimesh
    from xarray import Dataset

    from distsub.pipeline.gallery import Gallery
    from distsub.pipeline.search.searcher import Searcher

    Contents: TypeAlias = bytes | IO[bytes]
    Geometry: TypeAlias = Trimesh | Scene | PointCloud | NDArray[Any] | tuple[ArrayLike, ArrayLike]
    #: One file, or what stands for one.
    File: TypeAlias = Location | Geometry | Contents | tuple[Contents, str]
else:  # these libraries take longer to import than a query takes
    File = Dataset = Any

__all__ = ["Index", "compare", "open_index", "query", "verify"]
FileType: TypeAlias = Annotated[str | None, PYTHON_ONLY]
Length: TypeAlias = Annotated[float | str | None, Flag("LENGTH")]
LandmarkFile: TypeAlias = Annotated[Location | None, Flag("FILE")]


@verb(present_answers, flow=True)
def query(
    index: "Location | Index",
    files: Annotated[File | Iterable[File], Flag(repeats=True, is_path=bool)] = (),
    *,
    ids: Annotated[str | Iterable[str], Flag("ID", "--id", repeats=True)] = (),
    file_type: FileType = None,
    landmarks: LandmarkFile = None,
    k: Annotated[int, Flag(name="-k")] = 10,
    recall: Annotated[float | None, Flag("R")] = None,
    method: Annotated[str | Sequence[str] | None, Flag("M")] = None,
    fuse: Annotated[str | None, Flag("RULE")] = None,
    rule: str | None = None,
    rerank: bool = False,
    include: Annotated[Sequence[str], Flag("GLOB")] = (),
    exclude: Annotated[Sequence[str], Flag("GLOB")] = (),
    max_distance: Annotated[float | None, Flag("D")] = None,
    min_size: Length = None,
    max_size: Length = None,
    size_within: Annotated[float | None, Flag("SHARE")] = None,
    distinct: bool = False,
    report: Report = None,
    csv: Csv = None,
    file_seconds: float = Allowance.seconds,
    file_gigabytes: float = Allowance.gigabytes,
    at: Version = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: AnyCluster | None = None,
    progress: bool = True,
) -> list[Answer]:
    """Find the models nearest to files, or to models of the index.

    A file that cannot be read fails alone: its answer has an `error` and no matches. If all fail, the first error is
    raised.

    Filters apply before the ranking, so k matches come back if so many pass. In an index with parts, each file is
    listed once, by its nearest whole or part.

    Args:
        index: A folder, an s3:// URL or an open `Index`.
        files: A path, a `trimesh.Trimesh`, `Scene` or `PointCloud`, `(vertices, faces)`, an N x 3 array of points,
            bytes, a file object, or either of the last two in a pair with its type, as in `(data, "stl")`. Or any
            iterable of these.
        ids: Query with a model of the index, which is left out of its own matches.
        file_type: The format of bytes and file objects, such as "stl". By default a file object's name gives it.
        landmarks: A CSV file of seven landmarks for face scans. A row names its scan by the end of its path.
        k: How many matches.
        recall: Find at least this share of the k nearest, such as 0.99, on average, and read only the cells that this
            takes. The index must keep cells; where they cannot vouch for the figure, the search is exact.
        method: The method to match with, or several to `fuse`. By default it is the kind's own, or else the first.
        fuse: Rank by several methods together: sum, product, max, borda or vote. Distances are the first method's.
        rule: How poses are matched: assignment, min, optimal or cpca.
        rerank: Re-rank over the graph of nearest neighbours.
        include: Match only the models whose paths match.
        exclude: Pass over the models whose paths match.
        max_distance: Match only within this distance.
        min_size: Match only shapes whose longest extent is at least this: millimetres, or as in 4cm and 1.5in.
            A file that states no unit is taken to be in millimetres.
        max_size: Match only shapes whose longest extent is at most this.
        size_within: Match only shapes whose longest extent is within this share of the query's, such as 0.1.
        distinct: Fold copies, as `duplicates` groups them, into one match.
        report: Write a self-contained HTML page.
        csv: Also write the result as CSV.
        file_seconds, file_gigabytes: As for `index`.
        at: As for `info`.
        workers, scheduler, cluster, progress: Where a missing graph is computed for `rerank`; see `Cluster`.

    Returns:
        An answer for each file, and then for each id.

    Example:
        >>> mesh = trimesh.load("models/chair-000/chair-000-000000.ply")
        >>> [answer] = distsub.query("index", mesh, k=3)
        >>> answer["matches"][0]["id"]
        'chair-000/chair-000-000000.ply'
    """
    from distsub.arrays import listed
    from distsub.pipeline.files.given import GivenReader, given_files, with_landmarks
    from distsub.pipeline.files.outputs import local_path, write_text
    from distsub.pipeline.search.query import Search, matches_csv

    include = listed(include)
    exclude = listed(exclude)
    bounds = (max_distance, min_size, max_size, size_within)
    filters = None
    if include or exclude or any(bound is not None for bound in bounds):
        from distsub.pipeline.search.filters import Filters

        filters = Filters.checked(include, exclude, *bounds)
    searchers = searchers_of(index, at, listed(method), rule)
    gallery = searchers[0].gallery
    private = gallery.kind.private
    report = local_path(report) if report else None
    csv = local_path(csv) if csv else None
    reader = GivenReader(gallery.kind, Allowance(file_seconds, file_gigabytes), gallery.source.url)
    given = given_files(files, file_type)
    if landmarks:
        given = with_landmarks(given, landmarks, gallery.kind)
    shown = []
    if report:
        from distsub.pipeline.pages import MOST_ROWS, write_page
        from distsub.pipeline.pages.query import query_page

        shown = list(islice(given, MOST_ROWS))
    with running_on(cluster, workers, scheduler, progress) as running:
        search = Search(searchers, k, recall, fuse, rerank, filters, distinct, running)
        answers = search.answers(chain(shown, given), reader, listed(ids))
        if csv:
            write_text(csv, matches_csv(answers, detailed=bool(filters or distinct or gallery.manifest.parts)), private)
        if report:
            write_page(report, query_page(gallery, answers, shown, reader, running), private)
    return answers


class Index:
    """One version of an index, opened once. Every verb that reads an index takes one in place of its location.

    After its first query, a method's features stay in memory if they take under 2 GB.

    Args:
        location: A folder or an s3:// URL.
        at: Open this version instead of the latest.

    Example:
        >>> index = distsub.Index("index")
        >>> [answer] = index.query(ids=index.ids[0], k=1)
        >>> index.mesh(answer["matches"][0]["id"]).area > 0
        np.True_
    """

    def __init__(self, location: Location, at: int | None = None) -> None:
        from distsub.pipeline.gallery import Gallery

        self.gallery = Gallery(location, at)
        self._searchers: dict[tuple[str, str], Searcher] = {}

    def __len__(self) -> int:
        return len(self.gallery)

    def __repr__(self) -> str:
        return f"<distsub.Index {self.gallery.url}, version {self.version}: {len(self):,} models>"

    def __reduce__(self) -> tuple[type["Index"], tuple[str, int]]:
        """Another process opens the same version itself, rather than being sent the features in memory."""
        return Index, (self.gallery.url, self.version)

    @cached_property
    def ids(self) -> list[str]:
        """The ids of the models, sorted. Rows of the dataset and of the neighbour graph are in this order."""
        return list(self.gallery.ids)  # a copy, since callers may shuffle it

    @property
    def version(self) -> int:
        """The version that is open. It stays the same, whatever others commit, until `refresh`."""
        return self.gallery.manifest.version

    def refresh(self) -> bool:
        """Move to the latest version, and say whether that is another one."""
        latest = Index(self.gallery.url)
        if latest.gallery.manifest == self.gallery.manifest:
            return False
        self.__dict__ = latest.__dict__  # nothing that was kept of the old version stays
        return True

    query = query

    def mesh(self, id: str, normalised: bool = False, part: int | None = None) -> "Trimesh | PointCloud":
        """A model's `trimesh.Trimesh` or `PointCloud`, from its file, which must be as it was when it was indexed.

        It is in the file's coordinates or, if `normalised`, as plug-ins see it. With the `part` of a match, it is
        the first copy of that part.
        """
        from distsub.pipeline.files.read import original
        from distsub.pipeline.parts import check_part

        kind = self.gallery.mesh_kind("Index.mesh")
        [position] = self.gallery.positions([id]).tolist()
        [entry] = self.gallery.entries([position])
        if part is not None:
            check_part(self.gallery, position, part)
        try:
            file = original(self.gallery.source, kind, entry)
            return kind.mesh(file, normalised) if part is None else kind.splitter().mesh(file, part, normalised)
        except BadFileError as error:
            raise type(error)(f"{self.gallery.source.url}/{entry.id}: {error}") from None

    def thumbnail(self, id: str) -> "Image":
        """A model's picture as reports show it, as a PIL image. It is drawn from the index if the file is gone."""
        from PIL.Image import fromarray

        from distsub.pipeline.pages.thumbnails import thumbnails

        [pixels] = thumbnails(self.gallery, self.gallery.positions([id]), Cluster(workers=0, progress=False)).values()
        return fromarray(pixels)


def opened_at(index: Location | Index, at: int | None) -> Index:
    """An open index serves as it is, unless `at` asks for another of its versions."""
    if not isinstance(index, Index):
        return Index(index, at)
    if at in (None, index.version):
        return index
    return Index(index.gallery.url, at)


def location_of(index: Location | Index) -> Location:
    return index.gallery.url if isinstance(index, Index) else index


def gallery_of(index: Location | Index, at: int | None = None) -> "Gallery":
    return opened_at(index, at).gallery


def searchers_of(index: Location | Index, at: int | None, methods: Sequence[str], rule: str | None) -> list["Searcher"]:
    """One for each method, or for the default. An open index keeps its searchers, and so their features."""
    from distsub.pipeline.search.searcher import Searcher

    opened = opened_at(index, at)
    searchers = []
    for name in dict.fromkeys(methods or [""]):
        indexed = opened.gallery.search_method(name, rule)
        searcher = Searcher(opened.gallery, indexed, keep=opened is index)
        searchers.append(opened._searchers.setdefault((indexed.name, indexed.rule), searcher))
    return searchers


def open_index(index: Location | Index, at: int | None = None) -> Dataset:
    """Open an index as a lazy `xarray.Dataset` of fields and features by model.

    The features of most methods must be matched over poses, so plain cosine between their rows is wrong. Use
    `feature_distances` or `neighbour_graph`.

    Args:
        index: A folder, an s3:// URL or an open `Index`.
        at: Read this version instead of the latest.

    Returns:
        A dataset whose dimension `model` has the ids. Each variable's attribute `meaning` describes it.

    Example:
        >>> distsub.open_index("index")["equivariant_features"].dims
        ('model', 'equivariant_frame', 'equivariant_feature')
    """
    from distsub.pipeline.dataset import as_dataset

    return as_dataset(gallery_of(index, at))


@verb(present_comparison)
def compare(
    first: File,
    second: File,
    *,
    index: Annotated[Location | Index | None, Flag("INDEX")] = None,
    file_type: FileType = None,
    file_seconds: float = Allowance.seconds,
    file_gigabytes: float = Allowance.gigabytes,
) -> Comparison:
    """Give two meshes' distance, and the transform that lays `second` on `first`.

    Either may be a point cloud. The deviation is then that of the scan from the model.

    Args:
        first, second: One mesh each, in any of the forms that `query` takes.
        index: Measure the distance with the basis of this index, instead of one fitted on procedural shapes.
        file_type: As for `query`.
        file_seconds, file_gigabytes: As for `index`.

    Returns:
        The distance, and the best overlay with its scale, mirroring and deviation.

    Example:
        >>> box = trimesh.creation.box([1, 2, 3])
        >>> round(distsub.compare(box, (2 * box.vertices, box.faces))["scale"], 6)
        2.0
    """
    from distsub.pipeline.files.given import given_file
    from distsub.pipeline.search.compare import compare_files

    gallery = None if index is None else gallery_of(index)
    files = given_file(first, file_type, "<first>"), given_file(second, file_type, "<second>")
    return compare_files(*files, gallery, Allowance(file_seconds, file_gigabytes))


@verb(present_verdict)
def verify(
    index: Location | Index,
    person: str,
    file: File,
    *,
    file_type: FileType = None,
    landmarks: LandmarkFile = None,
    method: MethodName = None,
    file_seconds: float = Allowance.seconds,
    file_gigabytes: float = Allowance.gigabytes,
    at: Version = None,
) -> Verdict:
    """Accept or reject the claim that `file` is a face or a hand of `person`. A rejection exits with status 3.

    Args:
        index: A folder, an s3:// URL or an open `Index`.
        person: The name of the person's folder in the source.
        file: One sample, in any of the forms that `query` takes.
        file_type, landmarks, at: As for `query`.
        method: The method to match with. By default it is the kind's own, or else the first of the index.
        file_seconds, file_gigabytes: As for `index`.

    Returns:
        The verdict, with the distance and the threshold.

    Example:
        >>> distsub.verify("face-index", "s0p0003", "faces/s0p0003/1.xyz")["accepted"]
        True
    """
    from distsub.pipeline.files.given import GivenReader, given_file, with_landmarks

    [searcher] = searchers_of(index, at, [method] if method else [], None)
    if not searcher.gallery.kind.identifies_people:
        raise DistsubError("verify is for faces and hands; for shapes, use compare")
    reader = GivenReader(searcher.gallery.kind, Allowance(file_seconds, file_gigabytes))
    given = given_file(file, file_type, "<file>")
    if landmarks:
        [given] = with_landmarks([given], landmarks, searcher.gallery.kind)
    fields = searcher.fields(given, reader)
    verdict = searcher.identifier.verify(person, searcher.features(fields))
    if note := searcher.gallery.kind.note(fields):
        verdict["note"] = note
    return verdict
