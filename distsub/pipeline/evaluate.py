"""`evaluate`: the protocol that the options ask for, and its report."""

from distsub.pipeline.files.outputs import local_path
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pages.recognition import recognition_page
from distsub.pipeline.pages.retrieval import evaluation_page, write_page
from distsub.pipeline.scores.recognition import Recognised, evaluate_recognition
from distsub.pipeline.scores.retrieval import EvaluateOptions, evaluate_retrieval
from distsub.runtime.cluster import Cluster
from distsub.settings import Json


def score(gallery: Gallery, options: EvaluateOptions, cluster: Cluster) -> Json:
    report = local_path(options.report) if options.report else None
    outcome = (evaluate_retrieval if options.enrol is None else evaluate_recognition)(gallery, options, cluster)
    if report:
        page = (
            recognition_page(gallery, outcome)
            if isinstance(outcome, Recognised)
            else evaluation_page(gallery, outcome, cluster)
        )
        write_page(report, page, gallery.kind.biometric)
    return outcome.to_json() | ({"report": str(report)} if report else {})
