import hashlib
import os
import shutil
import subprocess
import sys

import pytest

import distsub
from tests.helpers import ROOT, run, run_json, snapshot_of

CHAIR = "chair-000/chair-000-000000.ply"


@pytest.mark.slow
def test_the_main_job(gallery, tmp_path):
    store, chair = tmp_path / "index", gallery / CHAIR
    shutil.copytree(gallery, source := tmp_path / "source")
    (source / "bad\x1b[2J.off").write_text("OFF\n1")
    done = run("index", source, store, "--method", "equivariant", "--method", "ica", "--set", "ica.dimension=8")
    assert done.stdout == "version 1: 96 models (96 added, 0 changed, 0 removed, 1 failed)\n"
    assert "\nfailed: bad\\x1b[2J.off: line 2 does not give the counts" in f"\n{done.stderr}"  # after any progress
    assert run_json("info", store, "--verify")["methods"]["ica"]["settings"]["dimension"] == 8
    assert "fitted on 96 models" in run("info", store).stdout
    extent = pytest.approx(sorted(distsub.open_index(store)["extent"].sel(model=CHAIR).values, reverse=True))
    match = {"id": CHAIR, "distance": 0, "extent": extent, "unit": None, "relative_size": 1}
    assert run_json("query", store, chair, "-k", 1) == [{"query": str(chair), "matches": [match]}]
    done = run("evaluate", store, "--rule", "min")
    assert done.stderr == "8 classes, 96 queries; 0 labelled models are absent\n"
    assert [line.partition(" ")[0] for line in done.stdout.splitlines()] == [
        *("method", "equivariant", "ica", ""),
        *("Paired", "first", "equivariant"),
    ]
    assert "96 queries" in run("distances", store, tmp_path / "a.matrix").stdout
    assert run("duplicates", store).stdout.startswith("0 groups")
    assert run("compare", chair, chair, "--index", store).stdout.startswith("distance   0.000000")
    assert run("restore", store, 1).stdout.startswith("version 2")
    assert run("prune", store, "--grace-hours", 0).stdout.startswith("removed 1 versions")
    assert (
        distsub.open_index(store)["sha256"].sel(model=chair.relative_to(gallery).as_posix())
        == hashlib.sha256(chair.read_bytes()).hexdigest()
    )


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("index missing new", 75, "does not exist"),
        ("index documents new", 1, "has no shape files"),
        ("index broken new", 1, "none of the 1 files"),
        ("index {gallery} documents", 1, "not a distsub index and is not empty"),
        ("index {gallery} new --method magic", 1, "unknown method 'magic'"),
        ("index {gallery} new --set resolution=33", 1, "resolution must be one of"),
        ("index {gallery} new --set colour=red", 1, "unknown setting 'colour'"),
        ("index {gallery} new --fit-on missing.cla", 1, "missing.cla: No such file"),
        ("index {gallery} new --max-loss 10", 1, "share from 0 to 1"),
        ("info documents", 1, "no distsub index"),
        ("info {index} --at 7", 1, "no version 7"),
        ("query {index} broken/a.stl", 1, "broken/a.stl: is empty"),
        ("query {index} --id nobody", 1, "no model 'nobody'"),
        ("evaluate {index} --method nmf", 1, "no method 'nmf'"),
        ("distances {index} out.txt", 1, ".zarr or .matrix"),
        ("synth documents --count 3", 1, "not empty"),
    ],
)
@pytest.mark.slow
def test_bad_input_is_one_line_and_changes_nothing(gallery, index, tmp_path, command, status, cause):
    for name in ("documents/letter.txt", "broken/a.stl"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    before = sorted(tmp_path.rglob("*"))
    done = run(*command.format(gallery=gallery, index=index).split(), status=status, cwd=tmp_path)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert cause in done.stderr
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("command", ["--help", "info {index}"])
def test_light_commands_import_nothing_heavy(index, command):
    done = run(*command.format(index=index).split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"prefect", "dask", "distributed", "numba"}


@pytest.mark.slow
def test_a_query_loads_its_kernels_without_the_rest_of_numba(index, gallery):
    chair = min(gallery.glob("chair*/*.ply"))
    distsub.query(index, chair)  # so that every kernel is compiled
    imported = run("query", index, chair, env=os.environ | {"PYTHONVERBOSE": "1"}).stderr
    assert "import 'numba.core.dispatcher'" in imported
    assert "import 'numba.np.arrayobj'" not in imported


@pytest.mark.slow
def test_synth_gives_the_same_files_whatever_the_workers(tmp_path):
    for workers in (0, 2):
        run("synth", tmp_path / str(workers), "--count", 20, "--classes", 3, "--seed", 4, "--workers", workers)
    first, second = ({path.name: data for path, data in snapshot_of(tmp_path / name).items()} for name in "02")
    assert len(first) == 21
    assert first == second


@pytest.mark.slow
def test_an_installed_copy_runs_the_demo_without_writing_to_itself(tmp_path):
    copy = shutil.copytree(
        ROOT, tmp_path / "checkout", ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "distsub-demo")
    )
    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", site, copy],
        check=True,
    )
    assert (site / "distsub/flows/verbs.py").exists()
    assert not (site / "flows").exists()
    for package in site.rglob("__init__.py"):  # as good as read-only, even for root
        (package.parent / "__pycache__").touch()
    environment = os.environ | {
        "PYTHONPATH": str(site),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "HOME": str(tmp_path),
    }
    assert run_json("demo", cwd=tmp_path, env=environment)["results"][0]["dcg"] > 90
    assert (tmp_path / "distsub-demo/report.html").exists()
    assert any(tmp_path.rglob("numba/*/equivariant_kernel*.kernel"))
