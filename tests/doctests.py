"""How the package's own modules are collected. Their examples run beside a small gallery, `models`, and its `index`."""

import importlib
import os
import shutil

import pytest
import trimesh

import distsub


@pytest.fixture(scope="session")
def _examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    distsub.synth(folder / "models", count=48, classes=4)
    distsub.index(folder / "models", folder / "index")
    distsub.synth(folder / "faces", kind="face", count=18, classes=6)
    distsub.index(folder / "faces", folder / "face-index", kind="face")
    return folder


def _uses_a_gallery(item):
    return isinstance(item, pytest.DoctestItem) and any("distsub." in each.source for each in item.dtest.examples)


def pytest_ignore_collect(collection_path):
    """Open CASCADE needs the system's libGL, which pip cannot install. Without it, its modules cannot be imported."""
    if collection_path.name in ("brep.py", "iges.py", "step.py", "test_cad.py") and not os.environ.get(
        "DISTSUB_NO_SKIPS"
    ):
        try:
            importlib.import_module("OCP.STEPControl")
        except ImportError:
            return True
    return None


def pytest_collection_modifyitems(items):
    for item in filter(_uses_a_gallery, items):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _in_the_examples_folder(request, doctest_namespace):
    if _uses_a_gallery(request.node):
        doctest_namespace |= {"distsub": distsub, "trimesh": trimesh}
        copy = request.getfixturevalue("tmp_path") / "examples"
        shutil.copytree(request.getfixturevalue("_examples"), copy)
        request.getfixturevalue("monkeypatch").chdir(copy)
