"""Coverage from end to end: real edits of ctFS, the real worker, and what the user is told."""

import json
import shutil

import pytest

from ctfs_harness import sources
from ctfs_harness.schema.code import unpack

SMALL = ("--workload", "small.txt", "--mode", "sync", "-j", "1")
RENAME = "libctu/calls/rename.c"
WRITE = "libctu/files/write.c"


@pytest.fixture(autouse=True)
def workloads(tmp_path):
    (tmp_path / "small.txt").write_text("create /a\nmkdir /d\nrmdir /d\n---\nappend /a 100\n")
    (tmp_path / "rename.txt").write_text("create /a\n---\nrename /a /b\n")


@pytest.fixture
def copy(tmp_path, root):
    return shutil.copytree(root / "ref-impl", tmp_path / "copy")


@pytest.fixture
def code(tmp_path):
    return lambda folder: json.loads((tmp_path / folder / "result.json").read_text())["code"]


def add(copy, path, function, text):
    """At the start of a function. Returns its line."""
    source = (copy / path).read_text()
    start = source.index("\n{\n", source.index(f" {function}(")) + 3
    (copy / path).write_text(f"{source[:start]}\t{text}\n{source[start:]}")
    return source.count("\n", 0, start) + 1


def test_only_crashed_calls_and_recoveries_count(cli, code, tmp_path):
    said = cli("crash", *SMALL, "--out", "out", expect=0).stdout
    found = code("out")
    assert f"crashed {found['lines_crashed']:,} of ctFS's {found['lines']:,} lines" in said
    reached = int(found["marks"], 16)
    lines = [line for file in unpack(found["map"]).files for line in file.lines]
    ran = {line.function for line in lines if line.ran(reached)}
    assert {"file_publish", "ctk_recover", "ctu_check"} <= ran
    # These run in the set-up, in the reading of the tree, and in the probe.
    others = {"ctu_mkfs_memory", "ctu_getdents", "ctu_unlinkat"}
    assert others <= {line.function for line in lines} - ran
    assert 0 < found["branches_crashed"] < found["branches"]

    # The page can be made again from result.json alone.
    (tmp_path / "alone").mkdir()
    shutil.copy(tmp_path / "out/result.json", tmp_path / "alone")
    cli("report", "alone", expect=0)
    page = (tmp_path / "alone/report.html").read_text()
    assert '<span class="never">' in page
    assert "The data must be durable before the size exposes it" in page


def test_a_changed_line_must_be_crashed_in_some_shard(cli, code, copy, tmp_path):
    line = add(copy, RENAME, "ctu_renameat", 'pm_drain(); (void)"<b>";')
    add(copy, WRITE, "file_publish", "pm_drain();")
    said = cli("crash", *SMALL, "--source", copy, "--out", "out", expect=3).stdout
    assert f"not tested: {RENAME}:{line} has code that did not run" in said
    assert WRITE not in said
    assert "2 lines changed from the baseline, " in said
    page = (tmp_path / "out/report.html").read_text()
    assert f'<span class="never changed">{line:>5}+! \tpm_drain(); (void)&#34;&lt;b&gt;' in page

    both = (*SMALL, "--workload", "rename.txt", "--source", copy)
    said = cli("crash", *both, "--shard", "1/2", "--out", "1", expect=0).stdout
    assert "1 changed line not tested here" in said
    cli("crash", *both, "--shard", "2/2", "--out", "2", expect=0)
    assert "every changed line" in cli("report", "1", "2", "--out", "all", expect=0).stdout
    cli("crash", *both, "-j", "2", "--out", "whole", expect=0)
    assert code("all") == code("whole")


def test_deleted_code_must_have_been_crashed_in_the_baseline(cli, copy):
    """The copy is the baseline here, so that only it is built."""
    add(copy, WRITE, "file_publish", "if (outcome->size == 200) pm_drain();")
    said = cli("crash", *SMALL, "--baseline", copy, expect=3).stdout
    assert "lost code that these workloads do not crash in the baseline" in said
    (copy.parent / "twice.txt").write_text("create /a\n---\nappend /a 200\n")
    cli("crash", *SMALL, "--workload", "twice.txt", "--baseline", copy, expect=0)


@pytest.mark.slow
def test_a_file_that_builds_only_without_marks_is_not_measured(cli, copy):
    text = (copy / WRITE).read_text()
    (copy / WRITE).write_text(f"{text}#define MOST(a) ((a) > 2 ? (a) : 2)\nchar spare[MOST(1)];\n")
    line = add(copy, WRITE, "file_publish", "pm_drain();")
    said = cli("crash", *SMALL, "--source", copy, expect=3).stdout
    assert f"{WRITE}:{line} cannot be measured" in said


def test_a_copy_that_does_not_build_is_shown_as_it_was_written(cli, copy):
    line = add(copy, WRITE, "file_publish", "if (oops) pm_drain();")
    said = cli("crash", *SMALL, "--source", copy, expect=3).stderr
    assert f"write.c:{line}:" in said
    assert "if (oops) pm_drain();" in said
    assert f"Mend {copy}" in said


def test_a_copy_of_another_release_is_told_what_to_do(cli, copy):
    for path in [*copy.glob("libctu/*/*")]:
        if path.parent.name not in ("host", "include"):
            path.rename(copy / "libctu" / path.name)
    said = cli("crash", *SMALL, "--source", copy, expect=2).stderr
    assert "layout of another release" in said
    assert f"Copy {sources.source_root() / 'ref-impl'}" in said
