"""What both protocols of `evaluate` are asked to score."""

from collections.abc import Sequence
from dataclasses import dataclass

from distsub.arrays import listed
from distsub.errors import DistsubError
from distsub.locations import Location, is_matrix
from distsub.pipeline.gallery import Gallery, IndexedMethod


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
