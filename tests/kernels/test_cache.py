"""On a small package of kernels, with a copy of ours beside it that the tests can edit."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from distsub.kernels import cache, dependencies
from distsub.kernels.jit import kernel
from tests.helpers import ROOT

FILES = {
    "constants.py": "import numpy as np\nOFFSET = 100\nTABLE = np.array([1000, 0])\nUNUSED = 1\n",
    "steps.py": """
from distsub.kernels.jit import inline
import constants

@inline
def step(x):
    return 2 * x + constants.OFFSET
""",
    "main.py": """
import json, sys
import numpy as np
from distsub.kernels import simd
from distsub.kernels.jit import kernel
from constants import TABLE
from steps import step

@kernel
def total(values):
    vector = simd.load(values, 0)
    return step(simd.lane_sum(vector + vector) / simd.LANES) + TABLE[0]

if __name__ == "__main__":
    from main import total
    if sys.argv[1:]:
        print(flush=True)
        input()
    result = total(np.ones(16, np.float32))
    print(json.dumps([result, len(total.stats.cache_hits), "scipy.linalg" in sys.modules]))
""",
}
GENERIC = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}


@pytest.fixture
def project(tmp_path):
    shutil.copytree(ROOT / "distsub/kernels", tmp_path / "distsub/kernels", ignore=shutil.ignore_patterns("__pyc*"))
    (tmp_path / "distsub/__init__.py").touch()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def start(project, *arguments, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(project / "cache"), **variables}
    command = [sys.executable, "-B", "main.py", *arguments]
    return subprocess.Popen(command, cwd=project, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def outcome(process):
    """The kernel's result, and whether it came from the cache."""
    result, hits, imported_scipy = json.loads(process.communicate(b"\n")[0])
    assert not (hits and imported_scipy)
    return result, bool(hits)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
def test_a_kernel_is_compiled_again_exactly_when_its_code_changes(project):
    assert outcome(start(project)) == (1104, False)
    edit(project / "constants.py", "UNUSED = 1", "UNUSED = 2")
    assert outcome(start(project)) == (1104, True)
    edit(project / "constants.py", "OFFSET = 100", "OFFSET = 200")
    assert outcome(start(project)) == (1204, False)
    edit(project / "constants.py", "[1000,", "[2000,")
    assert outcome(start(project)) == (2204, False)

    waiting = start(project, "wait")  # as a worker that an upgrade overtakes
    waiting.stdout.readline()
    shutil.rmtree(project / "cache")
    edit(project / "steps.py", "2 * x", "3 * x")
    assert outcome(waiting) == (2204, False)
    assert outcome(start(project)) == (2206, False)

    edit(project / "distsub/kernels/simd.py", 'floats="fadd"', 'floats="fsub"')
    assert outcome(start(project)) == (2200, False)


@pytest.mark.slow
def test_unlike_processors_that_compile_at_once_each_get_their_own_code(project):
    for from_cache in (False, True):
        processes = [start(project), start(project, **GENERIC), start(project)]
        outcomes = [outcome(process) for process in processes]
        assert [result for result, _ in outcomes] == [1104] * 3
        assert outcomes[1][1] == from_cache
    assert len(list((project / "cache").rglob("*.*"))) == 2


def doubled(x):
    return 2 * x


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.slow
def test_a_torn_file_is_compiled_again_and_old_ones_go(folder, monkeypatch):
    assert kernel(doubled)(1) == 2
    [path] = folder.rglob("*.kernel")
    for damage in (b"", path.read_bytes()[:-100]):
        path.write_bytes(damage)
        again = kernel(doubled)
        assert (again(2), len(again.stats.cache_hits)) == (4, 0)

    monkeypatch.setattr(cache, "MOST_FILES", 3)
    for age in range(1, 6):
        path.with_name(f"{age}.kernel").touch()
        os.utime(path.with_name(f"{age}.kernel"), (100 - age, 100 - age))
    assert kernel(doubled)(1.5) == 3
    assert sorted(each.name.partition(".")[0] for each in path.parent.iterdir()) == ["1", "test_cache", "test_cache"]


@pytest.mark.slow
def test_a_folder_that_cannot_be_written_is_no_error(folder):
    compiled = kernel(doubled)
    shutil.rmtree(compiled.stats.cache_path)
    folder.rmdir()
    folder.touch()
    assert compiled(1) == 2


def test_enclosed_and_default_constants_count_to_the_last_bit():
    def made(enclosed, default):
        return lambda x=default: x + enclosed

    table = np.zeros(5000)
    changed = table.copy()
    changed[2500] = 1e-300
    cases = [(table, 1), (changed, 1), (table, 1.0), ((table, 1), 1), ((changed, 1), 1), (np.float32, 1), (np.int32, 1)]
    assert len({dependencies.digest(made(*case)) for case in cases * 2}) == len(cases)
