import shutil
from urllib.parse import unquote

import lxml.html
import pytest
import trimesh

import distsub
from distsub.pipeline.pages import duplicates as pages
from tests.shapes.copies.parts import plate

pytestmark = pytest.mark.slow
FOLDER = "Profiles EN - EN10060 Round steel bars"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Five groups, the first of them with 15 members, and one pair of near copies."""
    folder = tmp_path_factory.mktemp("source") / FOLDER
    folder.mkdir()
    for number in range(5):
        trimesh.creation.box([1, 2, 3 + number]).export(bar := folder / f"{number} a.stl")
        for copy in range(1 if number else 14):
            shutil.copy(bar, folder / f"{number} b{copy:02d}.stl")
    for hole in (3, 4):
        plate(hole).export(folder / f"hole {hole}.stl")
    store = tmp_path_factory.mktemp("index")
    distsub.index(folder.parent, store, methods=["direct"])
    return store


def test_every_id_is_shown_whole_on_some_linked_page(store, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "MOST_ROWS", 2)
    found = distsub.duplicates(store, report=tmp_path / "a #1: report.html")
    first = lxml.html.fromstring((tmp_path / "a #1: report.html").read_bytes())
    links = sorted(set(first.xpath("//a/@href")))
    assert links == ["./a%20%231%3A%20report.page-2.html", "./a%20%231%3A%20report.page-3.html"]
    every_page = [first, *(lxml.html.fromstring((tmp_path / unquote(link)).read_bytes()) for link in links)]
    shown = {text for page in every_page for text in page.xpath("//figcaption/div/text() | //td/text()")}
    assert len(found["groups"]) == 5
    assert set(distsub.Index(store).ids) <= shown
    assert first.xpath("//h2/text()") == ["Groups", "Further members", "Near copies"]
    assert first.xpath("//h3/text()")[-1].startswith("up to 0.5 units apart")


def test_further_pages_of_an_earlier_report_are_removed(store, tmp_path):
    others = ["other.page-2.html", "report-2.html", "report.page-notes.html"]
    for name in [*others, "report.page-2.html", "report.page-17.html"]:
        (tmp_path / name).touch()
    distsub.duplicates(store, report=tmp_path / "report.html")
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", *others}


def test_a_stream_gets_everything_on_one_page(store, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "MOST_ROWS", 2)
    with (tmp_path / "out").open("wb") as stream:
        distsub.duplicates(store, report=f"/dev/fd/{stream.fileno()}")
    page = lxml.html.fromstring((tmp_path / "out").read_bytes())
    assert "Group 5: 2 files" in page.xpath("//h3/text()")
    assert not page.xpath("//a")
