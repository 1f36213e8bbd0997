"""`evaluate`: one of its two protocols, and the report on it."""

from distsub.errors import DistsubError
from distsub.locations import Location
from distsub.pipeline.files.outputs import local_path
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pages import write_page
from distsub.pipeline.pages.recognition import recognition_page
from distsub.pipeline.pages.retrieval import retrieval_page
from distsub.pipeline.scores.recognition import evaluate_recognition
from distsub.pipeline.scores.retrieval import evaluate_retrieval
from distsub.pipeline.scores.selection import Selection
from distsub.results.scores import Evaluation
from distsub.runtime.cluster import Cluster


def check_protocol(enrol: int | None, rerank: bool, views: str | None) -> None:
    if enrol is None and views:
        raise DistsubError("--hands needs --enrol")
    if enrol is not None and rerank:
        raise DistsubError("--rerank is for retrieval, and --enrol for recognition; give one of them")


def retrieval(
    gallery: Gallery, selection: Selection, rerank: bool, report: Location | None, cluster: Cluster
) -> Evaluation:
    path = local_path(report) if report else None
    scores = evaluate_retrieval(gallery, selection, rerank, cluster)
    result = scores.result()
    if path:
        write_page(path, retrieval_page(gallery, scores, result, cluster), gallery.kind.private)
        result["report"] = str(path)
    return result


def recognition(
    gallery: Gallery,
    selection: Selection,
    enrol: int,
    most_folds: int,
    views: str | None,
    report: Location | None,
    cluster: Cluster,
) -> Evaluation:
    path = local_path(report) if report else None
    scores = evaluate_recognition(gallery, selection, enrol, most_folds, views, cluster)
    result = scores.result()
    if path:
        write_page(path, recognition_page(gallery, scores, result), gallery.kind.private)
        result["report"] = str(path)
    return result
