import io
import shutil
import struct
import subprocess
import tracemalloc
import warnings
import zipfile
import zlib

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

import distsub
from distsub import limits
from distsub.errors import BadFileError
from distsub.pipeline.files import zip_cache
from distsub.pipeline.files.source import Source, _members_or_fault
from distsub.pipeline.files.trees import Bucket, Folder
from distsub.pipeline.files.zips import read_members
from distsub.store.storage import Storage
from tests.helpers import features, need, run_json

TEXT = b"solid part\n" * 50
METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
#: Where a directory entry has these fields, and in which form.
FIELDS = {"flags": (8, "<H"), "method": (10, "<H"), "size": (24, "<I"), "disk": (34, "<H"), "start": (42, "<I")}


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive, warnings.catch_warnings(action="ignore"):
        for name, data in members.items() if isinstance(members, dict) else members:
            archive.writestr(name, data)
    return buffer.getvalue()


def with_last_entry(data, **values):
    changed = bytearray(data)
    for field, value in values.items():
        offset, form = FIELDS[field]
        struct.pack_into(form, changed, data.rindex(b"PK\x01\x02") + offset, value)
    return bytes(changed)


def unzipped(data):
    """Each member's bytes, or why there are none."""

    def read_range(start, stop):
        return data[start:stop]

    outcomes = {}
    for path, member in read_members(read_range, len(data)).items():
        try:
            outcomes[path] = member.read(read_range)
        except BadFileError as error:
            outcomes[path] = str(error)
    return outcomes


def is_stl(name):
    return name.endswith(".stl")


def reasons(result):
    return {problem["id"]: problem["reason"] for problem in result["failed"]}


@pytest.fixture
def meshes(gallery):
    return {path.relative_to(gallery).as_posix(): path.read_bytes() for path in sorted(gallery.rglob("*.ply"))[::12]}


@pytest.fixture
def ranges(monkeypatch):
    """The names of the files that this process reads parts of."""
    names = []
    for tree in (Folder, Bucket):

        def read_range(self, name, *rest, original=tree.read_range):
            names.append(name)
            return original(self, name, *rest)

        monkeypatch.setattr(tree, "read_range", read_range)
    return names


@pytest.mark.parametrize("method", METHODS)
def test_members_read_as_they_were_packed(method):
    members = {"a/b.stl": TEXT, "empty.stl": b"", "noise.stl": np.random.default_rng(0).bytes(200_000)}
    assert unzipped(zipped({"a/": b"", **members}, method)) == members
    assert unzipped(b"#!/bin/sh\n" + zipped(members, method)) == members


@pytest.mark.parametrize("options", [[], ["-fz"], ["-fd"], ["-Z", "bzip2"]])
def test_info_zips_files_are_read(tmp_path, options):
    need(shutil.which("zip"), "Info-ZIP")
    (tmp_path / "Düse.stl").write_bytes(TEXT)
    subprocess.run(["zip", "-q", *options, "a.zip", "Düse.stl"], cwd=tmp_path, check=True)
    assert unzipped((tmp_path / "a.zip").read_bytes()) == {"Düse.stl": TEXT}


@pytest.mark.parametrize(
    ("stored", "path"),
    [
        (b"files\\part.stl", "files/part.stl"),
        (b"/files//./part.stl", "files/part.stl"),
        (b"../../part.stl", "part.stl"),
        (b"a/../part.stl", "part.stl"),
        ("Düse.stl".encode(), "Düse.stl"),
        ("Düse.stl".encode("cp437"), "Düse.stl"),
    ],
)
def test_names_become_plain_paths(stored, path):
    stand_in = "x" * len(stored)
    assert unzipped(zipped({stand_in: TEXT}).replace(stand_in.encode(), stored)) == {path: TEXT}


def test_the_unicode_field_gives_the_name():
    info = zipfile.ZipInfo("__.stl")
    field = struct.pack("<BI", 1, zlib.crc32(b"__.stl")) + "部品.stl".encode()
    info.extra = struct.pack("<HH", 0x7075, len(field)) + field
    assert unzipped(zipped([(info, TEXT)])) == {"部品.stl": TEXT}


def test_a_repeated_name_is_refused_only_if_its_contents_differ():
    found = unzipped(zipped([("same.stl", TEXT), ("same.stl", TEXT), ("a/b.stl", TEXT), ("a\\b.stl", b"other")]))
    assert found == {"same.stl": TEXT, "a/b.stl": "is in its ZIP file more than once, with different contents"}


@pytest.mark.parametrize(
    ("values", "cause"),
    [({"flags": 1}, "password"), ({"method": 9}, "Deflate64"), ({"method": 7}, "method 7"), ({"size": 9}, "damaged")],
)
def test_a_member_fails_alone(values, cause):
    found = unzipped(with_last_entry(zipped({"good.stl": TEXT, "bad.stl": TEXT}), **values))
    assert found["good.stl"] == TEXT
    assert cause in found["bad.stl"]


def test_a_link_is_not_taken_for_a_mesh():
    info = zipfile.ZipInfo("link.stl")
    info.external_attr = 0o120777 << 16
    assert "symbolic link" in unzipped(zipped([(info, b"part.stl")]))["link.stl"]


@pytest.mark.parametrize("method", METHODS[1:])
def test_a_bomb_that_lies_about_its_size_takes_no_memory(method):
    bomb = with_last_entry(zipped({"bomb.stl": bytes(16 << 20)}, method), size=1000)
    tracemalloc.start()
    found = unzipped(bomb)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "damaged" in found["bomb.stl"]
    assert peak < 10 << 20  # LZMA's dictionary takes 8


def test_whole_files_are_refused_with_the_cause(monkeypatch):
    data = zipped({"a.stl": TEXT, "b.stl": TEXT})
    with pytest.raises(BadFileError, match="bytes when unpacked; the limit"):
        unzipped(with_last_entry(data, size=4_000_000_000))
    with pytest.raises(BadFileError, match="split"):
        unzipped(with_last_entry(data, disk=1))
    monkeypatch.setattr(limits, "ZIP_MEMBERS", 1)
    with pytest.raises(BadFileError, match="has 2 members; the limit is 1"):
        unzipped(data)


def test_a_cut_anywhere_is_seen_even_after_an_inner_zip():
    data = zipped({"a.stl": b"a", "inner.3mf": zipped({"model.stl": b"b"}), "c.stl": b"c"}, zipfile.ZIP_STORED)
    for length in range(1, len(data)):
        with pytest.raises(BadFileError, match="cut short"):
            unzipped(data[:length])


@given(st.sampled_from(METHODS), st.integers(0, 1000))
def test_damage_never_gives_other_bytes_or_another_error(method, seed):
    rng = np.random.default_rng(seed)
    data = np.frombuffer(zipped({"a.stl": TEXT, "b.stl": TEXT}, method), np.uint8).copy()
    data[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
    try:
        outcomes = list(unzipped(data.tobytes()).values())
    except BadFileError as error:
        outcomes = [str(error)]
    assert all(outcome == TEXT or isinstance(outcome, str) for outcome in outcomes)


def test_the_directory_is_read_once_for_all_members(tmp_path, ranges):
    members = {f"{number}.stl": b"%d" % number for number in range(50)}
    (tmp_path / "a.ZIP").write_bytes(zipped(members))
    source = Source.at(tmp_path)
    assert {name.removeprefix("a.ZIP/"): source.read(name) for name in source.scan(is_stl)} == members
    assert len(ranges) == 1 + len(members)


def test_a_folder_may_be_called_zip_and_a_link_may_lead_to_one(tmp_path):
    (tmp_path / "folder.zip").mkdir()
    (tmp_path / "folder.zip/part.stl").write_bytes(TEXT)
    (tmp_path / "folder.zip/a.zip").write_bytes(zipped({"part.stl": b"member"}))
    (tmp_path / "link.zip").symlink_to("folder.zip/a.zip")
    source = Source.at(tmp_path)
    assert {name: source.read(name) for name in source.scan(is_stl)} == {
        "folder.zip/part.stl": TEXT,
        "folder.zip/a.zip/part.stl": b"member",
        "link.zip/part.stl": b"member",
    }
    assert source.identity("link.zip/part.stl") == source.identity("folder.zip/a.zip/part.stl")


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    if request.param == "s3":
        return Storage.at(request.getfixturevalue("s3"))
    (tmp_path / "source").mkdir()
    return Storage.at(tmp_path / "source")


@pytest.mark.slow
def test_the_nights_of_a_zip(place, meshes, index, tmp_path, ranges):
    store = tmp_path / "index"
    first, second, *_ = meshes

    def night(*keys, **options):
        result = distsub.index(place.url, store, workers=0, **options)
        return [reasons(result) if key == "failed" else result[key] for key in keys]

    place.put("new/download.zip", zipped({**meshes, "README.txt": b"x", f"__MACOSX/._{first}": b"x"}))
    place.put("pictures.zip", zipped({"a.png": b"x"}))
    unsupported = {".png": 1, ".txt": 1}
    options = {"basis": index, "methods": ["equivariant"]}
    assert night("models", "failed", "unsupported", **options) == [8, {}, unsupported]
    np.testing.assert_allclose(features(store), features(index)[::12], atol=1e-6)

    _members_or_fault.cache_clear()  # as in a new process
    ranges.clear()
    assert night("models", "described", "unsupported") == [8, 0, unsupported]
    assert ranges == []

    (store / zip_cache.KEY).write_bytes(b"torn")
    assert night("models", "described") == [8, 0]

    meshes[first] = trimesh.creation.box().export(file_type="ply")
    del meshes[second]
    whole = zipped(meshes)
    place.put("new/download.zip", whole)
    assert night("changed", "removed", "described") == [1, 1, 1]

    place.put("loose.ply", meshes[first])
    for number in range(12):  # so that the stale models are not most of the gallery
        place.put(f"{number}.ply", trimesh.creation.box([1, 2, 3 + number]).export(file_type="ply"))
    night()
    place.put("new/download.zip", whole[: len(whole) // 2])
    for _ in range(2):
        models, removed, failed = night("models", "removed", "failed")
        assert (models, removed, len(failed)) == (20, 0, 8)
        assert failed["new/download.zip"] == "is cut short, damaged or not a ZIP file"
        assert failed[f"new/download.zip/{first}"].startswith("is in new/download.zip, which is cut short")

    place.put("new/download.zip", whole)
    assert night("models", "described", "failed") == [20, 0, {}]
    assert distsub.duplicates(store, workers=0)["groups"] == [["loose.ply", f"new/download.zip/{first}"]]
    [answer] = distsub.query(store, f"{place.url}/new/download.zip/{list(meshes)[-1]}")
    assert answer["matches"][0]["id"] == f"new/download.zip/{list(meshes)[-1]}"

    place.remove("new/download.zip")
    place.remove("pictures.zip")
    assert night("models", confirm_removals=True) == [13]
    assert not (store / zip_cache.KEY).exists()


@pytest.mark.slow
def test_every_verb_reads_members(meshes, tmp_path):
    source, store = tmp_path / "source", tmp_path / "index"
    source.mkdir()
    box = trimesh.creation.box([1, 2, 3])
    scene = trimesh.exchange.gltf.export_gltf(box, merge_buffers=True)
    members = {
        "box/box.gltf": scene["model.gltf"].replace(b"gltf_buffer.bin", b"../gltf_buffer.bin"),
        "gltf_buffer.bin": scene["gltf_buffer.bin"],
        "escape.gltf": scene["model.gltf"].replace(b"gltf_buffer.bin", b"../gltf_buffer.bin"),
        "inner.zip": zipped(meshes),
        "drafts/old.ply": b"junk",
        **meshes,
    }
    (source / "a.zip").write_bytes(zipped(members))
    (source / "gltf_buffer.bin").write_bytes(scene["gltf_buffer.bin"])
    (source / "skipped.zip").write_bytes(b"junk")
    options = {"include": ["*.ply", "*.gltf"], "exclude": ["drafts", "skipped.zip"], "methods": ["direct"]}
    result = distsub.index(source, store, workers=0, **options)
    assert result["models"] == 9
    assert reasons(result) == {
        "a.zip/escape.gltf": "refers to '../gltf_buffer.bin', which is outside its ZIP file",
        "a.zip/inner.zip": "is a ZIP file inside a ZIP file; unpack the outer one",
    }
    assert distsub.Index(store).mesh("a.zip/box/box.gltf").area == pytest.approx(box.area)

    (tmp_path / "blob").write_bytes(zipped(members))
    (tmp_path / "elsewhere.zip").symlink_to("blob")
    [answer] = run_json("query", store, "elsewhere.zip/box/box.gltf", "--report", "page.html", cwd=tmp_path)
    assert answer["matches"][0]["id"] == "a.zip/box/box.gltf"
    with pytest.raises(distsub.DistsubError, match="name one of its members"):
        distsub.query(store, source / "a.zip")
    with pytest.raises(distsub.DistsubError, match="has no such member"):
        distsub.query(store, source / "a.zip/none.stl")

    (source / "a.zip").write_bytes(zipped(meshes))
    (source / "skipped.zip").unlink()
    made = distsub.synth(tmp_path / "variants", count=8, source=source, workers=0)
    assert (made["models"], made["failed"]) == (8, [])
