import os
import shutil
import subprocess

import lxml.html
import pytest

import distsub
from tests.helpers import need

pytestmark = pytest.mark.slow
HOSTILE = "<script>document.title='run'<&script>\"'"


@pytest.fixture(scope="module")
def pages(gallery, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    source = shutil.copytree(gallery, folder / "source")
    (source / "chair-000").rename(source / HOSTILE)
    original = min((source / HOSTILE).iterdir())
    copy = shutil.copy(original, source / HOSTILE / "<img src=x onerror=alert(1)>.ply")
    distsub.index(source, folder / "index", methods=["equivariant", "pca"])
    distsub.query(folder / "index", copy, ids=[original.name], report=folder / "query.html")
    distsub.duplicates(folder / "index", report=folder / "duplicates.html")
    shutil.rmtree(source / "vase-000")  # their thumbnails come from the stored voxels
    distsub.evaluate(folder / "index", report=folder / "evaluate.html")
    return folder


@pytest.mark.parametrize("name", ["evaluate", "query", "duplicates"])
def test_a_browser_shows_names_as_text_and_needs_nothing_else(pages, name, tmp_path):
    need(browser := shutil.which("chromium"), "Chromium")
    quiet = (
        "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
        "--disable-sync"
    )
    flags = [
        "--headless",
        "--dump-dom",
        f"--user-data-dir={tmp_path}",
        *quiet.split(),
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    shown = subprocess.run(
        [browser, *flags, (pages / f"{name}.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    page = lxml.html.fromstring(shown.stdout)
    assert HOSTILE in page.text_content()
    assert not page.xpath("//script | //*[@onerror] | //*[@href]")
    assert len(page.xpath("//img")) >= 2
    assert all(source.startswith("data:image/png") for source in page.xpath("//@src"))


def test_the_evaluation_page_has_every_section(pages):
    page = lxml.html.parse(pages / "evaluate.html")
    sections = [
        "Scores",
        "Precision and recall",
        "Tier image",
        "Best queries",
        "Worst queries",
        "Scores by class",
        "Paired tests",
        "Basis shapes of pca",
    ]
    assert page.xpath("//h2/text()") == sections
    assert (pages / "evaluate.html").stat().st_size < 1e6
