"""Each stops the run with its cause, none is a pass, and the pool is as it was."""

import shlex

import pytest


@pytest.mark.parametrize(
    ("edit", "code", "cause"),
    [
        (lambda log: "", 2, "log: the file is empty"),
        (lambda log: log.replace("|STOP", ""), 2, "the log ends without STOP"),
        (lambda log: log.replace(";0x8|", ";eight|", 1), 2, "log: line 1, record "),
        (lambda log: "==1== START|FENCE|STOP\n", 3, "log has no store to the pool"),
        (lambda log: log.replace("0x1000;0x0", "0x1000;0x1000"), 2, "the image has 4096 bytes"),
        (lambda log: "PMTRACE\n\1\0\0\0", 2, "log: byte 12 of the trace: the file is cut short"),
    ],
)
def test_bad_logs(cli, saved, result, tmp_path, edit, code, cause):
    command = saved("redo_ok")
    (tmp_path / "log").write_text(edit((tmp_path / "log").read_text()))
    assert cause in cli(*command, expect=code).stderr
    assert result()["verdict"] == "incomplete" and cause in result()["incomplete"][0]


@pytest.mark.parametrize(
    ("argv", "code", "cause"),
    [
        (["sh", "-c", "./list ok pool; echo sorry; exit 5"], 3, "exited with 5\n  sorry"),
        (["sh", "-c", "./list ok pool; rm pool"], 3, "removed or replaced the pool"),
        (["sh", "-c", "./list ok pool; truncate -s 1M pool"], 3, "changed the pool's size"),
        (["true"], 3, "pool"),
        (["./missing"], 2, "./missing: no such program"),
    ],
)
def test_bad_programs(cli, program, result, tmp_path, argv, code, cause):
    command = program("list")
    pool = tmp_path / "pool"
    before = (pool.read_bytes(), pool.stat().st_mode)
    assert cause in cli(*command, "--", *argv, expect=code).stderr
    assert (pool.read_bytes(), pool.stat().st_mode) == before
    assert result()["verdict"] == "incomplete"


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("echo no magic; false {}", "it exited with 1\n  no magic"),
        ("./missing {}", "it exited with 127"),
        ("yes {}", "it was still running after 0.5 s"),
    ],
)
def test_a_checker_that_fails_on_the_untouched_image(cli, written, result, check, cause):
    command = written("0=1")
    done = cli(*command, "--check", check, "--timeout", 0.5 if "yes" in check else 60, expect=2)
    assert f"fails on the untouched image, before any crash: {cause}" in done.stderr
    assert result()["verdict"] == "incomplete"


def test_a_checker_that_writes_to_the_pool_itself(cli, written, tmp_path):
    done = cli(*written("0=1"), "--check", "echo oops >>pool", expect=0)
    assert "--check has no {}" in done.stdout
    assert (tmp_path / "pool").read_bytes() == bytes(4096)


def test_an_earlier_pass_does_not_outlive_a_run_that_stops(cli, written):
    cli(*written("0=1"), "--check", "true {}", expect=0)
    cli(*written("0=1"), "--check", "false {}", expect=2)
    assert "INCOMPLETE" in cli("report", "out", expect=3).stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--check true --trace log", "--image is missing"),
        ("--image pool --trace log", "--check is missing"),
        ("--image pool --check true", "either a program"),
        ("--image pool --check true --trace log -- true", "either a program"),
        ("--image pool --check true --trace nothing", "nothing: No such file"),
        ("--image pool --check true --trace .", ".: Is a directory"),
        ("--image . --check true --trace log", "must be a regular file"),
        ("--image pool --check true --trace log --suite seq1", "--suite is for ctFS"),
        ("--image pool --check true --trace log --depth 2", "--depth is 1"),
        ("--image pool --check true --recorder builtin -- true", "cannot record a program"),
    ],
)
def test_bad_arguments(cli, written, words, cause):
    written("0=1")
    assert cause in cli("crash", *words.split(), expect=2).stderr


def test_paths_with_spaces_and_quotes(cli, program, result, tmp_path):
    program("list")
    odd = "a b'c\"$(touch x) {};|é"
    (tmp_path / f"tmp {odd}").mkdir()
    env = {"TMPDIR": str(tmp_path / f"tmp {odd}")}
    (tmp_path / "pool").rename(tmp_path / odd)
    (tmp_path / "list").rename(tmp_path / "my 'list'")
    check = shlex.quote("./my 'list'") + " check {}"
    command = [
        "crash",
        "--image",
        odd,
        "--check",
        check,
        "--out",
        f"out {odd}",
        "--",
        "./my 'list'",
    ]
    cli(*command, "ok", odd, env=env, expect=0)
    cli(*command, "nofence", odd, env=env, expect=1)
    cli("replay", f"out {odd}", result(f"out {odd}")["failures"][0]["id"], env=env, expect=1)
    assert not (tmp_path / "x").exists()
