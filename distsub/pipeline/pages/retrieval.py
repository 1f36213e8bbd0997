"""What the reports of `evaluate`, `query` and `duplicates` show. Their size does not grow with the gallery."""

from collections.abc import Iterator, Sequence

import numpy as np

from distsub.arrays import Array, groups
from distsub.evaluation.retrieval import RECALLS, SCORES
from distsub.locations import Location
from distsub.matching.neighbours import NOBODY
from distsub.pipeline.files.outputs import write_text
from distsub.pipeline.files.read import open_file
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pages.thumbnails import thumbnails
from distsub.pipeline.scores.retrieval import Evaluation
from distsub.report import Chart, Page, Picture, Section, Strips, Table, Thumbnail
from distsub.report.render import as_html
from distsub.runtime.cluster import Cluster
from distsub.settings import Json

MOST_CLASSES, MOST_ROWS, MOST_IN_ROW, EXAMPLES = 300, 60, 13, 4
HEADINGS = [score.upper() for score in SCORES]
_TIER_COLOURS = np.array([[17, 24, 39], [220, 38, 38], [59, 130, 246]])


def write_page(path: Location, page: Page, private: bool = False) -> None:
    write_text(path, as_html(page), private)


def _tier_image(tiers: Array) -> Array:
    counts = tiers.sum(0)
    colours = np.einsum("tij,tc->ijc", tiers, _TIER_COLOURS) / np.maximum(counts, 1)[..., None]
    ink = np.minimum(counts / np.percentile(counts[counts > 0], 85), 1)[..., None] ** 0.7
    return np.asarray(255 + (colours - 255) * ink, np.uint8)


def _class_table(evaluation: Evaluation) -> Table:
    first, *others = evaluation.outcomes
    rows = [
        (
            evaluation.queries.classes[members[0]],
            len(members),
            *(100 * first.judged.scores[members].mean(0)).tolist(),
            *(100 * float(each.judged.scores[members, -1].mean()) for each in others),
        )
        for members in groups(evaluation.queries.numbers())
    ]
    rows.sort(key=lambda row: -row[1 + len(SCORES)])
    note, half = f"By {first.method}, best first.", MOST_CLASSES // 2
    if len(rows) > MOST_CLASSES:
        rows, note = (
            rows[:half] + rows[-half:],
            f"{note} These are the {half} best and the {half} worst of {len(rows):,}.",
        )
    header = ["class", "queries", *HEADINGS, *(f"DCG {each.method}" for each in others)]
    return Table("Scores by class", header, rows, note, folded=len(rows) > 12)


def _examples(gallery: Gallery, evaluation: Evaluation, cluster: Cluster) -> Iterator[Strips]:
    outcome, queries, targets = evaluation.outcomes[0], evaluation.queries, evaluation.targets
    dcg, classes = outcome.judged.scores[:, -1], queries.numbers()

    def one_a_class(order: Array) -> Array:
        return order[np.sort(np.unique(classes[order], return_index=True)[1])[:EXAMPLES]]

    chosen = {
        "Best queries": one_a_class(np.argsort(-dcg, kind="stable")),
        "Worst queries": one_a_class(np.argsort(dcg, kind="stable")),
    }
    found = {
        query: [at for at in outcome.judged.nearest[query] if at != NOBODY]
        for query in np.concatenate([*chosen.values()])
    }
    pictures = thumbnails(
        gallery, [*queries.models[list(found)], *targets.models[np.concatenate([*found.values()])]], cluster
    )

    def thumbnail(model: int, label: str, tone: str) -> Thumbnail:
        return Thumbnail(pictures[model], gallery.ids[model], label, tone)

    for title, some in chosen.items():
        rows = []
        for query in some:
            label = queries.classes[query]
            hits = [
                thumbnail(targets.models[at], targets.classes[at], "hit" if targets.classes[at] == label else "miss")
                for at in found[query]
            ]
            rows.append(
                (f"{label}: DCG {100 * dcg[query]:.1f}", [thumbnail(queries.models[query], "query", "query"), *hits])
            )
        yield Strips(
            title, rows, f"By {outcome.method}, one a class. Green is the query's class; dashed red is another."
        )


def basis_shapes(gallery: Gallery, name: str, count: int = 5) -> Iterator[Strips]:
    """Thesis figures 6.6 to 6.9, for a method whose basis vectors are volumes."""
    from distsub.shapes import pictures

    if name not in gallery.manifest.methods or "components" not in (basis := gallery.method(name).projection.basis):
        return
    rows = []
    for number, component in enumerate(basis.read("components", slice(count)), 1):
        side = round(len(component) ** (1 / 3))
        volume = component.reshape(side, side, side) * np.sign(component[np.abs(component).argmax()])
        peak = float(volume.max()) or 1.0
        slices = [
            Thumbnail(pictures.of_slice(volume.take(side // 2, axis), peak), f"{'xyz'[axis]} = 0") for axis in range(3)
        ]
        surfaces = [
            Thumbnail(pictures.of_isosurface(volume, share * peak), f"{share:.0%} of the peak")
            for share in (0.3, 0.5, 0.7)
        ]
        rows.append((f"Component {number}", slices + surfaces))
    yield Strips(
        f"Basis shapes of {name}",
        rows,
        "Three central slices, dark where the component is positive, and three isosurfaces.",
    )


def evaluation_page(gallery: Gallery, evaluation: Evaluation, cluster: Cluster) -> Page:
    totals, first = evaluation.to_json(), evaluation.outcomes[0]
    scores = [
        (each["method"], each["rule"], *(each[key] for key in SCORES), each["class_mean"]["dcg"])
        for each in totals["results"]
    ]
    curves = {
        each.method: (RECALLS.tolist(), each.judged.precisions.mean(0).tolist()) for each in evaluation.outcomes[:8]
    }
    tier_note = (
        f"By {first.method}. A row is queries and a column targets, by class. Black: nearest; red: first tier; "
        "blue: second."
    )
    blocks: list[Section] = [
        Table(
            "Scores", ["method", "rule", *HEADINGS, "DCG over classes"], scores, "In per cent, averaged over queries."
        ),
        Chart("Precision and recall", "recall", "precision", curves),
        Picture("Tier image", _tier_image(first.judged.tiers), tier_note),
        *_examples(gallery, evaluation, cluster),
        _class_table(evaluation),
    ]
    if gallery.kind.name == "shape":
        blocks += [strips for each in evaluation.outcomes[:6] for strips in basis_shapes(gallery, each.method)]
    counts = f"{len(evaluation.queries.models):,} queries, {totals['models']:,} models in {totals['classes']:,} classes"
    return Page(
        "Retrieval report",
        f"{counts}; {totals['absent']:,} labelled models absent. Index version {gallery.manifest.version}.",
        blocks,
    )


def _shown(count: int, what: str) -> str:
    return f"{count:,} {what}" + (f"; the first {MOST_ROWS} are shown." if count > MOST_ROWS else ".")


def query_page(gallery: Gallery, answers: Sequence[Json], files: int, cluster: Cluster) -> Page:
    """The first `files` answers are to queries by file, and the rest by id."""
    shown, position = answers[:MOST_ROWS], gallery.position_of
    names = [match["id"] for answer in shown for match in answer["matches"][:MOST_IN_ROW]] + [
        each["query"] for each in shown[files:]
    ]
    pictures, rows = thumbnails(gallery, (position[name] for name in names), cluster), []
    for number, answer in enumerate(shown):
        name = answer["query"]
        if number < files:
            picture = gallery.kind.picture(gallery.describe(name), open_file(name, gallery.kind, gallery.source.url))
        else:
            picture = pictures[position[name]]
        matches = [
            Thumbnail(pictures[position[m["id"]]], m["id"], f"{m['distance']:.4f}")
            for m in answer["matches"][:MOST_IN_ROW]
        ]
        rows.append((name, [Thumbnail(picture, name, "query", "query"), *matches]))
    return Page(
        "Nearest models",
        _shown(len(answers), "queries"),
        [Strips("Matches", rows, "Nearest first, with their distances.")],
    )


def duplicates_page(galleries: Sequence[Gallery], found: Json, cluster: Cluster) -> Page:
    shown, pictures = (
        [group["members"][:MOST_IN_ROW] for group in found["details"][:MOST_ROWS]],
        dict[tuple[str, str], Array](),
    )
    for gallery in galleries:
        position = gallery.position_of
        own = [member["id"] for members in shown for member in members if member["index"] == gallery.url]
        drawn = thumbnails(gallery, (position[name] for name in own), cluster)
        pictures |= {(gallery.url, name): drawn[position[name]] for name in own}

    def thumbnail(member: Json) -> Thumbnail:
        detail = member["relation"] + (f" x {member['scale']:.4g}" if member["scale"] != 1 else "")
        return Thumbnail(pictures[member["index"], member["id"]], member["id"], detail, "query" * (detail == "first"))

    rows = [
        (f"{members[0]['id']}: {len(group)} files", list(map(thumbnail, members)))
        for members, group in zip(shown, found["groups"], strict=False)
    ]
    blocks: list[Section] = [Strips("Groups", rows, found["note"])]
    if unchecked := found["unchecked"][:MOST_CLASSES]:
        blocks.append(Table("Not checked", ["id", "reason"], [(each["id"], each["reason"]) for each in unchecked]))
    return Page("Duplicates", _shown(len(found["groups"]), "groups"), blocks)
