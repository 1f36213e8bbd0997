"""What the report of `evaluate --enrol` shows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from distsub.arrays import Arrays
from distsub.errors import BadFileError
from distsub.evaluation.biometric import RANKS
from distsub.evaluation.recognition import MOST_LINES, RecognitionScores
from distsub.kinds.base import Kind
from distsub.pipeline.files.read import load
from distsub.pipeline.files.source import Source
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.notes import stored_notes
from distsub.pipeline.pages import MOST_TABLE_ROWS
from distsub.report import Chart, Page, Section, Strips, Table, Thumbnail
from distsub.results.scores import Evaluation, scores_table
from distsub.runtime.sandbox import Allowance, run_each

_EXAMPLES = 6
_FAILED_EXAMPLES = 12
_HISTOGRAMS = 2


def _rates(result: Evaluation) -> Table:
    note = (
        "In per cent, averaged over folds. FAR and FRR are at the equal-error threshold of the other half of the "
        "people."
    )
    return replace(scores_table("recognition", result["results"]), title="Rates", note=note)


def _cumulative_match(result: Evaluation) -> Chart:
    ranks = list(range(1, RANKS + 1))
    lines: dict[str, tuple[Sequence[float], Sequence[float]]] = {
        each["method"]: (ranks, each["cmc"]) for each in result["results"][:MOST_LINES]
    }
    return Chart("Cumulative match", "rank", "per cent", lines)


def _steps_of(kind: Kind, source: Source, template: Arrays, name: str) -> Arrays:
    return kind.steps(load(source, kind, name).file, template)


def _steps(gallery: Gallery, title: str, headings: dict[str, str]) -> list[Strips]:
    """By id, from the files themselves, where they are at hand. One that failed may have hung or crashed its reader."""
    work = partial(_steps_of, gallery.kind, gallery.source, gallery.snapshot.template)
    rows = []
    for heading, steps in zip(headings.values(), run_each(work, list(headings), Allowance()), strict=True):
        if not isinstance(steps, BadFileError):
            rows.append((heading, [Thumbnail(pixels, step) for step, pixels in steps.items()]))
    return [Strips(title, rows)] if rows else []


def recognition_page(gallery: Gallery, scores: RecognitionScores, result: Evaluation) -> Page:
    methods = list(scores.folds)
    failures = gallery.snapshot.failures
    examples = gallery.ids[:: len(gallery) // _EXAMPLES + 1]
    sections: list[Section] = [
        _rates(result),
        _cumulative_match(result),
        scores.roc("ROC", methods),
        *(scores.histograms(f"Distances by {method}", method) for method in methods[:_HISTOGRAMS]),
        *_steps(gallery, "Normalisation", {name: name for name in examples}),
        *_steps(gallery, "Failures", {each.id: f"{each.id} {each.reason}" for each in failures[:_FAILED_EXAMPLES]}),
    ]
    if failures:
        rows = [(each.id, each.reason) for each in failures[:MOST_TABLE_ROWS]]
        sections.append(Table("Failed files", ["id", "reason"], rows, folded=True))
    if notes := stored_notes(gallery.snapshot):
        rows = [(each["id"], each["reason"]) for each in notes[:MOST_TABLE_ROWS]]
        sections.append(Table("Described in part", ["id", "note"], rows, folded=True))
    first = result["results"][0]
    subtitle = (
        f"{result['classes']:,} people with {scores.enrol} enrolled; {first['queries']:,} probes in each of "
        f"{first['folds']} folds. {result['failed_samples']:,} samples failed, and count as misses."
    )
    return Page("Recognition report", subtitle, sections)
