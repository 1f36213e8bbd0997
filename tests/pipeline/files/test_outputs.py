import os
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import distsub
from distsub.pipeline.files.outputs import write_text
from tests.helpers import COMMAND


def test_a_named_pipe_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    with ThreadPoolExecutor() as pool:
        for name in ("pipe", "link"):
            received = pool.submit((tmp_path / "pipe").read_text)
            write_text(tmp_path / name, "a,b\n" * 100_000)
            assert received.result() == "a,b\n" * 100_000
    assert stat.S_ISFIFO((tmp_path / "link").stat().st_mode)


def test_a_terminal_is_written_to():
    ours, theirs = os.openpty()
    write_text(os.ttyname(theirs), "a,b")
    assert os.read(ours, 10) == b"a,b"
    os.close(ours)
    os.close(theirs)


def test_an_open_file_is_continued(tmp_path):
    with (tmp_path / "log").open("wb", buffering=0) as log:
        log.write(b"before\n")
        write_text(f"/dev/fd/{log.fileno()}", "a,b\n")
        log.write(b"after\n")
    assert (tmp_path / "log").read_text() == "before\na,b\nafter\n"


def test_a_pipe_without_a_reader_is_an_error_that_names_it():
    reader, writer = os.pipe()
    os.close(reader)
    with pytest.raises(distsub.DistsubError, match=f"cannot write /dev/fd/{writer}: Broken pipe"):
        write_text(f"/dev/fd/{writer}", "a,b\n")
    os.close(writer)


def test_a_link_stays_and_its_target_is_replaced(tmp_path):
    (tmp_path / "latest.csv").symlink_to("monday.csv")
    for text in ("made", "replaced"):
        write_text(tmp_path / "latest.csv", text, private=True)
        assert (tmp_path / "monday.csv").read_text() == text
    assert (tmp_path / "latest.csv").is_symlink()
    assert stat.S_IMODE((tmp_path / "monday.csv").stat().st_mode) == 0o600
    assert len(list(tmp_path.iterdir())) == 2


def test_a_loop_of_links_is_an_error(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(distsub.DistsubError, match="Too many levels of symbolic links"):
        write_text(tmp_path / "loop", "a,b\n")


@pytest.mark.slow
def test_a_command_writes_to_its_standard_streams(index, gallery, tmp_path):
    (tmp_path / "stdout").symlink_to("/dev/stdout")  # so that a fault replaces this link, and not the system's
    (tmp_path / "stderr").symlink_to("/dev/stderr")
    (tmp_path / "log").write_text("before\n")
    query = ["query", index, min(gallery.rglob("*.ply"))]
    distsub.query(*query[1:], csv=tmp_path / "plain.csv")
    with (tmp_path / "log").open("a") as log:
        command = [*COMMAND, *query, "--csv", tmp_path / "stdout", "--report", tmp_path / "stderr"]
        done = subprocess.run(command, stdout=log, stderr=subprocess.PIPE, text=True, check=True)
    assert (tmp_path / "log").read_text().startswith("before\n" + (tmp_path / "plain.csv").read_text())
    assert "<!doctype html>" in done.stderr.lower()
