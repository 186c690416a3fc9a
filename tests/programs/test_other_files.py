"""A program that keeps state beside its pool is refused, and an ordinary one is not."""

import re
import subprocess
import time
from pathlib import Path

import pytest

from ctfs_harness import recorders
from ctfs_harness.errors import CannotRunError
from ctfs_harness.recorders import other_files
from ctfs_harness.recorders.other_files import How, Use

slow = pytest.mark.slow

READS = "cksum {}"
BENIGN = "./two_files pool benign"
# The files of `two_files each`: those that it needs to find, and those that it makes.
FOUND = {
    How.MAPPED: "mmap mprotect",
    How.WROTE: "write pwrite writev pwritev sendfile copy_file_range splice "
    "truncate ftruncate fallocate",
    How.OPENED: "o_trunc",
    How.RENAMED: "rename renameat",
    How.REMOVED: "unlink unlinkat opened",
}
MADE = {
    How.OPENED: "o_creat creat",
    How.MADE: "mkdir mkdirat mknod link linkat symlink symlinkat rename_to renameat_to",
    How.REMOVED: "rmdir filled",
}


@pytest.fixture
def command(bare, tmp_path):
    (tmp_path / "old").write_bytes(bytes(4096))
    return bare("two_files")


def test_a_second_mapped_file_is_refused_by_name(cli, command, result, tmp_path):
    check = ["--check", "./two_files {} check"]
    done = cli(*command, *check, "--", "./two_files", "pool", "run", expect=3)
    assert re.search(r"at \S+:\d+ the program has a shared, writable mapping", done.stderr)
    assert f" {tmp_path / 'old'}." in done.stderr
    assert result()["verdict"] == "incomplete"
    assert not any((tmp_path / "pool").read_bytes())


def test_every_way_to_change_another_file_is_seen(command, tmp_path, monkeypatch):
    for name in " ".join(FOUND.values()).split():
        (tmp_path / name).write_bytes(bytes(4096))
    (tmp_path / "rmdir").mkdir()
    pool, before = tmp_path / "pool", tmp_path / "before"
    before.write_bytes(pool.read_bytes())
    monkeypatch.chdir(tmp_path)
    began = time.time_ns()
    argv = ["sh", "-c", "./two_files pool each && true"]
    trace = recorders.record("valgrind", argv, pool, before=before, out=tmp_path / "out")
    seen = {(use.how, use.path) for use in other_files.read_uses(trace, began)}
    for table in (FOUND, MADE):
        assert seen >= {(how, tmp_path / name) for how in table for name in table[how].split()}


def test_what_leaves_no_state_is_not_refused(cli, command, tmp_path):
    script = f"{BENIGN} && {BENIGN} >printed 2>>errors && echo x | cat >/dev/null"
    done = cli(*command, "--check", f"{READS} old >>errors", "--", "sh", "-c", script, expect=0)
    assert f"also changed {tmp_path / 'printed'}, {tmp_path / 'errors'}, which" in done.stdout


@pytest.mark.parametrize(
    "check",
    [
        pytest.param("cksum {} printed", marks=slow),
        "cmp -s -n 1 {} /dev/zero || grep -q out printed",
    ],
)
def test_the_checker_may_not_read_what_the_program_printed(cli, command, tmp_path, check):
    done = cli(*command, "--check", check, "--", "sh", "-c", f"{BENIGN} >printed", expect=3)
    assert f"the program wrote {tmp_path / 'printed'}, and it was read" in done.stderr


def test_an_empty_file_that_outlasts_a_store_is_state(cli, command, tmp_path):
    done = cli(*command, "--check", READS, "--", "./two_files", "pool", "dirty", expect=3)
    assert f"removed {tmp_path / 'dirty'}." in done.stderr


@pytest.mark.parametrize(
    ("script", "code"), [("true 3>lock", 0), pytest.param("echo x >lock; : >lock", 3, marks=slow)]
)
def test_the_checker_may_lock_a_file_that_never_held_data(cli, command, script, code):
    run = ["--ignore-file", "lock", "--", "sh", "-c", f"{script}; {BENIGN}"]
    cli(*command, "--check", f"flock lock {READS}", *run, expect=code)


@pytest.mark.parametrize(
    "path",
    [
        "/a/__pycache__",
        "/a/__pycache__/store.cpython-311.pyc",
        "/a/__pycache__/store.cpython-311.pyc.1403",
        "/tmp/hsperfdata_me/71",
        "/a/app.gcda",
    ],
)
def test_what_a_language_writes_for_itself_is_neither_refused_nor_watched(path):
    assert other_files.tolerate([Use(How.WROTE, Path(path))], []) == []


@slow
def test_an_ignored_file_may_change_but_not_be_read(cli, command):
    run = ["--ignore-file", "old", "--", "./two_files", "pool", "run"]
    assert "old, which no crash" in cli(*command, "--check", READS, *run, expect=0).stdout
    done = cli(*command, "--check", "./two_files {} check", *run, expect=3)
    assert "old, and it was read" in done.stderr


@slow
def test_sqlite_is_refused_for_its_journal(cli, tmp_path):
    subprocess.run(["sqlite3", "db", "create table t(x)"], cwd=tmp_path, check=True)
    command = ["crash", "--image", "db", "--check", "sqlite3 {} 'select * from t'", "--", "sqlite3"]
    assert "db-journal" in cli(*command, "db", "insert into t values (1)", expect=3).stderr


def test_a_log_with_stores_to_a_second_file(cli, written, tmp_path):
    command = [*written("0=1 REGISTER_FILE;/data;0x1000;0x1000;0x0 STORE;0x1000;0x1;0x8")]
    assert "the program wrote to /data." in cli(*command, "--check", READS, expect=3).stderr
    cli(*command, "--check", READS, "--ignore-file", "/data", expect=0)


@pytest.mark.parametrize(
    ("uses", "ignored", "refused"),
    [
        ("OPENED:/a/log PRINTED_TO:/a/log WROTE:/a/log", "", None),
        ("PRINTED_TO:/a/log RENAMED:/a/log", "", "renamed /a/log."),
        ("PRINTED_TO:/a/log MAPPED:/a/log", "", "mapping of /a/log."),
        ("OPENED:/a/x WROTE:/a/y", "", "wrote to /a/y, and also changed /a/x."),
        ("MADE:/a REMOVED:/a/b/c", "/a", None),
        ("WROTE:/ab", "/a", "wrote to /ab."),
        ("WROTE:/a/__pycache__/data", "", "wrote to /a/__pycache__/data."),
        ("SET_ATTRIBUTE:/pool", "", "attribute of /pool."),
    ],
)
def test_which_uses_are_tolerated(uses, ignored, refused):
    pairs = (word.split(":") for word in uses.split())
    uses = [Use(How[how], Path(path)) for how, path in pairs]
    ignored = [Path(path) for path in ignored.split()]
    if refused:
        with pytest.raises(CannotRunError, match=refused):
            other_files.tolerate(uses, ignored)
    else:
        assert set(other_files.tolerate(uses, ignored)) == {use.path for use in uses}
