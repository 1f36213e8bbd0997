import numpy as np
import pytest

from distsub.errors import DistsubError
from distsub.evaluation.relevance import queries_and_targets
from distsub.evaluation.retrieval import RECALLS, SCORES, SHOWN, score_queries
from distsub.labels.cla import as_cla
from distsub.labels.classes import Labels, folder_labels, read_labels
from distsub.labels.csv import as_csv
from tests.oracles import retrieval as oracle


def labelled(classes, first=0):
    return Labels(first + np.arange(len(classes)), np.array([str(name) for name in classes], object))


def evaluate(distances, labels, query_labels=None, ids=None, columns=None):
    """Score a matrix over the whole gallery, whose targets reach the scorer in the order of `columns`."""
    ids = ids or [f"{model}.off" for model in range(len(distances))]
    queries, _, targets = queries_and_targets(ids, labels, query_labels)
    if columns is None:
        columns = np.arange(len(targets))
    return score_queries(distances[np.ix_(queries.models, targets.models[columns])], queries, targets, columns)


def per_cent(outcome):
    return dict(zip(SCORES, 100 * outcome.scores.mean(0), strict=True))


def random_case(seed, count, levels):
    """Distances with few distinct values, some negative, and classes from one member to half the gallery."""
    rng = np.random.default_rng(seed)
    classes = np.append([0, 0, 0], rng.zipf(1.6, count - 3))
    rng.shuffle(classes)
    distances = rng.integers(0, levels, (count, count)) - (classes[:, None] == classes) * (levels // 3)
    return distances.astype(np.float32), classes


def test_the_oracle_on_a_case_worked_by_hand():
    places = np.array([0, 2, 5, 1, 9])  # the three queries rank their hits at (2, 3), (2, 3) and (1, 4)
    found = oracle.scores(np.abs(places[:, None] - places), "aaabb")
    dcg = (2 * (1 + 1 / np.log2(3)) + (1 + 1 / 2)) / 2 / 3
    average_precision = (2 * (1 / 2 + 2 / 3) + (1 + 2 / 4)) / 2 / 3
    wanted = {"nn": 100 / 3, "ft": 50, "st": 100, "e": 200 / 3, "dcg": 100 * dcg, "map": 100 * average_precision}
    assert found == pytest.approx(wanted)


@pytest.mark.parametrize("count", [4, 20, 33, 34, 90])
@pytest.mark.parametrize("levels", [1, 4, 10**6])
def test_scores_are_the_oracles_in_any_column_order(count, levels):
    for seed in range(3):
        distances, classes = random_case(seed, count, levels)
        columns = np.random.default_rng(seed).permutation(count)
        found = per_cent(evaluate(distances, labelled(classes), columns=columns))
        assert found == pytest.approx(oracle.scores(distances, classes), abs=1e-9)


def test_the_curve_the_nearest_and_the_tiers_follow_the_ranking():
    distances, classes = random_case(0, 40, 5)
    outcome = evaluate(distances, labelled(classes))
    queries = [query for query in range(40) if (classes == classes[query]).sum() >= 3]
    cell = np.argsort(np.argsort(classes.astype(str), kind="stable"))
    tiers = np.zeros((3, 40, 40), int)
    for row, query in enumerate(queries):
        hits = np.array(oracle.ranked_hits(distances[query], classes, query))
        recall = hits.cumsum() / hits.sum()
        precision = hits.cumsum() / np.arange(1, 40)
        assert outcome.precisions[row] == pytest.approx([precision[recall > at - 1e-9].max() for at in RECALLS])

        ranking = [model for model in np.argsort(distances[query], kind="stable") if model != query]
        assert outcome.nearest[row].tolist() == ranking[:SHOWN]
        for tier, models in enumerate(np.split(ranking, [1, hits.sum(), 2 * hits.sum()])[:3]):
            tiers[tier, cell[query], cell[models]] = 1
    assert np.array_equal(outcome.tiers, tiers)


def test_a_query_apart_from_the_targets_needs_only_one_of_its_class():
    distances = np.tile(np.array([0.3, 0.1, 0.2, 0, 0], np.float32), (5, 1))
    outcome = evaluate(distances, labelled("abc"), labelled("cz", first=3))
    assert per_cent(outcome) == pytest.approx({"nn": 0, "ft": 0, "st": 100, "e": 50, "dcg": 100, "map": 50})
    with pytest.raises(DistsubError, match="no query has a target of its class"):
        evaluate(distances, labelled("abc"), labelled("yz", first=3))


def test_variants_of_the_query_are_left_out_of_its_ranking():
    ids = ["a.variant-1.ply", "a.variant-2.ply", "b.ply", "c.ply", "other.ply"]
    distances = np.tile(np.array([0, 0.1, 0.3, 0.4, 0.2], np.float32), (5, 1))
    outcome = evaluate(distances, labelled("xxxxy"), ids=ids)
    assert outcome.nearest[0, :3].tolist() == [4, 2, 3]
    assert outcome.scores[0, :3].tolist() == [0, 0.5, 1]


def test_targets_and_queries_may_spell_a_class_in_different_unicode_forms(tmp_path):
    ids = ["cafe\N{COMBINING ACUTE ACCENT}/1.off", "tea/2.off", "3.off"]
    (tmp_path / "queries.csv").write_text("id,class\n3.off,caf\N{LATIN SMALL LETTER E WITH ACUTE}\n", "utf-8")
    queries = read_labels(tmp_path / "queries.csv", ids)
    distances = np.tile(np.arange(3, dtype=np.float32), (3, 1))
    assert per_cent(evaluate(distances, folder_labels(ids), queries, ids))["nn"] == 100


def read_as(path, classes):
    """The labels of the first models, by way of a file in the format that its name asks for."""
    ids = [f"{model}.off" for model in range(len(classes))]
    if path.suffix == ".cla":
        path.write_text(as_cla(ids, classes, ids))
    else:
        path.write_text(as_csv(["id", "class"], zip(ids, classes, strict=True)))
    return read_labels(path, ids)


def test_class_minus_one_of_a_cla_file_is_distractors_only(tmp_path):
    classes = ["a"] * 4 + ["-1"] * 5 + ["b"] * 3
    distances = np.random.default_rng(0).random((12, 12), np.float32)
    each_alone = [f"alone {model}" if name == "-1" else name for model, name in enumerate(classes)]
    outcome = evaluate(distances, read_as(tmp_path / "a.cla", classes))
    assert len(outcome.scores) == 7
    assert per_cent(outcome) == pytest.approx(oracle.scores(distances, each_alone))
    # The convention is PSB's. Elsewhere, as in labels of 1 and -1, it is a class like any other.
    outcome = evaluate(distances, read_as(tmp_path / "a.csv", classes))
    assert per_cent(outcome) == pytest.approx(oracle.scores(distances, classes))


@pytest.mark.parametrize(("targets", "queries"), [("t.cla", "q.csv"), ("t.csv", "q.cla")])
def test_class_minus_one_is_not_queried_apart_from_the_targets_either(tmp_path, targets, queries):
    labels = read_as(tmp_path / targets, ["a", "-1", "a", "-1"])
    distances = np.zeros((4, 4), np.float32)
    assert len(evaluate(distances, labels, read_as(tmp_path / queries, ["a", "-1"])).scores) == 1
    with pytest.raises(DistsubError, match="apart from -1, which is never queried"):
        evaluate(distances, labels, read_as(tmp_path / queries, ["z", "-1"]))


def test_a_query_finds_its_class_in_another_letter_case_unless_it_has_an_exact_match():
    targets = labelled(["Side table", "nut", "NUT"])
    queries = labelled(["side  Table", "nut", "NUT", "bolt"], first=3)
    usable = queries_and_targets(list("abcdefg"), targets, queries).query_labels
    assert usable.classes.tolist() == ["Side table", "nut", "NUT"]
