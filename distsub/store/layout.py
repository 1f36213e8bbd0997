"""Where things lie in an index, and how they are named."""

import re
import secrets
import time

DATA = "data"
VERSIONS = "versions"
PENDING = "pending"
LEASES = "leases"
SCRATCH = "scratch"
#: A copy of the latest manifest, for a repair to fall back on.
SPARE_MANIFEST = "spare-manifest.json"
#: What `new_name` gives.
NAME = re.compile(r"\d+-[a-z]+-[0-9a-f]+")


def new_name(label: str) -> str:
    """A name that no other writer picks. It starts with the time, by which `prune` knows an orphan's age."""
    return f"{int(time.time())}-{label}-{secrets.token_hex(6)}"


def named_at(name: str) -> int:
    """When `new_name` gave this name, in seconds since the epoch."""
    return int(name.partition("-")[0])
