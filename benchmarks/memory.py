"""Fitting the thesis's subspaces on volumes far larger than the workers' memory."""

import shutil

import distsub
from distsub.experiments.usage import measured

MODELS, WORKERS, LIMIT_MB = 40_000, 2, 640


def main(bench):
    shutil.rmtree(index := bench.work / "memory", ignore_errors=True)
    distsub.index(bench.gallery(MODELS), index, methods=["direct"])
    print(f"  {MODELS * 32**3 * 4 / 1e9:.1f} GB of float volumes; {WORKERS} workers, killed at {LIMIT_MB} MB each")
    options = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": f"{LIMIT_MB}MB", "security": True}
    options |= {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    for method in ("pca", "ica", "nmf"):
        cluster = distsub.Cluster(factory="distributed.LocalCluster", options=options, progress=False)
        with measured() as figures:
            distsub.index(bench.gallery(MODELS), index, methods=[method], cluster=cluster)
        print(f"  {method}: " + ", ".join(f"{key} {value:.0f}" for key, value in figures.items()), flush=True)
