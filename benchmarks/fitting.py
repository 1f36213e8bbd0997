"""PCA of 100 dimensions on one core, with every contender reading the same IDT volumes from Zarr."""

import dask
import dask.array
import dask_ml.decomposition
import numpy as np
from sklearn.decomposition import IncrementalPCA
from threadpoolctl import threadpool_limits

import distsub
from benchmarks.common import best, show
from distsub.geometry.volumes import distance_function

MODELS, DIMENSION, CHUNK = 4000, 100, 500


def incremental(rows):
    model = IncrementalPCA(DIMENSION)
    for block in rows.blocks:
        model.partial_fit(block.compute())
    return model.components_


def compressed(rows, passes):
    centred = rows - rows.mean(0).compute()
    return dask.array.linalg.svd_compressed(centred, DIMENSION, n_power_iter=passes, seed=0, iterator="QR")[2].compute()


def main(bench):
    bits = distsub.open_index(bench.index(MODELS))["occupancy"].to_numpy()
    volumes = distance_function(bits).reshape(MODELS, -1)
    dask.array.from_array(volumes, (CHUNK, -1)).to_zarr(bench.work / "volumes.zarr", mode="w", compressors=None)
    rows, centred = dask.array.from_zarr(bench.work / "volumes.zarr"), volumes - volumes.mean(0)

    def measure(name, fit):
        found = []
        seconds = best(lambda: found.append(fit()), 1 if name == "IncrementalPCA" else 2)
        explained = np.square(centred @ found[0].T).sum(dtype=float) / np.square(centred).sum(dtype=float)
        print(f"  {name:46}{seconds:7.1f} s   explains {explained:.3%}", flush=True)
        return seconds, name, explained

    with threadpool_limits(1), dask.config.set(scheduler="synchronous"):
        ours = [
            measure(f"distsub, tol {tol}", lambda tol=tol: distsub.PCA(DIMENSION, True, tol).fit(rows).components_)
            for tol in (1, 0.5, 1e-4)
        ]
        peers = [measure("IncrementalPCA", lambda: incremental(rows))]
        for passes in (1, 2):
            peers.append(
                measure(f"svd_compressed, {passes} power iterations", lambda passes=passes: compressed(rows, passes))
            )
        ml = dask_ml.decomposition.PCA(DIMENSION, svd_solver="randomized", iterated_power=1, random_state=0)
        peers.append(measure("dask-ml, 1 power iteration", lambda: ml.fit(rows).components_))
    for seconds, name, explained in peers:
        show("fit, explaining at least as much", min(each for each in ours if each[2] >= explained)[0], name, seconds)
