"""A kind's template, such as the average face: kept, borrowed, or fitted on a sample of the training files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from distsub.arrays import Arrays
from distsub.labels.classes import read_labels
from distsub.pipeline.files.source import Listing
from distsub.pipeline.indexing.changes import compare
from distsub.pipeline.indexing.describe import Describer
from distsub.pipeline.indexing.fit import outgrown
from distsub.runtime.cluster import Cluster
from distsub.store.groups import Group
from distsub.store.manifest import Description, Recipe
from distsub.store.versions import Snapshot

SAMPLE = 64


@dataclass(frozen=True)
class Templates:
    describer: Describer
    recipe: Recipe
    listing: Listing
    landmarks: Mapping[str, tuple[float, ...]]
    cluster: Cluster

    def choose(
        self, previous: Snapshot | None, basis_index: Snapshot | None, refit: bool
    ) -> tuple[Description, Arrays]:
        kind, holder = self.describer.reader.kind, basis_index or previous
        if holder:
            kept, files = holder.manifest.description, len(self.listing.files)
            current = (kept.revision, kept.settings) == (kind.revision, kind.values)
            small = not self.recipe.fit_on and outgrown(kept.template_files, files, SAMPLE // 2)
            if self.recipe.basis or not files or (current and not small and not refit):
                name = self._write(holder.template) if basis_index else kept.template
                return replace(kept, revision=kind.revision, settings=kind.values, template=name), holder.template
        sample = self._sample()
        template = self._fitted(sample)
        return Description(kind.revision, kind.values, self._write(template), len(sample.files)), template

    def _write(self, template: Arrays) -> str:
        return Group.write(self.describer.storage, "template", template).name

    def _sample(self) -> Listing:
        ids = sorted(self.listing.files)
        if self.recipe.fit_on:
            ids = [ids[at] for at in read_labels(Path(self.recipe.fit_on), ids, self.recipe.source).models]
        evenly = (ids[at] for at in np.linspace(0, len(ids) - 1, SAMPLE).astype(int))
        return Listing({name: self.listing.files[name] for name in evenly})

    def _fitted(self, sample: Listing) -> Arrays:
        reader = self.describer.reader
        candidates, template = (
            compare(reader.source, sample, self.landmarks, [], [], []).candidates,
            reader.kind.template([]),
        )
        for _ in range(reader.kind.template_rounds):
            describer = self.describer.with_template(template)
            batches = self.cluster.gather(describer.read, *describer.batches(candidates, self.cluster))
            if described := [fields for batch in batches for entry, fields in batch if not entry.reason]:
                template = reader.kind.template(described)
        return template
