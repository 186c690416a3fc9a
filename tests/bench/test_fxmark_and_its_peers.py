"""FxMark's patterns of data, and what ArckFS and Simurgh need of the harness, on stand-ins."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from ctfs_harness import native
from ctfs_harness.bench import filebench
from ctfs_harness.bench.model import TargetFailedError

TINY = ("--size", "400k", "--repeat", "1", "--threads", "2")
VARMAIL = (Path(__file__).with_name("samples") / "filebench-varmail.txt").read_text()


@pytest.fixture(scope="module")
def liar(preloadable):
    return preloadable("lying_fs")


@pytest.fixture(scope="module")
def library(preloadable):
    return preloadable("library_fs")


@pytest.fixture(scope="module")
def prefixed(preloadable):
    return preloadable("prefix_fs")


@pytest.mark.parametrize(
    ("pattern", "lie", "writes"),
    [
        *((pattern, "flip", 20) for pattern in ("drbl", "drbm", "drbh", "dwal")),
        *((pattern, lie, 40) for pattern in ("dwol", "dwom", "dwsl") for lie in ("flip", "lose")),
    ],
)
def test_fxmark_notices_one_block_that_was_written_wrong(tmp_path, liar, pattern, lie, writes):
    def run(at):
        (folder := tmp_path / str(at)).mkdir()
        env = {"LD_PRELOAD": str(liar), "LIE": lie, "LIE_TO": "ctfs-fxmark", "LIE_AT": str(at)}
        argv = [native.program("ctfs-fxmark"), pattern, "2", "20", folder]
        return subprocess.run(argv, env=env, capture_output=True, text=True)

    lied, honest = run(writes), run(writes + 1)
    assert (lied.returncode, "wrong result" in lied.stderr) == (1, True)
    assert json.loads(honest.stdout)["calls"] == 20


def test_a_pattern_of_data_has_the_share_of_its_timed_calls(bench, tmp_path, library):
    env = f'env = {{LD_PRELOAD = "{library}", HABIT = "pass-reads"}}'
    (tmp_path / "t.toml").write_text(f'[writer]\nlike = "tmpfs"\n{env}')
    args = ("--targets", "t.toml", "--compare", "writer", "--workload", "drbm-2,dwom-2")
    _, result = bench(*TINY, *args, expect=1)
    (row,) = (row for row in result["rows"] if row["target"] == "writer")
    assert (row["workload"], row["served"], row["bytes_per_op"]) == ("dwom-2", 1, 4096)
    (failed,) = result["failed"]
    assert (failed["workload"], "served 0%" in failed["message"]) == ("drbm-2", True)


def test_a_tree_is_read_back_through_a_library_that_wraps_only_plain_calls(tmp_path, prefixed):
    def tree(*words):
        env = {**os.environ, "LD_PRELOAD": str(prefixed), "BENEATH": str(tmp_path)}
        return subprocess.run([native.program("ctfs-tree"), *words], env=env).returncode

    assert (tree("make", "/pm:", "21", "7"), tree("check", "/pm:", "21", "7")) == (0, 0)
    (tmp_path / "pm:/d0/d1/more").touch()
    assert tree("check", "/pm:", "21", "7") == 1


@pytest.mark.parametrize(
    ("summary", "more", "said"),
    [
        ("291 ops 290.981 ops/s 44/45 rd/wr 1.1mb/s 0.002ms/op", "", "fill 0.1% of the run"),
        ("300000 ops 300000.0 ops/s 1/1 rd/wr 1mb/s 0.002ms/op", "Caught signal 11 ()", "died"),
    ],
)
def test_a_worker_that_filebench_does_not_miss_leaves_no_figure(summary, more, said):
    before = VARMAIL.partition("IO Summary: ")[0]
    with pytest.raises(TargetFailedError, match=said):
        filebench.parse(f"{before}IO Summary: {summary}\n{more}")


def test_calls_too_short_for_filebench_to_time_are_not_taken_for_idleness():
    summary = "2.0: IO Summary: 900000 ops 900000.0 ops/s 1/1 rd/wr 1mb/s 0.000ms/op"
    assert filebench.parse(summary).calls == 900_000


@pytest.mark.slow
def test_simurghs_table_sets_a_stand_in_up_in_a_guest(bench, tmp_path, library, prefixed):
    paths = f'library = "{library}", adapter = "{prefixed}", format = "{shutil.which("true")}"'
    (tmp_path / "t.toml").write_text(f"[simurgh]\npaths = {{{paths}}}")
    args = ("--targets", "t.toml", "--compare", "simurgh", "--workload", "dwal-2")
    _, result = bench(*TINY, *args, "--no-times", expect=0)
    assert [row["served"] for row in result["rows"] if row["target"] == "simurgh"] == [1]


@pytest.mark.slow
def test_what_one_filebench_leaves_in_a_guest_is_gone_before_the_next(cli, tmp_path):
    leaker = tmp_path / "leaker"
    source = """#include <fcntl.h>
        int main(void) { return open("/tmp/filebench-shm-x", O_CREAT | O_EXCL, 0600) < 0; }"""
    subprocess.run(["cc", "-xc", "-", "-o", leaker], input=source, text=True, check=True)
    env = {"CTFS_HARNESS_FILEBENCH": str(leaker)}
    done = cli("bench", *TINY, "--no-times", "--workload", "varmail", expect=1, env=env)
    for mode in ("sync", "strict"):
        assert f"FAIL varmail/ctfs-{mode}: filebench printed no IO Summary" in done.stdout
