"""The process of a temporary Prefect server. Its argument is the descriptor of a socket that is already listening."""

import os
import socket
import sys
import threading


def _exit_with_parent() -> None:
    """Only the parent holds the other end of standard input, so that closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def serve(descriptor: int) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()  # before the imports, which take seconds
    import uvicorn
    from prefect.server.api.server import create_app

    config = uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", lifespan="on")
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    serve(int(sys.argv[1]))
