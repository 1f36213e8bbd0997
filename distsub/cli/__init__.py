"""The command line. Results go to standard output; progress and messages to standard error."""

import atexit
import gc
import signal
import sys

import click

from distsub.cli.commands import OnDemand, makers
from distsub.cli.output import say
from distsub.errors import DistsubError, PassingError
from distsub.version import VERSION


@click.group(cls=OnDemand, makers=makers(), context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION)
def distsub() -> None:
    """Index, search and evaluate galleries of 3D models, faces and hands by subspace features."""


class _Stopped(SystemExit):
    """A signal, as an exception, so that leases are given up and workers stopped on the way out."""


def _stop(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)  # whoever repeats it will not wait for us to tidy up
    raise _Stopped(128 + number)


def main() -> None:
    # Imports make many objects and no garbage; searching them, at start and again at exit, took a sixth of a query.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _stop)
    try:
        distsub(prog_name="distsub")
    except _Stopped:
        say("stopped")
        raise
    except DistsubError as error:
        for line in str(error).split("\n"):
            say(f"error: {line}")
        sys.exit(error.status if isinstance(error, PassingError) else 1)
