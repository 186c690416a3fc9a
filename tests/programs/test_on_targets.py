"""A program as the workload of a file system, in a real guest."""

import os
import shutil
import subprocess

import pytest

from ctfs_harness import recorders
from ctfs_harness.lab import debian

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not debian.has_apt() and "CTFS_HARNESS_KERNEL" not in os.environ,
        reason="there is no apt to fetch a kernel with, and CTFS_HARNESS_KERNEL is not set",
    ),
]

DUMP = ("--dump", "sqlite3 {}/db .dump")
CHECK = ("--check", "./bank-check.sh {}")
PRINT = ("--dump", "cat {}/a 2>/dev/null; true")
QUICKLY = ("--depth", 1, "--budget", 4, "--schedules", 1)


def on(target):
    return "crash", "--out", "out", "--target", target


def bank(pragma):
    return "--", "sqlite3", "{}/db", f"pragma {pragma}", ".read bank.sql"


def settings(steps):
    return "--", "./settings", *steps.split()


@pytest.fixture(autouse=True)
def files(root, compiled, tmp_path):
    for path in (*(root / "examples").glob("bank*"), compiled("settings")):
        shutil.copy(path, tmp_path)


@pytest.mark.parametrize(("target", "depth"), [("ext4-dax", 2), ("ctfs", 1)])
def test_sqlite_passes_with_full_syncs(cli, result, target, depth):
    cli(*on(target), *DUMP, "--depth", depth, "--budget", 2, *bank("synchronous=full"), expect=0)

    dump = result()["dump"]
    assert (dump["basis"], dump["distinct"]) == ("syncs", 4)
    assert bool(result()["totals"]["recovery_states_checked"]) == (depth == 2)


@pytest.mark.parametrize(("target", "judge"), [("ext4-dax", DUMP), ("ctfs", CHECK)])
def test_sqlite_fails_with_no_journal_and_replays(cli, result, tmp_path, target, judge):
    said = cli(
        *on(target), *judge, *QUICKLY, "--fail-fast", *bank("journal_mode=off"), expect=1
    ).stdout

    (failure,) = result()["failures"]
    assert failure["finding"]["confirmed"]
    assert "the program's" in said
    assert "This failure is the program" in (tmp_path / "out" / "report.html").read_text()
    (tmp_path / "bank.sql").unlink()
    assert failure["finding"]["found"] in cli("replay", "out", failure["id"], expect=1).stdout
    assert "passes" in cli("replay", "out", failure["id"], "--check", "true", expect=3).stderr


def test_leveldb_keeps_the_notes_that_it_has_synced(cli, result, root, tmp_path):
    build = ["make", "-f", root / "examples/Makefile", f"VPATH={root / 'examples'}", "notes"]
    subprocess.run(
        [*build, f"CPPFLAGS=-I{recorders.MARKER_HEADER.parent}"], cwd=tmp_path, check=True
    )
    words = (*on("ext4-dax"), *QUICKLY, "--check", "./notes check {}/db", "--fail-fast")

    cli(*words, "--", "./notes", "add", "{}/db", 2, expect=0)
    assert "were promised" in cli(*words, "--", "./notes", "add", "{}/db", 2, "no-sync").stdout
    assert result()["failures"][0]["finding"]["markers"][-1] == "note 1"


def test_a_dump_sees_a_promise_that_lies_only_in_the_page_cache(cli, result, tmp_path):
    (tmp_path / "first").mkdir()
    (tmp_path / "first" / "a").write_text("old")
    words = (*on("ext4-dax"), *QUICKLY, "--image", "first", "--dump", "cat {}/a", "--fail-fast")

    said = cli(*words, *settings("o{}/new wnew s r{}/a mdone"), expect=1).stdout
    assert "at the start of the run, which is older" in said
    cli(*words, *settings("olog wx o{}/new wnew s r{}/a d{} mdone"), expect=0)
    assert "also wrote to" in result()["recording"]["limits"][0]
    assert not (tmp_path / "log").exists()


@pytest.mark.parametrize("target", ["ext4-dax", "xfs-dax"])
def test_a_commit_in_the_background_shows_a_file_that_is_rewritten_in_place(
    cli, result, tmp_path, target
):
    (tmp_path / "first").mkdir()
    (tmp_path / "first" / "a").write_text("old")
    words = (*on(target), "--depth", 1, "--budget", 2, "--image", "first", "--dump", "cat {}/a")

    cli(*words, "--fail-fast", *settings("o{}/a wnew"), expect=1)
    (failure,) = result()["failures"]
    assert failure["finding"]["schedule"] == 1
    cli("replay", "out", failure["id"], expect=1)
    said = cli(*words, *settings("o{}/b wnew s r{}/a"), expect=0).stdout
    assert "after 3 of the 3 calls" in said


def test_each_check_under_a_wrap_is_told_its_markers(cli, tmp_path):
    (tmp_path / "t.toml").write_text('[wrapped]\nlike = "ext4-dax"\nenv.A = "1"\n')
    check = """
        test "$A $(wc -l <"$CTFS_MARKERS_FILE")" = "1 $CTFS_MARKER_COUNT" || exit
        test -z "$CTFS_MARKERS" || test "$(cat {}/a)" = x"""

    steps = settings("o{}/a wx s d{} mone o{}/b wy s mtwo")
    cli(*on("wrapped"), "--targets", "t.toml", *QUICKLY, "--check", check, *steps, expect=0)


def test_a_checkers_stores_are_crashed_until_it_has_recovered(cli, result):
    """It empties the file before it writes it again."""
    check = "test ! -e {}/b || test -s {}/a || exit; ./settings %s o{}/a s wx s"
    words = (*on("ext4-dax"), "--budget", 2, "--schedules", 1, "--fail-fast", "--check")
    steps = settings("o{}/a wx s o{}/b s")

    cli(*words, check % "", *steps, expect=1)
    (failure,) = result()["failures"]
    assert failure["finding"]["depth"] == 2
    cli("replay", "out", failure["id"], expect=1)
    cli(*words, check % "mrecovered", *steps, expect=0)


def test_an_fsck_that_objects_is_the_file_systems_failure(cli, tmp_path):
    table = """[picky]\nlike = "ext4-dax"\nfsck = "sh -c '! grep -qa secret {image}'"\n"""
    (tmp_path / "t.toml").write_text(table)
    words = (*on("picky"), "--targets", "t.toml", *QUICKLY, "--fail-fast", *PRINT)

    assert "the file system's" in cli(*words, *settings("o{}/a wsecret s"), expect=1).stdout


@pytest.mark.parametrize(
    ("judge", "steps", "code", "said"),
    [
        (("--check", "true {}"), "o{}/a wx s", 2, "the checker cannot fail"),
        (("--check", "cat {}/a | sort"), "o{}/a wx s", 2, "fails on the untouched image"),
        (("--dump", "ls {}; date"), "o{}/a wx s", 2, "output varies"),
        (("--dump", "ls -i {}"), "o{}/z o{}/a wx s", 2, "another of a copy"),
        (("--check", "! $(echo tac | rev) {}/a"), "o{}/a wx s", 2, "/cat, which the guest lacks"),
        (PRINT, "o{}/b wx s", 3, "it may be blind"),
        (PRINT, "o{}/no/a", 3, "failed in the guest, with no crash"),
        (PRINT, "oa wx s", 3, "changed nothing in the directory"),
    ],
)
def test_what_proves_nothing_is_no_pass(cli, judge, steps, code, said):
    done = cli(*on("ext4-dax"), *QUICKLY, *judge, *settings(steps), expect=code)

    assert said in done.stdout + done.stderr
