import numpy as np

from distsub.store.runs import Runs
from distsub.store.storage import Storage


def test_any_span_of_several_runs_is_that_of_one_stable_sort(tmp_path):
    rng = np.random.default_rng(0)
    keys = rng.choice([1, 2, 4, 7], 200)
    rows = np.arange(200)
    values = rng.normal(size=(200, 2, 3))
    runs = Runs.joined(
        [
            Runs.write(Storage.at(tmp_path), f"run-{at}", {"key": keys[part], "row": part, "value": values[part]}, 9)
            for at, part in enumerate(np.split(rows, [3, 3, 90]))
        ]
    )
    order = np.argsort(keys, kind="stable")
    wanted = [slice(*sorted(rng.integers(201, size=2))) for _ in range(50)] + [runs.span_of(key) for key in range(9)]
    for span, records in zip(wanted, runs.read(wanted), strict=True):
        assert sorted(records["row"]) == sorted(order[span])
        assert np.array_equal(records["value"], values[records["row"]])
    assert [len(runs.read([runs.span_of(key)])[0]) for key in range(9)] == np.bincount(keys, minlength=9).tolist()
