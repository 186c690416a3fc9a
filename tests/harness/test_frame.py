"""Sizes, names, the results folder, patches and shrinking."""

import difflib
import io
import zipfile

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ctfs_harness import sources
from ctfs_harness.crash.shrink import Example, shrink
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.mutants.catalogue import load_catalogue, mutate
from ctfs_harness.mutants.patches import PatchError, apply_patch
from ctfs_harness.names import resolve_name
from ctfs_harness.results import ResultsFolder
from ctfs_harness.schema.search import Finding
from ctfs_harness.schema.text import format_size
from ctfs_harness.sizes import parse_size
from ctfs_harness.targets.ctfs.archive import pack, unpack
from ctfs_harness.textfile import read_text
from ctfs_harness.workloads import parse


@pytest.mark.parametrize(
    ("text", "size"),
    [("0", 0), ("4k", 4096), ("64M", 64 << 20), ("1GiB", 1 << 30), ("1.5gb", 3 << 29), ("7 B", 7)],
)
def test_sizes(text, size):
    assert parse_size(text) == size
    assert parse_size(format_size(size)) == size


@pytest.mark.parametrize(
    "text", ["", "k", "-1", "1e3", "4kk", "0.1k", "\u0663", "9" * 5000, "8192P"]
)
def test_wrong_sizes(text):
    with pytest.raises(InputError):
        parse_size(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_text_file_may_have_a_byte_order_mark(tmp_path, encoding):
    (tmp_path / "f").write_bytes("\ufeffcafé\r\n".encode(encoding))
    assert read_text(tmp_path / "f", 100) == "café\r\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a\r\nb\r\xe9\n", "f:3: this is not UTF-8 text"),
        (b"\xef\xbb\xbfa\n\xe9\n\n\n", "f:2: this is not UTF-8 text"),
        ("a\nb".encode("utf-16")[:-1], "f:2: this is not UTF-16"),
        (b"a" * 101, "f: such a file may hold 100 B"),
    ],
)
def test_a_file_that_is_not_text_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path / "f", 100)


def test_names_ignore_case_and_suggest_the_nearest():
    known = ["ext4-dax", "tmpfs"]
    assert resolve_name("target", "EXT4-Dax", known) == "ext4-dax"
    with pytest.raises(InputError, match="did you mean 'tmpfs'"):
        resolve_name("target", "tempfs", known)
    with pytest.raises(InputError, match="choose from ext4-dax, tmpfs"):
        resolve_name("target", "zzz", known)


def test_a_results_folder_replaces_only_its_own_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for content in ("first", "second"):
        ResultsFolder(tmp_path).write("report.html", content)
    folder = ResultsFolder(tmp_path)
    assert (tmp_path / "report.html").read_text() == "second"
    with pytest.raises(InputError, match="not written by ctfs-harness"):
        folder.write("notes.txt", "theirs")
    with folder:
        folder.clear()
    assert (tmp_path / "notes.txt").read_text() == "mine"

    (tmp_path / "report.html").write_text("mine too")
    with pytest.raises(InputError, match="not written by ctfs-harness"):
        ResultsFolder(tmp_path)


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    folder = ResultsFolder(tmp_path)
    folder.write("report.html", "old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(CannotRunError, match="No space"):
        folder.write("report.html", "new")
    assert (tmp_path / "report.html").read_text() == "old"
    assert not list(tmp_path.glob("*.partial"))


def test_packed_sources_come_back_and_stay_inside():
    tree = sources.read_ref_impl()
    assert unpack(pack(tree), "x") == tree
    with pytest.raises(InputError, match="damaged"):
        unpack(pack(tree)[:-30], "x")
    for name in ("ref-impl/../up.c", "/ref-impl/root.c", "other/file.c"):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(name, "")
        with pytest.raises(InputError, match="outside"):
            unpack(packed.getvalue(), "x")


def test_a_folder_that_loops_is_refused(ref_impl_copy):
    (ref_impl_copy / "loop").symlink_to(".")
    with pytest.raises(InputError, match="deep"):
        sources.read_ref_impl(ref_impl_copy)


def diff(old, new):
    return "".join(difflib.unified_diff(old, new, "a/f.c", "b/f.c")).encode()


LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- c\n", "++ d\n", "@@\n"]), max_size=40)


@given(LINES, LINES)
def test_a_diff_turns_the_old_text_into_the_new(old, new):
    assume(old != new)
    patched = apply_patch({"f.c": "".join(old).encode()}, diff(old, new), "p")
    assert patched == {"f.c": "".join(new).encode()}


def test_a_hunk_may_move_but_must_fit_one_place():
    patch = diff(["a\n", "b\n", "c\n"], ["a\n", "c\n"])
    assert apply_patch({"f.c": b"x\na\nb\nc\n"}, patch, "p") == {"f.c": b"x\na\nc\n"}
    for tree, text, cause in (
        ({"f.c": b"a\nB\nc\n"}, patch, "p:3: this hunk does not fit"),
        ({"f.c": b"x\n" + b"a\nb\nc\n" * 2}, patch, "fits in 2 places"),
        ({"g.c": b""}, patch, "no f.c"),
        ({"f.c": b"a\nb\nc\n"}, patch[:-3], "not as long"),
        ({"f.c": b"a\nb\nc\n"}, patch + b"-d\n", "outside any hunk"),
        ({"f.c": b"a\nb\nc\n"}, b"", "changes nothing"),
    ):
        with pytest.raises(PatchError, match=cause):
            apply_patch(tree, text, "p")


def test_every_patch_is_catalogued_and_applies(root):
    catalogue, tree = load_catalogue(), sources.read_ref_impl()
    assert set(catalogue) == {path.stem for path in (root / "mutants").glob("*.patch")}
    assert all(mutate(tree, mutant) != tree for mutant in catalogue.values())


@given(st.sets(st.integers(0, 24), min_size=1, max_size=3))
def test_shrinking_keeps_just_the_calls_that_matter(needed):
    finding = Finding("cause", "rule", "", "", True, "state", call=max(needed) + 1)
    wanted = [f"/f{index}" for index in sorted(needed)]

    def paths(workload):
        return [call.args[0] for call in workload.setup + workload.calls]

    workload = parse("\n".join(f"create /f{index}" for index in range(25)), "long")
    small = shrink(
        Example(workload, finding), lambda w: finding if set(wanted) <= set(paths(w)) else None
    )
    assert paths(small.workload) == wanted
