"""What is to be scored: which models, by which methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from distsub.arrays import Array, listed
from distsub.errors import DistsubError
from distsub.evaluation.relevance import check_classes, has_two_classes
from distsub.labels.classes import Labels
from distsub.locations import Location, is_matrix
from distsub.matching import Matcher
from distsub.pipeline.gallery import Gallery, IndexedMethod, covered_by_all


@dataclass(frozen=True)
class Selection:
    """Which models and which methods. `distsub.evaluate` describes each field."""

    labels: Location | None
    methods: Sequence[str]
    queries: Location | None = None
    class_level: int | None = None
    rule: str | None = None
    fuse: str | None = None

    def method_names(self, gallery: Gallery, fusions: Sequence[str]) -> list[str]:
        """`fusions` are those that the protocol has."""
        if self.fuse not in (None, *fusions):
            raise DistsubError(f"unknown fusion rule {self.fuse!r}; choose from {', '.join(fusions)}")
        names = listed(self.methods) or list(gallery.manifest.methods)
        if self.fuse and len(names) < 2:
            raise DistsubError("--fuse needs at least two methods")
        return names

    def stored_methods(self, gallery: Gallery, names: Sequence[str]) -> dict[str, IndexedMethod]:
        """Those that are not another program's matrix."""
        return {name: gallery.method(name, self.rule) for name in names if not is_matrix(name)}


def comparable(labels: Labels, given: Location | None, stored: Mapping[str, IndexedMethod]) -> Labels:
    """Methods are compared on the same models: those that all have rows for."""
    check_classes(labels, given)
    covered = covered_by_all(labels, stored.values())
    if not has_two_classes(covered):
        lacking = ", ".join(name for name, indexed in stored.items() if not indexed.covers(labels.models).all())
        raise DistsubError(
            f"the models with rows in {lacking} are of fewer than two classes; choose other methods with --method"
        )
    return covered


def fair_matcher(gallery: Gallery, indexed: IndexedMethod, positions: Array) -> Matcher:
    """Without the method's supervised step, if that has seen these models' labels and would give the answers away."""
    if gallery.has_seen(indexed, positions):
        return indexed.method.unsupervised_matcher(indexed.projection.basis, indexed.rule)
    return indexed.matcher
