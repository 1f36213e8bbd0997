"""A kind's template, such as the average face: kept, borrowed, or fitted on a sample of the training files."""

from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from distsub.arrays import Arrays
from distsub.labels.classes import given_labels
from distsub.pipeline.files.listing import Listing
from distsub.pipeline.indexing.changes import Changes, Landmarks
from distsub.pipeline.indexing.describe import Describer
from distsub.pipeline.indexing.fit import outgrown
from distsub.pipeline.indexing.recipe import Plan, open_basis_index
from distsub.store.groups import Group
from distsub.store.manifest import Description, Recipe
from distsub.store.storage import Storage
from distsub.store.table import Table
from distsub.store.versions import Snapshot

SAMPLE = 64


def _still_serves(kept: Description, plan: Plan, files: int, refit: bool) -> bool:
    if plan.recipe.basis or not files:
        return True
    if refit or (kept.revision, kept.settings) != (plan.kind.revision, plan.kind.values):
        return False
    return bool(plan.recipe.fit_on) or not outgrown(kept.template_files, files, SAMPLE // 2)


def _sample(listing: Listing, recipe: Recipe) -> Listing:
    positions = np.flatnonzero(listing.is_wanted)
    if recipe.fit_on:
        positions = positions[given_labels(recipe.fit_on, list(listing), recipe.source, recipe.class_level).models]
    is_drawn = np.zeros(len(listing.files), bool)
    is_drawn[positions[np.linspace(0, len(positions) - 1, SAMPLE).astype(int)]] = True
    return replace(listing, is_wanted=is_drawn)


def _fit(describer: Describer, sample: Listing, landmarks: Landmarks) -> Arrays:
    kind = describer.kind
    candidates = Changes(describer.source, sample, landmarks, Table([]), usable=np.zeros(0, bool)).unread()
    template = kind.template([])
    for _ in range(kind.template_rounds):
        batches = describer.read(partial(kind.describe, template=template), candidates)
        outcomes = sorted(chain.from_iterable(batches), key=lambda outcome: outcome[0].id)
        described = [fields for entry, fields in outcomes if not entry.reason]
        if described:
            template = kind.template(described)
    return template


def _holder(plan: Plan) -> Snapshot | None:
    """The index whose template may serve."""
    if plan.basis_index:
        return plan.basis_index
    if plan.previous:
        name = plan.previous.manifest.description.template
        if name and name not in plan.previous.damaged:
            return plan.previous
    return open_basis_index(plan.recipe.basis) if plan.recipe.basis else None


def choose_template(
    plan: Plan, listing: Listing, landmarks: Landmarks, describer: Describer, storage: Storage, refit: bool
) -> tuple[Description, Arrays]:
    description = Description(plan.kind.revision, plan.kind.values)
    holder = _holder(plan)
    if holder and _still_serves(holder.manifest.description, plan, len(listing), refit):
        kept = holder.manifest.description
        template = holder.template
        name = kept.template if holder is plan.previous else Group.write(storage, "template", template).name
        return replace(description, template=name, template_files=kept.template_files), template
    if not len(listing):
        return description, {}
    sample = _sample(listing, plan.recipe)
    template = _fit(describer, sample, landmarks)
    name = Group.write(storage, "template", template).name
    return replace(description, template=name, template_files=len(sample)), template
