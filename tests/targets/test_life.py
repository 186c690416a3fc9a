"""The whole life of an image: mkfs, mounts, calls after a crash or a death, and mapped stores."""

import json

import pytest

from ctfs_harness.crash.options import choose_groups
from ctfs_harness.workloads import WorkloadError, builtin_names, parse, user_text

slow = pytest.mark.slow

FILE = "create /f\nappend /f 5000\n"

# Each mutant passes the first workload, which lacks only the step that shows it.
STORIES = [
    pytest.param(
        "death-no-flush", FILE + "---\nwrite /f 100 20", FILE + "---\ndie write /f 100 20"
    ),
    pytest.param(
        "recovery-marks-clean",
        FILE + "chmod /f 600\n---\nrename /f /g",
        FILE + "crash chmod /f 600\n---\nrename /f /g",
    ),
    pytest.param(
        "last-writer-not-suspected",
        FILE + "---\ndie write /f 100 20\nsync",
        FILE + "---\ndie-last write /f 100 20\nsync",
        marks=slow,
    ),
    pytest.param("mkfs-root-unflushed", "create /f", "mkfs", marks=slow),
    pytest.param("mkfs-keeps-magic", "mkfs", FILE + "---\nmkfs", marks=slow),
    pytest.param("mount-mark-unflushed", "create /f", "mount\ncreate /f", marks=slow),
    pytest.param(
        "mapping-flushed-once",
        FILE + "open a /f\n---\nstore a 0 9\nfsync a\nstore a 0 9",
        FILE + "open a /f\n---\nstore a 0 9\nfsync a\nstore a 0 9\nmsync a 0 9",
        marks=slow,
    ),
    pytest.param(
        "rename-ctime-unflushed",
        FILE + "---\nrename /f /g",
        FILE + "tick\n---\nrename /f /g",
        marks=slow,
    ),
    pytest.param(
        "unlink-keeps-ctime",
        FILE + "tick\n---\nunlink /f",
        FILE + "link /f /g\ntick\n---\nunlink /f",
        marks=slow,
    ),
]


@pytest.mark.parametrize(("mutant", "blind", "telling"), STORIES, ids=lambda text: text[:24])
def test_a_step_shows_a_bug_that_is_hidden_without_it(cli, tmp_path, mutant, blind, telling):
    (tmp_path / "blind.txt").write_text(blind)
    (tmp_path / "telling.txt").write_text(telling)
    both = ["crash", "--workload", "blind.txt", "--workload", "telling.txt", "--out", "out"]
    cli(*both, expect=0)
    cli(*both, "--mutant", mutant, expect=1)
    result = json.loads((tmp_path / "out" / "result.json").read_text())
    assert {row["group"] for row in result["groups"] if row["failed"]} == {"telling"}
    assert all(failure["finding"]["confirmed"] for failure in result["failures"])
    cli("replay", "out", result["failures"][0]["id"], expect=1)


def test_places_past_the_budget_count_as_bounded(cli, tmp_path):
    (tmp_path / "w.txt").write_text("create /f\n---\ndie rename /f /g")
    command = ["crash", "--workload", "w.txt", "--require-exhaustive", "--schedules", "1"]
    cli(*command, expect=0)
    assert "bounded at 2 crash points" in cli(*command, "--budget", "8", expect=3).stdout


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("create /f\ncrash unlink /f", 2, "crash is for set-up"),
        ("die", 1, "the form is: die CALL"),
        ("die die-last create /f", 1, "the form is"),
        ("die mount", 1, "cannot cut mount short"),
        ("thread 1\ndie create /f", 2, "after join"),
        ("thread 1\nunmount", 2, "after join"),
        ("mount avx2,sse2", 1, "only one of"),
        ("mount fast", 1, "is not a list of"),
        ("mkfs 17", 1, "from 0 to 16"),
        ("mkfs 1\nmkfs 2", 2, "as many slots"),
    ],
)
def test_a_step_out_of_place_is_refused(text, line, cause):
    with pytest.raises(WorkloadError, match=cause) as caught:
        parse(text, "bad")
    assert caught.value.line == line


def test_the_new_steps_round_trip():
    text = "crash create /f\n---\nmount sse2,module,clflush\nrepeat 2 DIE-LAST create /{}\nmkfs 2"
    workload = parse(text, "w")
    assert [call.cut for call in workload.calls] == ["", "die-last", "die-last", ""]
    assert parse(user_text(workload), "w") == workload


def test_a_bare_crash_runs_the_standard_suite(cli, tmp_path):
    (standard,) = choose_groups([], [], 0)
    names = {standard.make(member).name for member in standard.members}
    assert names >= {*builtin_names(), "seq1-0", "later-0", "life-0", "threads-0"}

    assert "PASS standard" in cli("crash", "--sample", "1%", expect=0).stdout
    assert (tmp_path / "results" / "standard" / "result.json").exists()
