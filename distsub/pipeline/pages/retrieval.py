"""What the report of `evaluate` shows for retrieval."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from distsub.arrays import Array, groups
from distsub.evaluation.rankings import Retrieval
from distsub.evaluation.retrieval import RECALLS, SCORES
from distsub.matching.neighbours import NOBODY
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pages import MOST_TABLE_ROWS
from distsub.pipeline.pages.thumbnails import thumbnails
from distsub.report import Chart, Page, Picture, Section, Strips, Table, Thumbnail
from distsub.results.scores import HEADINGS, Evaluation, scores_table, tests_table
from distsub.runtime.cluster import Cluster

_EXAMPLES = 4
_MOST_CURVES = 8
_MOST_BASES = 6
_UNFOLDED_CLASSES = 12
_DCG = SCORES.index("dcg")
#: Of the nearest target, the first tier and the second.
_TIER_COLOURS = np.array([[17, 24, 39], [220, 38, 38], [59, 130, 246]])


def _scores(result: Evaluation) -> Table:
    rules = [each["rule"] for each in result["results"]]
    table = scores_table("retrieval", result["results"], {"rule": rules})
    return replace(table, title="Scores", note="In per cent, averaged over queries.")


def _curves(retrieval: Retrieval) -> Chart:
    lines: dict[str, tuple[Sequence[float], Sequence[float]]] = {}
    for ranking in retrieval.rankings[:_MOST_CURVES]:
        lines[ranking.method] = (RECALLS.tolist(), ranking.by_query.precisions.mean(0).tolist())
    return Chart("Precision and recall", "recall", "precision", lines)


def _tier_image(retrieval: Retrieval) -> Picture:
    first = retrieval.rankings[0]
    counts = first.by_query.tiers.sum(0)
    colours = np.einsum("tij,tc->ijc", first.by_query.tiers, _TIER_COLOURS) / np.maximum(counts, 1)[..., None]
    full_ink = np.percentile(counts[counts > 0], 85)
    ink = np.minimum(counts / full_ink, 1)[..., None] ** 0.7
    note = (
        f"By {first.method}. A row is queries and a column targets, by class. Black: nearest; red: first tier; "
        "blue: second."
    )
    return Picture("Tier image", np.asarray(255 + (colours - 255) * ink, np.uint8), note)


def _class_table(retrieval: Retrieval) -> Table:
    first, *others = retrieval.rankings
    rows = []
    for members in groups(retrieval.queries.numbers()):
        scores = 100 * first.by_query.scores[members].mean(0)
        other_dcgs = [100 * float(other.by_query.scores[members, _DCG].mean()) for other in others]
        rows.append((retrieval.queries.classes[members[0]], len(members), *scores.tolist(), *other_dcgs))
    header = ["class", "queries", *HEADINGS["retrieval"].values(), *(f"DCG {other.method}" for other in others)]
    rows.sort(key=lambda row: -row[header.index("DCG")])
    note = f"By {first.method}, best first."
    if len(rows) > MOST_TABLE_ROWS:
        half = MOST_TABLE_ROWS // 2
        note += f" These are the {half} best and the {half} worst of {len(rows):,}."
        rows = rows[:half] + rows[-half:]
    return Table("Scores by class", header, rows, note, folded=len(rows) > _UNFOLDED_CLASSES)


def _first_of_each_class(order: Array, classes: Array) -> Array:
    _, firsts = np.unique(classes[order], return_index=True)
    return order[np.sort(firsts)]


def _examples(gallery: Gallery, retrieval: Retrieval, cluster: Cluster) -> Iterator[Strips]:
    ranking = retrieval.rankings[0]
    queries, targets = retrieval.queries, retrieval.targets
    dcg = ranking.by_query.scores[:, _DCG]
    chosen = {
        title: _first_of_each_class(np.argsort(key, kind="stable"), queries.numbers())[:_EXAMPLES]
        for title, key in (("Best queries", -dcg), ("Worst queries", dcg))
    }
    shown = np.concatenate(list(chosen.values()))
    nearest = ranking.by_query.nearest
    found = nearest[shown].ravel()
    pictures = thumbnails(gallery, [*queries.models[shown], *targets.models[found[found != NOBODY]]], cluster)

    def row(query: int) -> tuple[str, list[Thumbnail]]:
        own = queries.models[query]
        row = [Thumbnail(pictures[own], gallery.ids[own], "query", "query")]
        for target in nearest[query][nearest[query] != NOBODY]:
            model = targets.models[target]
            tone = "hit" if targets.classes[target] == queries.classes[query] else "miss"
            row.append(Thumbnail(pictures[model], gallery.ids[model], targets.classes[target], tone))
        return f"{queries.classes[query]}: DCG {100 * dcg[query]:.1f}", row

    note = f"By {ranking.method}, one a class. Green is the query's class; dashed red is another."
    for title, some in chosen.items():
        yield Strips(title, [row(query) for query in some], note)


def basis_pictures(gallery: Gallery, name: str) -> list[Strips]:
    if name not in gallery.manifest.methods:  # a fusion, or another program's matrix
        return []
    indexed = gallery.method(name)
    return indexed.method.basis_pictures(name, indexed.projection.basis)


def retrieval_page(gallery: Gallery, retrieval: Retrieval, result: Evaluation, cluster: Cluster) -> Page:
    sections: list[Section] = [
        _scores(result),
        _curves(retrieval),
        _tier_image(retrieval),
        *_examples(gallery, retrieval, cluster),
        _class_table(retrieval),
    ]
    if result["paired_tests"]:
        sections.append(tests_table("retrieval", result["paired_tests"]))
    for ranking in retrieval.rankings[:_MOST_BASES]:
        sections += basis_pictures(gallery, ranking.method)
    subtitle = (
        f"{len(retrieval.queries.models):,} queries, {result['models']:,} models in {result['classes']:,} classes; "
        f"{result['absent']:,} labelled models absent. Index version {gallery.manifest.version}."
    )
    return Page("Retrieval report", subtitle, sections)
