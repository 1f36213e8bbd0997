"""`evaluate`: the protocol that the options ask for, and its report."""

from distsub.pipeline.cluster import Cluster
from distsub.pipeline.evaluating import EvaluateOptions, evaluate_retrieval
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.outputs import local_path
from distsub.settings import Json


def score(gallery: Gallery, options: EvaluateOptions, cluster: Cluster) -> Json:
    report = local_path(options.report) if options.report else None
    evaluation = evaluate_retrieval(gallery, options, cluster)
    if report:
        from distsub.pipeline.pages import evaluation_page, write_page

        write_page(report, evaluation_page(gallery, evaluation, cluster), gallery.kind.biometric)
    return evaluation.to_json() | ({"report": str(report)} if report else {})
