"""Nights and flows beside a full build of 20,000 models."""

import json
import os
import shutil

import distsub
from benchmarks.common import best, command, show
from tests.helpers import stack

MODELS = 20_000


def main(bench):
    source, index, spare = bench.work / "repository", bench.work / "nightly", bench.work / "spare"
    for folder in (source, index, spare):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(bench.gallery(MODELS), source)
    distsub.synth(spare, count=MODELS // 100, seed=1)
    run, outcomes = command("index", source, index, "--json"), []

    def night():
        outcomes.append(json.loads(run().stdout))

    full = best(night, 1)
    show("a night with no change", best(night), "a full build", full)
    print(f"  files read: {outcomes[-1]['described']}")
    for new, old in zip(sorted(spare.rglob("*.ply")), sorted(source.rglob("*.ply"))[::100], strict=True):
        shutil.copy(new, old)
    show("a night with 1 % changed", best(night, 1), "a full build", full)
    print(f"  files changed: {outcomes[-1]['changed']}")

    shutil.rmtree(index)
    shutil.rmtree(bench.work / "stack", ignore_errors=True)
    with stack(bench.work / "stack", "prefect") as (environment, _):
        flow = best(command("submit", "index", source, index, env=os.environ | environment), 1)
    show("a full build as a flow, on a running server", flow, "the plain command", full)
