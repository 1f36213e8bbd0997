"""The right ways from features to scikit-learn."""

import shutil
import warnings

import numpy as np
import pytest
import xarray
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors

import distsub
from tests.helpers import features


@pytest.mark.parametrize(
    ("method", "rule"),
    [("equivariant", None), ("ica:dimension=12", None), ("ica:dimension=12", "min"), ("direct", None)],
)
def test_feature_distances_are_those_of_the_index(index, tmp_path, method, rule):
    distsub.distances(index, tmp_path / "all.zarr", method=method, rule=rule)
    wanted = xarray.open_zarr(tmp_path / "all.zarr", consolidated=False)["distances"].values
    lazy = distsub.open_index(index)[f"{method.replace(':', '_').replace('=', '_')}_features"]
    assert "feature_distances" in lazy.attrs["meaning"]
    assert np.array_equal(distsub.feature_distances(index, lazy, method=method, rule=rule), wanted)
    flat = lazy.values.reshape(96, -1)
    assert np.array_equal(distsub.feature_distances(index, flat[3:9], flat, method=method, rule=rule), wanted[3:9])
    assert np.array_equal(distsub.feature_distances(index, lazy[4], lazy, method=method, rule=rule), wanted[4:5])


def test_the_variable_warns_of_plain_cosine_and_other_arrays_are_refused(index):
    assert (
        "Plain cosine or Euclidean distance between rows is wrong"
        in (distsub.open_index(index)["equivariant_features"].attrs["meaning"])
    )
    with pytest.raises(distsub.DistsubError, match="have the shape"):
        distsub.feature_distances(index, features(index)[:, 0])
    with pytest.raises(distsub.DistsubError, match="NaN"):
        distsub.feature_distances(index, features(index) * np.nan)


def test_scikit_learn_finds_the_exact_neighbours_in_the_graph(index):
    graph = distsub.neighbour_graph(index, k=10)
    dense = distsub.feature_distances(index, features(index))
    with warnings.catch_warnings(action="error"):  # it warns of rows that are not in the order of distance
        distances, indices = NearestNeighbors(n_neighbors=10, metric="precomputed").fit(graph).kneighbors()
    assert np.array_equal(indices, np.argsort(dense, kind="stable")[:, 1:11])
    assert np.array_equal(distances, np.sort(dense)[:, 1:11])
    assert (graph != graph.T).nnz == 0
    assert not graph.diagonal().any()


@pytest.mark.slow
def test_copies_at_distance_zero_stay_neighbours(repository, index, tmp_path):
    shutil.copy(min(repository.rglob("*.ply")), repository / "zz-copy.ply")
    distsub.index(repository, tmp_path / "index", basis=index, methods=["equivariant"], top_k=20)
    graph = distsub.neighbour_graph(tmp_path / "index", k=16)
    assert (graph[96].indices[:2].tolist(), graph[96].data[:2].tolist()) == ([96, 0], [0, 0])
    embedded = TSNE(perplexity=5, metric="precomputed", init="random", random_state=0).fit_transform(graph)
    assert np.linalg.norm(embedded[:96] - embedded[96], axis=1).argmin() == 0
