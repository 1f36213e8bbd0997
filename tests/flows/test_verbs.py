"""Every flow by its deployment named main, against the plain verb."""

import json
import shutil
import subprocess
import sys
import time

import httpx
import pytest

import distsub
from distsub.api.verb import VERBS
from tests.flows import servers
from tests.helpers import features, run, wait_until

pytestmark = pytest.mark.slow
FOLLOW = ["--deployment", "main", "--follow"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with servers.from_script(tmp_path_factory.mktemp("prefect")) as server:
        server.deploy()
        yield server


@pytest.fixture
def submitted(server, tmp_path):
    """Runs a flow on the worker from the folder flow. What it gives has that folder renamed to plain."""
    (tmp_path / "flow").mkdir()

    def submit(*arguments):
        output = run("submit", *arguments, *FOLLOW, "--json", env=server.environment, cwd=tmp_path / "flow").stdout
        return json.loads(output.replace(str(tmp_path / "flow"), str(tmp_path / "plain")))

    return submit


def as_json(result):
    return json.loads(json.dumps(result))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_server_wants_its_password(server):
    assert httpx.post(f"{server.environment['PREFECT_API_URL']}/flows/filter").status_code == 401


def test_every_flow_has_a_deployment_named_main(server):
    flows = server.post("flows/filter", deployments={"name": {"any_": ["main"]}})
    assert {flow["name"] for flow in flows} == {f"distsub-{name}" for name, verb in VERBS.items() if verb.has_flow}


def test_index(server, submitted, repository, tmp_path):
    (repository / "[x](y) *bad*.off").touch()
    plain = distsub.index(repository, tmp_path / "plain/index", methods=["direct"])
    assert submitted("index", repository, "index", "--method", "direct") == plain
    assert (features(tmp_path / "flow/index", "direct") == features(tmp_path / "plain/index", "direct")).all()

    summary = server.artifacts("distsub-summary")[0]
    assert "| 1 | 96 | 96 | 0 | 0 | 1 |" in summary
    assert "bad" in summary
    assert "[x]" not in summary
    assert 100 in server.artifacts("progress")
    stages = {"scan", "describe", "fit direct", "project direct", "commit"}
    wait_until(lambda: stages <= {each["name"].rpartition("-")[0] for each in server.post("task_runs/filter")})


def test_evaluate(server, submitted, index):
    assert submitted("evaluate", index, "--rerank") == distsub.evaluate(index, rerank=True)
    assert "| direct | 96 |" in server.artifacts("distsub-scores")[0]


def test_query(submitted, index, gallery):
    file = min(gallery.rglob("*.ply"))
    assert submitted("query", index, file, "--exclude", "chair*") == distsub.query(index, file, exclude="chair*")


def test_distances(submitted, index, tmp_path):
    plain = distsub.distances(index, tmp_path / "plain/nearest.csv", top_k=3)
    assert submitted("distances", index, "nearest.csv", "--top-k", 3) == plain
    assert contents(tmp_path / "flow") == contents(tmp_path / "plain")


def test_split_and_classify_on_its_sides(server, submitted, index, tmp_path):
    plain = distsub.split(index, tmp_path / "plain/split.csv", shares="3,1")
    assert submitted("split", index, "split.csv", "--shares", "3,1") == plain
    assert "| train | 72 |" in server.artifacts("distsub-split")[0]

    sides = {"labels": tmp_path / "plain/split.csv:train", "queries": tmp_path / "plain/split.csv:test"}
    plain = distsub.classify(index, **sides, csv=tmp_path / "plain/classes.csv")
    words = ["--labels", "split.csv:train", "--queries", "split.csv:test", "--csv", "classes.csv"]
    assert submitted("classify", index, *words) == plain
    assert contents(tmp_path / "flow") == contents(tmp_path / "plain")


def test_clusters(server, submitted, index):
    assert submitted("clusters", index) == distsub.clusters(index)
    assert "| typical member |" in server.artifacts("distsub-families")[0]


def test_duplicates(submitted, repository, index, tmp_path):
    shutil.copy(min(repository.glob("*/*.ply")), repository / "copy.ply")
    store = shutil.copytree(index, tmp_path / "index")
    distsub.index(repository, store)
    plain = distsub.duplicates(store, csv=tmp_path / "plain/groups.csv")
    assert len(plain["groups"]) == 1
    assert submitted("duplicates", store, "--csv", "groups.csv") == plain
    assert contents(tmp_path / "flow") == contents(tmp_path / "plain")


def test_synth(submitted, tmp_path):
    plain = distsub.synth(tmp_path / "plain/models", count=12, classes=3, seed=5)
    assert submitted("synth", "models", "--count", 12, "--classes", 3, "--seed", 5) == plain
    assert contents(tmp_path / "flow") == contents(tmp_path / "plain")


def test_sweep(submitted, gallery, tmp_path):
    plain = distsub.sweep(gallery, tmp_path / "plain/work", vary={"dimension": ["4", "12"]}, methods=["pca"])
    assert len(plain["results"]) == 2
    assert submitted("sweep", gallery, "work", "--vary", "dimension=4,12", "--method", "pca") == plain


def test_scale(submitted, tmp_path):
    def repeatable(result):
        runs = [(run["models"], list(run["stages"]), run["results"]) for run in result["runs"]]
        return result["report"], runs

    plain = distsub.scale(tmp_path / "plain/work", sizes=[24], methods=["direct"])
    assert repeatable(submitted("scale", "work", "--size", 24, "--method", "direct")) == repeatable(plain)
    assert (tmp_path / "flow/work/scaling.html").exists()


def test_tables(server, submitted, tmp_path):
    servers.people(tmp_path / "faces", [f"Quixote-{number}" for number in range(9)], each=2)
    as_flow = submitted("tables", tmp_path / "faces", "work", "--kind", "face")
    work = shutil.copytree(tmp_path / "flow/work", tmp_path / "plain/work")  # its indexes take most of the time
    assert as_flow == as_json(distsub.tables(tmp_path / "faces", work, kind="face"))
    assert servers.files_naming("Quixote", server.home) == []


def test_a_worker_tells_prefect_no_names_of_people(server, submitted, tmp_path):
    faces = servers.people(tmp_path / "faces", ["Quixote", "Panza"], each=2)
    (faces / "Quixote/torn.ply").write_text("ply\n")
    summary = submitted("index", faces, "index", "--kind", "face")
    assert summary["models"] == 4
    assert summary["failed"] == [{"id": "(withheld)", "reason": "(withheld)", "stale": False}]

    for scan in faces.glob("*/*"):
        scan.write_text("ply\n")
    shutil.rmtree(faces / "Panza")
    done = run(
        "submit", "index", faces, tmp_path / "other", "--kind", "face", *FOLLOW, env=server.environment, status=1
    )
    assert "only on the standard error of the worker" in done.stderr.splitlines()[-1]
    wait_until(lambda: "can be read; Quixote/" in (server.home.parent / "runner.log").read_text())
    assert servers.files_naming("Quixote", server.home) == []


def test_the_nightly_example_runs_and_has_no_slot_to_strand(server, repository, index, tmp_path):
    [example] = server.post("deployments/filter", deployments={"name": {"any_": ["nightly-example"]}})
    assert example["global_concurrency_limit"] is None
    afterwards = example["parameters"]["afterwards"]
    afterwards["duplicates"]["report"] = str(tmp_path / "copies.html")
    store = shutil.copytree(index, tmp_path / "index")
    here = {"source": str(repository), "index": str(store), "compute": {}, "afterwards": afterwards}
    of_run = {"id": {"any_": [server.post(f"deployments/{example['id']}/create_flow_run", parameters=here)["id"]]}}

    def ended():
        time.sleep(0.3)
        return [each["state_name"] for each in server.post("flow_runs/filter", flow_runs=of_run) if each["end_time"]]

    assert wait_until(ended, servers.PATIENCE) == ["Completed"]
    assert distsub.info(store)["top_k"] == 10
    assert (tmp_path / "copies.html").exists()


def test_a_lasting_fault_fails_at_once(server, gallery, tmp_path):
    done = run("submit", "index", gallery, tmp_path, "--method", "magic", *FOLLOW, env=server.environment, status=1)
    assert "Failed" in done.stderr.splitlines()[-1]
    assert "unknown method 'magic'" in done.stderr.splitlines()[-1]
    assert "will start" not in done.stderr  # as Prefect says of a retry
    assert "Traceback" not in (server.home.parent / "runner.log").read_text()


def test_a_passing_fault_is_retried(server, gallery, tmp_path):
    script = (
        "import sys; from distsub.flows.verbs import index_flow;"
        "print(index_flow(*sys.argv[1:], {'methods': ['direct']}, retry_seconds=[2.0] * 50)['models'])"
    )
    command = [sys.executable, "-c", script, tmp_path / "mount", tmp_path / "index"]
    with (tmp_path / "log").open("w") as log:
        flow = subprocess.Popen(command, env=server.environment, stdout=subprocess.PIPE, stderr=log)
    copy = shutil.copytree(gallery, tmp_path / "copy")
    wait_until(lambda: "will start" in (tmp_path / "log").read_text())
    copy.rename(tmp_path / "mount")
    assert flow.communicate()[0] == b"96\n"
    assert "does not exist" in (tmp_path / "log").read_text()
