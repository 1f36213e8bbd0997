import os

import numpy as np
import pytest

import distsub
from distsub.pipeline.training import field_stream
from distsub.store.rows import Rows
from distsub.store.versions import Snapshot


def basis(store):
    return dict(distsub.Index(store).gallery.method().projection.basis)


@pytest.mark.slow
def test_copies_neither_move_the_basis_nor_count_as_growth(repository, tmp_path):
    store = tmp_path / "index"
    distsub.index(repository, store, methods=["equivariant", "pca:dimension=8"], workers=0)
    original = max(repository.rglob("*.ply"))
    for number in range(300):
        os.link(original, original.with_name(f"{original.stem}_{number}.ply"))
    grown = distsub.index(repository, store, workers=0)
    assert (grown["models"], grown["fitted"]) == (396, [])

    before = basis(store)
    assert distsub.index(repository, store, refit=True, workers=0)["fitted"]
    assert {method["fitted_on"] for method in distsub.info(store)["methods"].values()} == {96}
    np.testing.assert_equal(basis(store), before)


def test_a_stream_of_many_copies_has_small_blocks_and_every_row(index):
    stored = Snapshot.open(index, None).fields
    which = np.random.default_rng(0).integers(96, size=3000)
    stream = field_stream(stored[which], ["radius"], distsub.Cluster(workers=0))
    assert max(map(len, stream.rows)) <= 256
    assert np.array_equal(stream.map(lambda block: block["radius"]).collect(), stored.read("radius")[which])


def test_the_first_copies_of_each_row_are_found():
    rows = Rows(None, ["a", "b"], np.array([(1, 0), (0, 0), (1, 0), (0, 1), (1, 0), (0, 0)]))
    assert rows.first_copies().tolist() == [0, 1, 0, 3, 0, 1]
    assert rows.distinct().tolist() == [0, 1, 3]
    assert rows.distinct(copies=2).tolist() == [0, 1, 2, 3, 5]
    assert rows.distinct(copies=9).tolist() == [0, 1, 2, 3, 4, 5]
