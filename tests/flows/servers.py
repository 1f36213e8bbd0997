"""A real Prefect server, as the tests see it."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

import distsub
from tests.helpers import ROOT, free_ports, stack, wait_until

#: Prefect's client tries these again, and so do we. Its server answers 503 whenever SQLite is busy.
_RETRIED = (408, 429, 502, 503)
#: Only how often things are looked at; no behaviour.
QUICK = {"PREFECT_WORKER_QUERY_SECONDS": "1", "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5"}
#: In seconds, for a busy machine.
PATIENCE = 400


@dataclass
class Server:
    environment: dict[str, str]

    @property
    def home(self):
        return Path(self.environment["PREFECT_HOME"])

    def post(self, path, **body):
        url = f"{self.environment['PREFECT_API_URL']}/{path}"
        auth = tuple(self.environment["PREFECT_API_AUTH_STRING"].split(":"))
        for _ in range(60):
            response = httpx.post(url, json=body, auth=auth, timeout=120)
            if response.status_code not in _RETRIED:
                break
            time.sleep(1)
        return response.raise_for_status().json()

    def artifacts(self, key_or_type):
        """Newest first."""
        every = self.post("artifacts/filter", sort="CREATED_DESC")
        return [each["data"] for each in every if key_or_type in (each["key"], each["type"])]

    def deploy(self):
        command = ["prefect", "--no-prompt", "deploy", "--prefect-file", ROOT / "deploy/prefect.yaml", "--all"]
        subprocess.run(command, env=self.environment, cwd=self.home, check=True, capture_output=True)


@contextmanager
def from_script(folder):
    """A server and a worker, brought up by the deployment script."""
    with stack(folder, "prefect", **QUICK) as (environment, _):
        yield Server(os.environ | environment)


class Service:
    """A program of Prefect's own that a test can kill, with all that it started, and start again."""

    def __init__(self, command, environment, log):
        self._command = command
        self._environment = environment
        self._log = log
        self._process = None

    def start(self):
        if self._process is None:
            with self._log.open("a") as log:
                options = {"stdout": log, "stderr": log, "cwd": self._log.parent}
                self._process = psutil.Popen(self._command, env=self._environment, **options)

    def kill(self):
        if self._process is None:
            return
        self._process.suspend()  # or it might start another child, or report those that die
        for process in (*self._process.children(recursive=True), self._process):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        self._process = None


class PlainServer(Server):
    """A server and a worker as a user starts them, with none of the settings of our deployment files."""

    def __init__(self, folder):
        port = str(free_ports())
        own = {
            "PREFECT_HOME": str(folder),
            "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
            "PREFECT_API_AUTH_STRING": "test:secret",
            "PREFECT_SERVER_API_AUTH_STRING": "test:secret",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        }
        super().__init__(os.environ | QUICK | own)
        serve = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", port]
        work = ["prefect", "worker", "start", "--pool", "distsub", "--type", "process"]
        self.api = Service(serve, self.environment, folder / "server.log")
        self.worker = Service(work, self.environment, folder / "worker.log")

    def _is_healthy(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.environment['PREFECT_API_URL']}/health").is_success

    def start(self):
        """Whichever of the two is not running."""
        self.api.start()
        wait_until(self._is_healthy, PATIENCE)
        self.worker.start()

    def kill(self):
        self.worker.kill()
        self.api.kill()


def files_naming(name, folder):
    """Those that hold the name anywhere, in any letter case. A database's journal and free pages count."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert any(path.name == "prefect.db" for path in files)
    return [path for path in files if name.lower().encode() in path.read_bytes().lower()]


def people(folder, names, each):
    """A gallery of procedural faces, with a folder for each name."""
    distsub.synth(folder, kind="face", count=each * len(names), classes=len(names))
    for person, name in zip(sorted(folder.glob("s*/")), names, strict=True):
        person.rename(folder / name)
    return folder
