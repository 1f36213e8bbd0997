import atexit
import json
import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import distsub
from distsub.geometry.mesh import Mesh
from distsub.runtime.cluster import Watcher

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("DISTSUB_SHARED", ROOT.parent / "shared"))
COMMAND = [sys.executable, "-m", "distsub"]

# An L-shaped bracket, with its concave ends as single polygons.
_OUTLINE = [(5, 1), (1, 1), (1, 3), (0, 3), (0, 0), (5, 0)]
BRACKET_VERTICES = np.array([(x, y, z) for z in (0, 2) for x, y in _OUTLINE], float)
BRACKET_POLYGONS = [[*range(6)], [*range(6, 12)], *([i, (i + 1) % 6, (i + 1) % 6 + 6, i + 6] for i in range(6))]
BRACKET_AREA = 46


class Meddling(Watcher):
    """Does something as each stage starts, and again after its first task."""

    def __init__(self, before=lambda name: None, during=lambda name: None):
        self.before, self.during, self.name = before, during, ""

    def stage(self, name, work):
        self.name, self.fresh = name, True
        self.before(name)
        return work()

    def progress(self, done, total):
        if self.fresh and done < total:
            self.fresh = False
            self.during(self.name)


def need(available, what):
    if not available:
        (pytest.fail if os.environ.get("DISTSUB_NO_SKIPS") else pytest.skip)(f"needs {what}")


def run(*arguments, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr
    return done


def run_json(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return outcome


_PORTS_A_BLOCK = 10
_reservations = ExitStack()
atexit.register(_reservations.close)


def free_ports():
    """The first of nine ports that are free, as are those 10000 higher.

    The tenth stays bound while this process lives, so that no other test is given them before a server has them.
    """
    for first in range(12000, 22000, _PORTS_A_BLOCK):
        *usable, last = range(first, first + _PORTS_A_BLOCK)
        with suppress(OSError), ExitStack() as reservation:
            reservation.enter_context(socket.socket()).bind(("127.0.0.1", last))
            for port in (*usable, *(port + 10000 for port in usable)):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            _reservations.enter_context(reservation.pop_all())
            return first
    raise OSError("no free ports")


@contextmanager
def stack(folder, *parts, **settings):
    """Parts of the real stack, by the deployment script: the variables that clients need, and its process."""
    environment = os.environ | {"PORT": str(free_ports())} | settings
    process = subprocess.Popen([ROOT / "deploy/stack.sh", folder, *parts], env=environment, stdout=subprocess.DEVNULL)
    try:
        wait_until(lambda: (folder / "env").exists() or process.poll() is not None, 600)
        assert process.poll() is None, f"the stack did not start; its logs are in {folder}"
        lines = (shlex.split(line)[1] for line in (folder / "env").read_text().splitlines())
        yield dict(line.split("=", 1) for line in lines), process
    finally:
        process.terminate()
        process.wait()


def features(index, method="equivariant", **options):
    return distsub.open_index(index, **options)[f"{method}_features"].to_numpy()


def as_mesh(mesh):
    return Mesh.checked(mesh.vertices, mesh.faces)


def as_trimesh(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)


def moved(mesh, seed=0, scale=1.0, mirror=False):
    rng = np.random.default_rng(seed)
    linear = Rotation.random(rng=rng).as_matrix() * [1, 1, -1 if mirror else 1] * scale
    return trimesh.Trimesh(mesh.vertices @ linear.T + rng.normal(size=3) * scale, mesh.faces, process=False)


def scanned(mesh, count=10_000, seed=0, noise=0.01, cut=0.0):
    """Points drawn by area, in the mesh's coordinates. A plane cuts a share off, and noise is in mean radii."""
    rng = np.random.default_rng(seed)
    points, _ = trimesh.sample.sample_surface(mesh, count, seed=seed)
    radius = np.linalg.norm(points - points.mean(0), axis=1).mean()
    heights = points @ rng.normal(size=3)
    kept = np.asarray(points[heights <= np.quantile(heights, 1 - cut)])
    return kept + rng.normal(0, noise * radius, kept.shape)


def turned(points, seed=0):
    return Rotation.random(rng=seed).apply(points)


def share_found(found, true):
    return np.mean([len(set(ours) & set(theirs)) for ours, theirs in zip(found, true, strict=True)]) / true.shape[1]


def snapshot_of(folder):
    """Every file under a folder, to show that nothing changed."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
