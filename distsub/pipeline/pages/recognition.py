"""What the report of `evaluate --enrol` shows."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from distsub.errors import BadFileError
from distsub.evaluation.biometric import RANKS, Rates
from distsub.pipeline.files.read import load
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.scores.recognition import Recognised
from distsub.report import Chart, Page, Section, Strips, Table, Thumbnail

_EXAMPLES, _MOST_FAILURES, _MOST_LINES = 6, 200, 8
RATES = {"rank1": "rank 1", "eer": "EER", "far": "FAR", "frr": "FRR"}


def histograms(title: str, rates: Rates) -> Chart:
    edges = np.histogram_bin_edges(np.append(rates.genuine, rates.impostor), 40)
    middles = ((edges[1:] + edges[:-1]) / 2).tolist()
    shares = {
        name: np.histogram(each, edges)[0] / max(len(each), 1)
        for name, each in (("genuine", rates.genuine), ("impostor", rates.impostor))
    }
    return Chart(
        title,
        "distance",
        "share",
        {name: (middles, each.tolist()) for name, each in shares.items()},
        "In the first fold.",
    )


def roc(title: str, results: list[dict[str, object]]) -> Chart:
    lines = {str(each["method"]): (each["roc"]["far"], each["roc"]["frr"]) for each in results[:_MOST_LINES]}  # type: ignore[index]
    return Chart(title, "false acceptances, %", "false rejections, %", dict(lines), log_x=True)


def _steps(gallery: Gallery, title: str, named: list[tuple[str, str]]) -> Iterator[Strips]:
    """From the files themselves, where they are at hand."""
    rows = []
    for name, heading in named:
        with suppress(BadFileError):
            steps = gallery.kind.steps(load(gallery.source, gallery.kind, name)[0], gallery.snapshot.template)
            rows.append((heading, [Thumbnail(pixels, step) for step, pixels in steps.items()]))
    if rows:
        yield Strips(title, rows)


def recognition_page(gallery: Gallery, recognised: Recognised) -> Page:
    totals, results, failures = recognised.to_json(), recognised.results, gallery.snapshot.failures
    note = (
        "In per cent, averaged over folds. FAR and FRR are at the equal-error threshold of the other half of the "
        "people."
    )
    ranks = list(range(1, RANKS + 1))
    blocks: list[Section] = [
        Table(
            "Rates",
            ["method", *RATES.values()],
            [(each["method"], *(each[key] for key in RATES)) for each in results],
            note,
            decimals=2,
        ),
        Chart(
            "Cumulative match",
            "rank",
            "per cent",
            {each["method"]: (ranks, each["cmc"]) for each in results[:_MOST_LINES]},
        ),
        roc("ROC", results),
        *(histograms(f"Distances by {name}", folds[0]) for name, folds in list(recognised.folds.items())[:2]),
        *_steps(gallery, "Normalisation", [(name, name) for name in gallery.ids[:: len(gallery) // _EXAMPLES + 1]]),
        *_steps(gallery, "Failures", [(each.id, f"{each.id} {each.reason}") for each in failures[: 2 * _EXAMPLES]]),
    ]
    if failures:
        blocks.append(
            Table(
                "Failed files",
                ["id", "reason"],
                [(each.id, each.reason) for each in failures[:_MOST_FAILURES]],
                folded=True,
            )
        )
    counts = (
        f"{totals['classes']:,} people with {recognised.enrol} enrolled; {results[0]['queries']:,} probes in each "
        f"of {results[0]['folds']} folds"
    )
    return Page(
        "Recognition report", f"{counts}. {totals['failed_samples']:,} samples failed, and count as misses.", blocks
    )
