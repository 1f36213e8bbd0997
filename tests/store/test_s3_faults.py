"""SeaweedFS on loopback, behind a proxy that spoils some of its replies."""

import pytest

import distsub
from distsub.pipeline.files.source import Source
from distsub.runtime.sandbox import Allowance, run_each
from distsub.store import s3 as clients
from distsub.store.storage import Storage
from tests.helpers import Meddling
from tests.store.proxy import Request, proxied, refusal

pytestmark = pytest.mark.slow


@pytest.fixture
def mesh(gallery):
    return min(gallery.rglob("*.ply")).read_bytes()


@pytest.fixture
def source(s3, gallery, request):
    storage = Storage.at(f"{s3}/{request.node.name.encode().hex()[-40:]}/models")
    for number, path in enumerate(sorted(gallery.rglob("*.ply"))[:3]):
        storage.put(f"{number}.ply", path.read_bytes())
    return storage


@pytest.fixture
def store(source):
    return source.url.replace("/models", "/index")


def update(source, store, **options):
    if "cluster" not in options:
        options["workers"] = 0
    return distsub.index(source.url, store, methods=["direct"], **options)


def reasons(result):
    return {problem["id"]: problem["reason"] for problem in result["failed"]}


def is_commit(request):
    return request.command == "PUT" and "/versions/" in request.path


def lasting_fault(source, store):
    with pytest.raises(distsub.DistsubError) as raised:
        update(source, store)
    assert not isinstance(raised.value, distsub.PassingError)
    assert "quoting-a-secret" not in str(raised.value)
    return str(raised.value)


def test_odd_keys_fail_alone(source, store, mesh):
    def put(url, data):
        bucket, _, key = url.removeprefix("s3://").partition("/")
        clients._botocore_client().put_object(Bucket=bucket, Key=key, Body=data)

    def with_keys_that_seaweed_tidies(request):
        reply = request.forward()
        reply.body = reply.body.replace(b"DOUBLE", b"/").replace(b"DOTS", b"..")
        return reply

    source.put("50% + ü.ply", mesh)
    assert update(source, store)["models"] == 4
    for key in ("Icon\r", "tab\t.ply", "a/DOUBLEb.txt", "a/DOUBLEb.ply", "a/DOTS/c.ply", "tab\t.zip"):
        put(f"{source.url}/{key}", mesh)
    put(f"{store}/Icon\r", b"")
    put(f"{store}/leases/Icon\r", b"")
    with proxied(with_keys_that_seaweed_tidies):
        for _ in range(2):
            result = update(source, store)
            assert (result["models"], result["removed"], result["unsupported"]) == (4, 0, {"(none)": 1, ".txt": 1})
            assert sorted(reasons(result)) == ["a/../c.ply", "a//b.ply", "tab\t.ply", "tab\t.zip"]
            assert all("rename it" in reason for reason in reasons(result).values())
        assert result["described"] == 0
        assert distsub.prune(store, grace_hours=0)["versions"] == [1, 2]
        assert distsub.info(store, verify=True)["models"] == 4


def test_a_steady_download_outlasts_the_clients_patience(source, mesh, monkeypatch):
    def trickle(request):
        reply = request.forward()
        reply.seconds = 2.5
        return reply

    monkeypatch.setattr(clients, "PATIENCE_SECONDS", 1)
    with proxied(trickle):
        assert source.objects.client_options["timeout"] != "30s"
        assert source.get("0.ply") == mesh


def test_a_download_is_not_on_the_files_clock(source):
    def trickle(request):
        reply = request.forward()
        if request.path.endswith("0.ply"):
            reply.seconds = 2
        return reply

    with proxied(trickle):
        read = Source.at(source.url).read
        run_each(read, ["1.ply"], Allowance())  # the reader's imports are on the clock
        assert run_each(read, ["0.ply"], Allowance(seconds=1)) == [source.get("0.ply")]


@pytest.mark.parametrize("lost_as", [None, refusal(503, "SlowDown"), refusal(400, "RequestTimeout")])
def test_a_commit_whose_reply_is_lost_is_a_commit(source, store, lost_as):
    def lose_the_reply(request):
        reply = request.forward()
        return lost_as if is_commit(request) and reply.status == 200 else reply

    with proxied(lose_the_reply):
        assert update(source, store)["version"] == 1


def test_a_write_that_never_gets_a_reply_is_found_if_it_landed(s3):
    def lose_every_reply(request):
        if request.command != "PUT":
            return request.forward()
        if request.path.endswith("landed"):
            request.forward()
        return None

    with proxied(lose_every_reply):
        assert Storage.at(s3).put("landed", b"x", only_if_absent=True)
        with pytest.raises(distsub.PassingError):
            Storage.at(s3).put("dropped", b"x", only_if_absent=True)


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (301, "PermanentRedirect", "set AWS_REGION"),
        (400, "AuthorizationHeaderMalformed", "set AWS_REGION"),
        (400, "ExpiredToken", "token has expired"),
    ],
)
def test_wrong_settings_are_lasting_faults(source, store, tmp_path, status, code, cause):
    with proxied(lambda _: refusal(status, code)):
        assert cause in lasting_fault(source, store)
        assert cause in lasting_fault(source, tmp_path / "index")
    with proxied(lambda request: refusal(status, code) if request.path.endswith(".ply") else request.forward()):
        assert cause in lasting_fault(source, store)


@pytest.mark.parametrize("ignored", [False, True])
def test_a_server_without_conditional_writes_is_refused_at_the_start(source, store, ignored):
    def unconditional(request):
        if "if-none-match" not in request.headers:
            return request.forward()
        if not ignored:
            return refusal(501, "NotImplemented")
        reply = request.forward()  # the header is signed, so it cannot be taken out on the way
        reply.status = 200
        reply.headers["etag"] = '"0"'
        return reply

    with proxied(unconditional):
        assert "does not support conditional writes" in lasting_fault(source, store)
    assert Storage.at(store).sizes() == {}


def test_archived_objects_say_so(source, store):
    def archived(part):
        return lambda request: refusal(403, "InvalidObjectState") if part in request.path else request.forward()

    with proxied(archived("0.ply")):
        assert "is archived" in reasons(update(source, store))["0.ply"]
    assert update(source, store)["models"] == 3
    with proxied(archived("/versions/0")):
        assert "is archived" in lasting_fault(source, store)


def test_a_frozen_server_is_a_passing_fault(source, monkeypatch):
    monkeypatch.setattr(clients, "PATIENCE_SECONDS", 1)
    with proxied(Request.hang), pytest.raises(distsub.PassingError, match="stopped answering"):
        source.get("0.ply")


def test_a_run_that_has_met_a_fault_does_not_wait_to_clean_up(source, store, monkeypatch):
    stages = []
    waited_out = []

    def freeze_after_one_fault(request):
        if "describe" not in stages:
            return request.forward()
        if "failed" not in stages:
            stages.append("failed")
            return refusal(400, "RequestTimeout")
        waited_out.append(request.hang())
        return None

    monkeypatch.setattr(clients, "PATIENCE_SECONDS", 600)
    with proxied(freeze_after_one_fault):
        with pytest.raises(distsub.PassingError, match="RequestTimeout"):
            update(source, store, cluster=distsub.Cluster(workers=0, watcher=Meddling(stages.append)))
        assert not waited_out
