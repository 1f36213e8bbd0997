"""However a command ends, it says so in a line or two, with no traceback."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

import distsub
from tests.helpers import COMMAND, run, stack, wait_until

pytestmark = pytest.mark.slow
#: The command, with a local cluster however small the work.
ON_A_CLUSTER = [
    sys.executable,
    "-c",
    "import distsub.cli, distsub.runtime.cluster as c; c.START_SECONDS = 0; distsub.cli.main()",
]
#: The command, with a Dask client that is still closing by itself when we close it.
SLOW_TO_CLOSE = [
    sys.executable,
    "-c",
    "import asyncio, distributed.core as core, distsub.cli; pauses = iter([30]); close = core.ConnectionPool.close\n"
    "async def slowly(pool): await asyncio.sleep(next(pauses, 0)); await close(pool)\n"
    "core.ConnectionPool.close = slowly; distsub.cli.main()",
]


def in_the_middle(command, source, index, *options, **more):
    """A run, in a process group of its own as under a shell, that has stored its first batch."""
    # A suite that was started in the background inherits an ignored SIGINT, which the command would respect.
    words = ["env", "--default-signal=INT", *command, "index", source, index, *options]
    process = psutil.Popen(words, stderr=subprocess.PIPE, text=True, process_group=0, **more)
    wait_until(lambda: any(index.glob("pending/*.json")) or process.poll() is not None, 300)
    return process


@pytest.mark.parametrize("command", [COMMAND, ON_A_CLUSTER], ids=["threads", "cluster"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "terminated"])
def test_a_stopped_run_tidies_up(large_gallery, tmp_path, command, number):
    process = in_the_middle(command, large_gallery, tmp_path / "index", "--workers", "2")
    family = process.children(recursive=True)
    os.killpg(process.pid, number)
    _, messages = process.communicate(timeout=120)
    assert "Traceback" not in messages
    assert (process.returncode, messages.splitlines()[-1]) == (128 + number, "stopped")
    assert not any(tmp_path.glob("index/leases/*"))
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family), 60)


@pytest.mark.parametrize("command", [COMMAND, SLOW_TO_CLOSE], ids=["plain", "slow to close"])
def test_a_killed_scheduler_is_a_passing_fault(large_gallery, tmp_path, command):
    with stack(tmp_path / "dask", "dask", WORKERS="1") as (environment, services):
        quick = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s"}
        options = ("--scheduler", environment["DISTSUB_SCHEDULER"])
        process = in_the_middle(
            command, large_gallery, tmp_path / "index", *options, env=os.environ | environment | quick
        )
        [scheduler] = [each for each in psutil.Process(services.pid).children() if "scheduler" in each.cmdline()]
        scheduler.kill()
        _, messages = process.communicate(timeout=180)
    assert "Traceback" not in messages, messages
    assert process.returncode == 75
    assert messages.splitlines()[-1].startswith("error: lost the Dask scheduler")


@pytest.mark.parametrize(
    ("redirection", "messages"),
    [
        (">/dev/full", "error: cannot write the result to standard output: No space left on device\n"),
        ("--json >/dev/full", "error: cannot write the result to standard output: No space left on device\n"),
        (">&-", "error: cannot write the result: standard output is closed\n"),
        ("| true", ""),
    ],
)
def test_a_full_or_closed_standard_output(index, redirection, messages):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", f"distsub info {index} {redirection}"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, messages)


def test_a_metric_that_does_not_fit_its_features(tmp_path):
    distsub.synth(tmp_path / "faces", kind="face", count=9, classes=3)
    command = ("index", tmp_path / "faces", tmp_path / "index", "--kind", "face", "--method")
    done = run(*command, "face:metric=points", status=1)
    assert done.stderr.startswith("error: the metric points is for features that are 3D points")
    assert done.stderr.count("\n") == 1
    run(*command, "normals:metric=points")
