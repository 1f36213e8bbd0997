"""A real Prefect server, as the tests see it."""

import os
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.helpers import ROOT, stack

#: Prefect's client tries these again, and so do we. Its server answers 503 whenever SQLite is busy.
_RETRIED = (408, 429, 502, 503)
#: Only how often things are looked at; no behaviour.
QUICK = {"PREFECT_WORKER_QUERY_SECONDS": "1", "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2"}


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
