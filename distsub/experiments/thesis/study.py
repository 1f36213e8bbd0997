"""The pipeline, in the terms in which a kind's tables ask for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from distsub.api.indexing import index
from distsub.arrays import Array, split_evenly
from distsub.evaluation.recognition import RecognitionScores
from distsub.evaluation.retrieval import QueryScores
from distsub.kinds.base import InputFile, Kind
from distsub.kinds.study import Result, Study, StudyIndex
from distsub.labels.classes import Labels
from distsub.locations import Location
from distsub.pipeline.files.outputs import write_text
from distsub.pipeline.files.read import load
from distsub.pipeline.files.source import Source
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pages.retrieval import basis_pictures
from distsub.pipeline.scores.recognition import evaluate_recognition
from distsub.pipeline.scores.retrieval import evaluate_retrieval
from distsub.pipeline.scores.selection import Selection
from distsub.report import Strips
from distsub.runtime.cluster import Cluster


def _apply(function: Callable[[InputFile], Result], source: Source, kind: Kind, ids: Sequence[str]) -> list[Result]:
    return [function(load(source, kind, name).file) for name in ids]


@dataclass(frozen=True)
class _Index(StudyIndex):
    gallery: Gallery
    cluster: Cluster

    @property
    def ids(self) -> list[str]:
        return self.gallery.ids_with_failures

    def views(self) -> Array:
        return self.gallery.views

    def labels(self, given: Location | None) -> Labels:
        return self.gallery.labels(given, ids=self.ids)

    def map_files(self, function: Callable[[InputFile], Result], labels: Location) -> list[Result]:
        gallery, kind = self.gallery, self.gallery.kind
        ids = [gallery.ids[at] for at in gallery.labels(labels).models]
        work = partial(_apply, function, gallery.source, kind)
        batches = self.cluster.gather(work, split_evenly(ids, kind.batch_size), kind.file_seconds * len(ids))
        return [result for batch in batches for result in batch]

    def basis_pictures(self, method: str) -> list[Strips]:
        return basis_pictures(self.gallery, method)

    def retrieval(
        self, labels: Location, methods: Sequence[str], rule: str, fuse: str | None = None
    ) -> list[QueryScores]:
        selection = Selection(labels, methods, rule=rule, fuse=fuse)
        rankings = evaluate_retrieval(self.gallery, selection, self.cluster).rankings
        return [ranking.by_query for ranking in rankings]

    def recognition(
        self,
        labels: Location | None,
        methods: Sequence[str],
        enrol: int,
        folds: int,
        queries: Location | None = None,
        fuse: str | None = None,
        hands: str | None = None,
    ) -> RecognitionScores:
        selection = Selection(labels, methods, queries, fuse=fuse)
        return evaluate_recognition(self.gallery, selection, enrol, folds, hands, self.cluster)


@dataclass(frozen=True)
class PipelineStudy(Study):
    kind: Kind
    cluster: Cluster

    def index(
        self,
        name: str,
        methods: Sequence[str],
        *,
        source: Location | None = None,
        settings: Mapping[str, float] | None = None,
        fit_on: Location | None = None,
    ) -> StudyIndex:
        location = self.work / name
        build = partial(index, source or self.source, location, kind=self.kind.name, cluster=self.cluster)
        build(methods=methods, settings=settings, fit_on=fit_on)
        return _Index(Gallery(location), self.cluster)

    def write(self, name: str, text: str) -> Path:
        write_text(self.work / name, text, self.kind.private)
        return self.work / name
