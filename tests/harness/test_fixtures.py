"""What version 0.1.0 wrote must always open. A damaged copy of a result is refused by name."""

import hashlib
import json
import lzma
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from ctfs_harness.commands.report import command as report
from ctfs_harness.errors import InputError
from ctfs_harness.results import ResultsFolder, load

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"

# The exit code of each result, and some words from its page.
RESULTS = {
    "crash": (1, "hold free-space poison"),
    "program": (1, "no flush or streaming store to wait for"),
    "night/mutants": (0, "1 of 1 planted bugs caught"),
    "night/bench-host": (0, "tmpfs/ctfs-sync"),
    "bench": (0, "mwcl-2"),
    "night": (0, "PIN_ROOT"),
    "comparison": (1, "1 new failure"),
    "history": (1, "ctfs-sync/floor"),
}

CONTENTS = """
import os
os.chdir("/ctfs")
def pattern(n): return bytes(i * 7 % 251 for i in range(n))
sizes = {"empty": 0, "small": 100, "dir/pages": 40_000, "n" * 255: 1}
for name, size in sizes.items():
    assert open(name, "rb").read() == pattern(size), name
assert open("sparse", "rb").read() == bytes(1 << 20) + pattern(10)
assert set(os.listdir()) == {"empty", "small", "sparse", "soft", "dir", "many", "n" * 255}
assert sorted(map(int, os.listdir("many"))) == list(range(300))
assert all(os.path.isfile(f"many/{i}") for i in range(300))
assert os.stat("dir/inner").st_mode == 0o40750
assert os.readlink("soft") == "dir/pages" and os.path.samefile("small", "dir/hard")
small = os.stat("small")
assert (small.st_mode, small.st_uid, small.st_gid, small.st_nlink) == (0o100604, 12, 34, 2)
assert small.st_mtime_ns == 1_234_567_890_123_456_789
"""

FOR_ROOT = """
assert open("dir/inner/huge", "rb").read() == pattern(2_102_152)
with open("/ctfs/dir/pages", "ab") as file:
    file.write(bytes(range(250)) * 1200)
assert open("/ctfs/dir/pages", "rb").read()[40_000:] == bytes(range(250)) * 1200
os.unlink("/ctfs/many/7")
"""


def unpack(name, image):
    image.write_bytes(lzma.decompress((FIXTURES / name).read_bytes()))


def test_an_image_of_format_1_has_its_files(cli, tmp_path):
    unpack("format-1.img.xz", tmp_path / "img")
    assert "Files: 306," in cli("fsck", "img", expect=0).stdout
    cli("exec", "--image", "img", "--", sys.executable, "-c", CONTENTS, expect=0)


@pytest.mark.root  # The image's files are root's, and other users may not enter dir/inner.
def test_an_image_of_format_1_has_its_private_file_and_takes_more(cli, tmp_path):
    unpack("format-1.img.xz", tmp_path / "img")
    cli("exec", "--image", "img", "--", sys.executable, "-c", CONTENTS + FOR_ROOT, expect=0)
    assert "Files: 305," in cli("fsck", "img", expect=0).stdout


def test_an_image_with_kept_pages_has_them_and_shows_none(cli, tmp_path):
    unpack("format-1-kept.img.xz", tmp_path / "img")
    script = """cd /ctfs; stat -c '%s %b' empty log far; tail -c 3 far
        truncate -s 100000 log; tr -d '\\0' < log"""
    found = cli("exec", "--image", "img", "--", "sh", "-ec", script, expect=0).stdout
    assert found.split() == ["0", "80", "4", "200", str((1 << 40) + 3), "8", "endtext"]
    assert "Files: 3," in cli("fsck", "img", expect=0).stdout


@pytest.mark.root  # The image's files are root's.
def test_an_image_of_format_1_takes_the_flag_for_kept_pages(cli, tmp_path):
    unpack("format-1.img.xz", tmp_path / "img")
    keep = ["fallocate", "--keep-size", "--length", "64K", "/ctfs/empty"]
    cli("exec", "--image", "img", "--", *keep, expect=0)
    script = CONTENTS + "assert os.stat('empty').st_blocks == 128"
    cli("exec", "--image", "img", "--", sys.executable, "-c", script, expect=0)
    assert "Files: 306," in cli("fsck", "img", expect=0).stdout


def test_a_crashed_image_of_format_1_recovers(cli, tmp_path):
    unpack("format-1-crashed.img.xz", tmp_path / "img")
    assert "after recovery" in cli("fsck", "img", expect=0).stdout
    cli("exec", "--image", "img", "--", "cp", "/ctfs/log", "log", expect=0)
    assert (
        hashlib.sha256((tmp_path / "log").read_bytes()).hexdigest().startswith("685c41d95e9c8c2f")
    )


def test_a_trace_of_version_1_shows_its_bug(cli, result, tmp_path):
    (tmp_path / "before").write_bytes(bytes(4096))
    trace = ("--image", "before", "--trace", FIXTURES / "version-1.pmtrace", "--out", "out")
    cli("crash", *trace, "--check", "grep -q DATA {} || ! grep -q DONE {}", expect=1)
    finding = result("out")["failures"][0]["finding"]
    (lost,) = finding["crashes"][0]["lost"]
    assert (lost["offset"], Path(lost["site"]).name) == (64, "early.c:10")
    assert finding["markers"] == ["begin"]


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_of_schema_1_renders(tmp_path, name):
    folder = shutil.copytree(FIXTURES / "results", tmp_path / "results") / name
    done = CliRunner().invoke(report, [str(folder)], catch_exceptions=False)
    code, words = RESULTS[name]
    assert done.exit_code == code
    assert words in (folder / "report.html").read_text()


def cut_to(ours, theirs):
    """`ours` without the keys that were added after `theirs` was written."""
    if isinstance(theirs, dict):
        return {key: cut_to(ours[key], value) for key, value in theirs.items()}
    if isinstance(theirs, list):
        return [cut_to(*pair) for pair in zip(ours, theirs, strict=True)]
    return ours


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_of_schema_1_loses_nothing_when_it_is_read_and_written(tmp_path, name):
    released = FIXTURES / "results" / name / "result.json"
    with ResultsFolder(tmp_path) as folder:
        written = folder.write_result(load(released))
    ours, theirs = (json.loads(path.read_text()) for path in (written, released))
    assert cut_to(ours, theirs) == theirs


def test_a_copy_of_a_folder_of_0_1_0_is_taken_over(tmp_path):
    folder = shutil.copytree(FIXTURES / "results/crash", tmp_path / "copy")
    subprocess.run(["tar", "-xf", FIXTURES / "views-0.1.0.tar.xz", "-C", folder], check=True)
    with ResultsFolder(folder, ["result.json", "report.html", "junit.xml"]) as opened:
        opened.remove()
    assert not folder.exists()


def places(value):
    """Each (container, key) in a document."""
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


JUNK = [None, "", "<x-y>\x1b\ud800$\\x$", -1, 0, 10**30, 1e-320, 1e308, True, [], {}, [[]], "gone"]


@pytest.mark.parametrize("name", RESULTS)
@settings(max_examples=12)
@given(st.randoms(use_true_random=False))
def test_a_spoilt_result_is_refused_by_name_or_stays_text(name, random):
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(FIXTURES / "results", Path(scratch, "results")) / name
        document = json.loads((folder / "result.json").read_text())
        container, key = random.choice(list(places(document)))
        container[key] = random.choice(JUNK)
        if container[key] == "gone":
            del container[key]
        (folder / "result.json").write_text(json.dumps(document))

        for words in ([folder], [FIXTURES / "results" / name, folder, "--out", f"{scratch}/out"]):
            try:
                CliRunner().invoke(report, list(map(str, words)), catch_exceptions=False)
            except InputError as error:
                assert "result.json" in str(error)
        for page in Path(scratch).rglob("*.html"):
            assert "<x-y>" not in page.read_text()
            assert "\x1b" not in page.read_text()
