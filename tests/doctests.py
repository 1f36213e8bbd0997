"""The examples in docstrings run in a folder with a small gallery, `models`, and its `index`."""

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
