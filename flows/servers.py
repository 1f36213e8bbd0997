"""The Prefect server that a command talks to: the user's own, or a temporary one."""

import atexit
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_UI_URL,
    get_current_settings,
    temporary_settings,
)

from distsub.errors import DistsubError, PassingError

from . import temporary_server

#: How long a temporary server has to record the last events of a run.
_STOP_SECONDS = 5


@contextmanager
def standing_server() -> Iterator[SyncPrefectClient]:
    if not get_current_settings().api.url:
        raise DistsubError("this needs a Prefect server that keeps running; set PREFECT_API_URL")
    try:
        with get_client(sync_client=True) as client:
            yield client
    except httpx.HTTPStatusError as error:
        raise DistsubError(
            f"the Prefect server answered {error.response.status_code}; check PREFECT_API_URL and "
            "PREFECT_API_AUTH_STRING"
        ) from None
    except httpx.HTTPError as error:
        raise PassingError(f"cannot reach the Prefect server at PREFECT_API_URL: {error}") from None


def _launch(listener: socket.socket, password: str, log: IO[bytes]) -> "subprocess.Popen[bytes]":
    settings = get_current_settings().to_environment_variables(exclude_unset=True)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", temporary_server.__name__, str(listener.fileno())],
        pass_fds=[listener.fileno()],
        env=os.environ | settings | {"PREFECT_SERVER_API_AUTH_STRING": password},
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        start_new_session=True,  # after Ctrl-C it must still record how the run ended
    )


def _stop(server: "subprocess.Popen[bytes]") -> None:
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(_STOP_SECONDS)
    server.kill()
    server.wait()


def _last_line(log: IO[bytes]) -> str:
    log.seek(0)
    lines = log.read().decode(errors="replace").splitlines()
    errors = [line for line in lines if "Error: " in line]
    return (errors or lines or ["it gave no cause"])[-1]


@cache
def _temporary() -> tuple[str, str]:
    """The address and the password of a server that lasts as long as this process.

    Prefect's own has no password, and outlives a process that is killed.
    """
    password = f"distsub:{secrets.token_hex(20)}"
    seconds = get_current_settings().server.ephemeral.startup_timeout_seconds
    with tempfile.TemporaryFile() as log:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            server = _launch(listener, password, log)
        atexit.register(_stop, server)
        try:
            httpx.get(f"{url}/health", timeout=seconds, trust_env=False)  # it waits in the socket's queue till then
        except httpx.TimeoutException:
            _stop(server)
            raise PassingError(
                f"the temporary Prefect server did not start within {seconds} s; try again, or raise "
                "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"
            ) from None
        except httpx.TransportError:
            _stop(server)
            raise DistsubError(f"the temporary Prefect server could not start: {_last_line(log)}") from None
    return url, password


@contextmanager
def any_server() -> Iterator[SyncPrefectClient]:
    """Within this block, flows run on the user's server or, if none is set, on a temporary one."""
    updates: dict[Any, str] = {}
    if not get_current_settings().api.url:
        url, password = _temporary()
        updates = {PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: password, PREFECT_UI_URL: ""}  # it has no pages
    with temporary_settings(updates), standing_server() as client:
        yield client
