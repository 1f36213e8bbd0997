import os
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from distsub.pipeline.files import trees
from distsub.pipeline.files.exploring import in_turn
from distsub.pipeline.files.source import Source
from distsub.store import s3 as clients
from distsub.store.storage import Storage

#: Large folders, many small ones, a flat stretch, and names that sort on either side of a slash.
NAMES = sorted(
    [f"large/{folder}/{number}.stl" for folder in ("a", "a-b", "a0") for number in range(25)]
    + [f"small/{number}/part.stl" for number in range(30)]
    + [f"flat/{number}.stl" for number in range(45)]
    + ["large/a.stl", "top.stl"]
)


def listed(location):
    return list(Source.at(location).scan(lambda name: name.endswith(".stl")))


def test_folders_that_answer_slowly_are_listed_side_by_side(tmp_path, monkeypatch):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.setattr(trees, "_STAMPS_A_JOB", 7)
    assert listed(tmp_path) == NAMES
    scandir, threads = os.scandir, set()

    def as_over_a_network(path):
        threads.add(threading.get_ident())
        time.sleep(0.01)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", as_over_a_network)
    assert listed(tmp_path) == NAMES
    assert len(threads) > 4


def test_a_job_that_fails_ends_the_listing():
    def refused():
        raise PermissionError

    with pytest.raises(PermissionError):
        list(in_turn(deque([int, refused, int]), remote=True))


def test_a_folder_is_entered_once_and_by_its_real_name(tmp_path):
    for folder in ("source/z/deep", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "part.stl").touch()
    for link, target in {"a": "source/z", "zz": "elsewhere", "z/c": "elsewhere", "z/deep/up": "source"}.items():
        (tmp_path / "source" / link).symlink_to(tmp_path / target)
    assert listed(tmp_path / "source") == ["z/deep/part.stl", "zz/part.stl"]


@pytest.mark.slow
def test_a_prefix_is_listed_whole_by_folders_and_by_pages(s3, monkeypatch):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: Storage.at(s3).put(name, b"x"), NAMES))
    first_page, prefixes = clients.first_page, []
    monkeypatch.setattr(clients, "first_page", lambda url, prefix: prefixes.append(prefix) or first_page(url, prefix))
    monkeypatch.setattr(clients, "_PAGE_KEYS", 10)
    monkeypatch.setattr(clients, "_MOST_FOLDERS_A_PAGE", 3)
    assert listed(f"{s3}/large") == [name.removeprefix("large/") for name in NAMES if name.startswith("large/")]
    assert sorted(prefixes) == ["", "a", "a-b", "a0"]
    assert listed(s3) == NAMES
    assert not any(prefix.startswith("small/") for prefix in prefixes)
    prefixes.clear()
    monkeypatch.setattr(clients, "_MOST_CHILDREN", 2)
    assert listed(s3) == NAMES
    assert prefixes == [""]


def test_a_key_that_starts_with_a_slash_does_not_make_a_bucket_a_folder_of_itself(monkeypatch):
    """SeaweedFS cannot hold such a key, so this gives what obstore makes of S3's answer."""
    keys = [{"path": f"a/{number}.stl", "size": 1, "e_tag": "x"} for number in range(1000)]
    answer = {"common_prefixes": ["", "a"], "objects": []}
    client = SimpleNamespace(list=lambda *_, **__: [keys], list_with_delimiter=lambda _: answer)
    monkeypatch.setattr(clients, "client", lambda _: client)
    monkeypatch.setattr(clients, "_is_wide", lambda *_: False)
    page = clients.first_page("s3://bucket", "")
    assert len(page.objects) == 1000
    assert [job() for job in page.further] == [([], [])]
