import fcntl
import importlib
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import settings

import distsub
from tests.helpers import SHARED, need, stack

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# No test may reach a cloud, or a server of the developer's, through inherited settings.
for name in [name for name in os.environ if name.startswith(("AWS_", "PREFECT_", "DASK_"))]:
    del os.environ[name]
os.environ["PATH"] = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"  # noqa: PTH120
os.environ["DO_NOT_TRACK"] = "1"


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """The real test data, unpacked once for all processes. Not to be changed."""
    need((SHARED / "data/unpack").exists(), "the shared test data")
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "data"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            subprocess.run(["bash", SHARED / "data/unpack", folder.with_suffix(".new")], check=True)
            folder.with_suffix(".new").rename(folder)
    return folder


@pytest.fixture(scope="session")
def oracle():
    need((SHARED / "reference").exists(), "the shared reference code")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(SHARED / "reference")
        patch.setattr(sys, "dont_write_bytecode", True)
        names = ("geometry", "equivariant", "thesis", "scores", "run_psb")
        return SimpleNamespace(**{name: importlib.import_module(name) for name in names})


@pytest.fixture(scope="session")
def gallery(tmp_path_factory):
    """96 synthetic meshes in 8 classes. Not to be changed."""
    folder = tmp_path_factory.mktemp("gallery")
    distsub.synth(folder, count=96, classes=8, seed=1, difficulty=2.5)
    return folder


@pytest.fixture(scope="session")
def index(gallery, tmp_path_factory):
    """Its index. Not to be changed."""
    folder = tmp_path_factory.mktemp("index")
    distsub.index(gallery, folder, methods=["equivariant", "ica:dimension=12", "direct"])
    return folder


@pytest.fixture
def repository(gallery, tmp_path):
    """A copy of the gallery to change."""
    return shutil.copytree(gallery, tmp_path / "repository")


@pytest.fixture(scope="session")
def large_gallery(tmp_path_factory):
    """Enough work that a run can be caught in the middle."""
    folder = tmp_path_factory.mktemp("large")
    distsub.synth(folder, count=1200, classes=24, seed=2)
    return folder


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    need(shutil.which("weed"), "SeaweedFS")
    with stack(tmp_path_factory.mktemp("s3"), "s3") as (environment, _):
        yield environment


@pytest.fixture
def s3(s3_environment, monkeypatch, request):
    """A prefix of its own on a loopback S3 server, with that server's endpoint and keys set."""
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://distsub/{request.node.originalname}"
