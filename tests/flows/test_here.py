"""`submit` with no server, and what `schedule` refuses before it needs one."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil
import pytest

import distsub
from distsub.store import leases
from distsub.store.storage import Storage
from tests.flows.servers import PATIENCE, files_naming, people
from tests.helpers import COMMAND, run, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def environment(home):
    return os.environ | {"PREFECT_HOME": str(home)}


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def listening(process):
    return [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]


def test_submit_needs_no_server(index, environment):
    done = run("submit", "evaluate", index, "--json", env=environment)
    assert json.loads(done.stdout) == distsub.evaluate(index)
    assert "Traceback" not in done.stderr
    assert "View at" not in done.stderr


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "terminate"])
def test_the_temporary_server_is_private_and_ends_with_its_command(ending, environment, tmp_path):
    distsub.synth(tmp_path / "models", count=6)
    distsub.index(tmp_path / "models", tmp_path / "index", methods=["direct"])
    storage = Storage.at(tmp_path / "index")
    with leases.Lease.held(storage, "pruner"):  # the run waits for it
        command = psutil.Popen([*COMMAND, "submit", "index", tmp_path / "models", tmp_path / "index"], env=environment)
        try:
            wait_until(lambda: leases.anyone_is(storage, "writer"), PATIENCE)
            [server] = filter(listening, command.children(recursive=True))
            [(host, port)] = listening(server)
            assert host == "127.0.0.1"
            assert httpx.post(f"http://{host}:{port}/api/flow_runs/filter", timeout=60).status_code == 401
        finally:
            command.send_signal(ending)
            command.wait()
    wait_until(lambda: has_ended(server))


def test_a_temporary_server_that_is_slow_or_broken_gives_one_line(index, environment):
    hurried = environment | {"PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "1"}
    [line] = run("submit", "evaluate", index, env=hurried, status=75).stderr.splitlines()
    assert "the temporary Prefect server did not start within 1 s" in line

    nowhere = environment | {"PREFECT_SERVER_DATABASE_CONNECTION_URL": "sqlite+aiosqlite:////dev/null/prefect.db"}
    [line] = run("submit", "evaluate", index, env=nowhere, status=1).stderr.splitlines()
    assert "unable to open database file" in line


_SUBMIT_EACH = """
import json, sys, distsub
for verb, arguments in json.loads(sys.argv[1]):
    try:
        print(json.dumps(distsub.submit(verb, **arguments)["result"]))
    except distsub.DistsubError as error:
        print(json.dumps(str(error)))
"""


def test_the_user_is_given_the_names_of_people_and_prefect_is_not(home, environment, tmp_path):
    faces = people(tmp_path / "faces", ["Quixote", "Panza", "Dulcinea"], each=3)
    (faces / "Quixote/torn.ply").write_text("ply\n")
    (faces / "notes.Quixote").touch()
    (tmp_path / "junk/Quixote").mkdir(parents=True)
    (tmp_path / "junk/Quixote/torn.ply").write_text("ply\n")
    scan = min(faces.glob("Quixote/*")).relative_to(faces)
    (tmp_path / "twice.csv").write_text(f"id,class\n{scan},Quixote\n{scan},Panza\n")
    grid = {"kind": "face", "methods": ["depth-ica"], "vary": {"dimension": [2]}}
    calls = [
        ("index", {"source": "faces", "index": "index", "kind": "face"}),
        ("index", {"source": "faces", "index": "index"}),  # its kind is remembered
        ("evaluate", {"index": "index", "enrol": 1}),
        ("evaluate", {"index": "index", "per": "query"}),
        ("distances", {"index": "index", "out": "nearest.csv", "top_k": 2}),
        ("split", {"index": "index", "out": "split.csv", "shares": [2, 1]}),
        ("classify", {"index": "index", "labels": "split.csv:train", "queries": "split.csv:test"}),
        ("clusters", {"index": "index"}),
        ("sweep", {"source": "faces", "work": "work", **grid}),
        ("synth", {"out": "more", "kind": "face", "count": 2}),
        ("index", {"source": "junk", "index": "other", "kind": "face"}),  # fails within a stage
        ("evaluate", {"index": "index", "labels": "twice.csv"}),  # fails outside any
        ("sweep", {"source": "junk", "work": "more-work", **grid}),
    ]
    command = [sys.executable, "-c", _SUBMIT_EACH, json.dumps(calls)]
    verbose = environment | {"PREFECT_LOGGING_LOG_PRINTS": "true", "PREFECT_RESULTS_PERSIST_BY_DEFAULT": "true"}
    output = subprocess.check_output(command, env=verbose, cwd=tmp_path, text=True)
    first, again, scores, by_query, written, sides, classes, families, swept, made, *errors = map(
        json.loads, output.splitlines()
    )

    assert first == distsub.index(faces, tmp_path / "plain", kind="face")
    assert [each["id"] for each in again["failed"]] == ["Quixote/torn.ply"]
    assert scores == distsub.evaluate(tmp_path / "index", enrol=1)
    assert "Quixote" in {row["label"] for row in by_query["results"][0]["per_query"]}
    assert ["Quixote" in json.dumps(each) for each in (sides, classes, families)] == [True] * 3
    assert (written["queries"], len(swept["results"]), made["models"]) == (9, 1, 2)
    assert ["Quixote/" in error for error in errors] == [True] * 3
    assert files_naming("(withheld)", home)
    assert files_naming("since it may name people", home)
    assert files_naming("Quixote", home) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kind": "face", "duplicates_report": "copies.html"}, "among shapes only"),
        ({"duplicates_report": "s3://bucket/copies.html"}, "give a local file"),
        ({"duplicates_csv": "."}, "is a folder"),
        ({"duplicates_csv": "index/reports/copies.csv"}, "within the index"),
        ({"mirrored": True}, "need --duplicates-report"),
        ({"keep": 3}, "need --prune"),
        ({"prune": True, "keep": 0}, "at least 1"),
        ({"prune": True, "grace_hours": -1}, "cannot be negative"),
        ({"compute": {"workers": -1}}, "cannot be negative"),
        ({"methods": ["magic"]}, "unknown method"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(distsub.DistsubError, match=cause):
        distsub.schedule("models", "index", cron="0 2 * * *", **options)


@pytest.mark.parametrize("cron", ["at night", "0 2 30 2 *"])
def test_a_cron_line_that_never_fires_is_refused(cron, environment, tmp_path):
    [line] = run(
        "schedule", "models", "index", "--cron", cron, env=environment, cwd=tmp_path, status=1
    ).stderr.splitlines()
    assert "is not a cron line" in line
