"""The table of who keeps which promise claims no more than its runs checked."""

import json
import random
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner

from ctfs_harness import machine
from ctfs_harness.commands.crash import command, several
from ctfs_harness.crash import storage
from ctfs_harness.crash.campaign import Run
from ctfs_harness.crash.judge import conclude
from ctfs_harness.crash.promises import added_up, broken_by, own_guarantee
from ctfs_harness.crash.protocol import Outcome
from ctfs_harness.crash.tally import Tally
from ctfs_harness.errors import CannotRunError
from ctfs_harness.history.promises import side_by_side
from ctfs_harness.schema.crash import (
    GUARANTEES,
    CampaignInfo,
    GroupInfo,
    Settings,
    Share,
    TargetInfo,
)
from ctfs_harness.schema.promises import PROMISES, PromiseRow, implies
from ctfs_harness.schema.search import Crash, Finding, PhaseCounts
from ctfs_harness.workloads import parse
from ctfs_reports import crash, failure, summary

OVERWRITE, APPEND, RENAME = "write /a 0 100", "append /a 100", "rename /a /b"
RULES = ["recovery", "oops", "fsck", "usable", "leak", "contents", "durability", "atomicity"]
RULES += ["synced-data", "synced-names", "rename", "invented", "whole-write", "unheard-of"]


def workload(calls):
    return parse(f"create /a\nappend /a 500\n---\n{calls}\n", "made")


def found(rule, text, **more):
    facts = {"depth": 1, "call": 1, "crashes": (Crash("before the fence at a.c:1"),)}
    facts |= {"cause": f"{rule} {text}", "expected": "old", "found": "<b>new\x1b", **more}
    return Finding(rule=rule, confirmed=True, state="1", call_text=text, **facts)


@pytest.fixture
def campaign(tmp_path):
    """Saves the result of runs, each of which is a mode, its calls and its findings."""

    def save(name, guarantee, *runs, folder=None, shards=1, lacks=(), inherit=False, **target):
        modes = tuple(dict.fromkeys(run[0] for run in runs))
        facts = {"unit": "word", "device_size": 1 << 24, "kernel": "6.1", "qemu": "7.2"}
        info = CampaignInfo(
            settings=Settings(modes=modes),
            groups=(GroupInfo("made", shards * len(runs) // len(modes), "digest"),),
            mutant=None,
            sources="",
            version="",
            shards=shards,
            target=TargetInfo(name=name, guarantee=guarantee, **facts, **target),
        )
        tally = Tally(info)
        counts = (PhaseCounts(phase="call", depth=1, crash_points=1, states_checked=10),)
        for number, (mode, calls, *findings) in enumerate(runs):
            outcome = Outcome(True, coverage=counts, findings=tuple(findings), lacks=lacks)
            run = Run(number, number, "made", workload(calls), mode)
            tally.add_run(run, outcome, lambda _: "", list(tally.failures) if inherit else ())
        where = tmp_path / (folder or name)
        share = Share(1, len(runs), len(runs))
        origin = machine.origin(0)
        result = conclude(tally, [share], origin=origin, seconds=1, folder=where, source=None)
        with storage.open_folder(where) as out:
            storage.save(out, result)
        return where

    return save


def statuses(*folders):
    (column,) = side_by_side(folders, folders[0]).targets
    return {cell.promise: cell.status for cell in column.cells}


@pytest.mark.parametrize(
    ("mode", "calls", "promise", "status"),
    [
        ("strict", OVERWRITE, "whole-write", "kept"),
        ("strict", "open f /a\npwrite f 10 100", "whole-write", "kept"),
        ("strict", APPEND, "whole-write", "untested"),
        ("strict", "write /a 500 100", "whole-write", "untested"),
        ("strict", f"truncate /a 0\n{OVERWRITE}", "whole-write", "untested"),
        ("sync", OVERWRITE, "whole-write", "untested"),
        ("sync", APPEND, "synced-data", "kept"),
        ("sync", APPEND, "rename", "untested"),
        ("fsync", APPEND, "synced-data", "untested"),
        ("fsync", f"sync\n{APPEND}", "synced-data", "untested"),
        ("fsync", f"{APPEND}\nsync", "synced-data", "kept"),
        ("fsync", f"{APPEND}\nsync", "durable", "untested"),
        ("fsync", RENAME, "rename", "kept"),
        ("strict", APPEND, "recovery", "untested"),
        ("strict", APPEND, "fsck", "untested"),
    ],
)
def test_a_promise_is_kept_only_by_a_run_that_could_break_it(
    campaign, mode, calls, promise, status
):
    assert statuses(campaign("fs", mode, (mode, calls)))[promise] == status


def test_a_call_that_the_target_lacks_shows_nothing(campaign):
    cells = statuses(campaign("fs", "sync", ("sync", RENAME), lacks=("rename",), fsck=True))
    assert (cells["rename"], cells["fsck"]) == ("untested", "kept")


def test_a_failed_run_keeps_nothing(campaign):
    failed = ("sync", RENAME, found("recovery", RENAME))
    cells = statuses(campaign("fs", "sync", failed, ("sync", APPEND)))
    assert [cells[name] for name in ("mounts", "rename", "durable")] == [
        "broken",
        "masked",
        "partly",
    ]


def test_a_run_that_skipped_the_repeat_of_a_failed_call_keeps_nothing(campaign):
    runs = ("sync", RENAME, found("recovery", RENAME)), ("sync", f"{APPEND}\n{RENAME}")
    assert statuses(campaign("fs", "sync", *runs, inherit=True))["rename"] == "masked"


def test_a_lost_call_does_not_count_against_the_atomicity_of_the_next(campaign):
    findings = found("durability", APPEND), found("atomicity", RENAME, call=2)
    cells = statuses(campaign("fs", "fsync", ("strict", f"{APPEND}\n{RENAME}", *findings)))
    assert (cells["durable"], cells["atomic-call"]) == ("broken", "masked")


@pytest.mark.parametrize("guarantee", GUARANTEES)
@pytest.mark.parametrize("mode", GUARANTEES)
def test_a_judge_counts_against_a_target_only_under_its_own_guarantee(guarantee, mode):
    if implies(mode, "sync"):
        rules = RULES[:8]
    else:
        rules = RULES[:4] + ["contents"] + RULES[8:12] + ["whole-write"] * (mode == "atomic")
    always = RULES[: 5 if implies(guarantee, "sync") else 4]
    for rule in [*rules, "unheard-of"]:
        for call in (OVERWRITE, APPEND, RENAME):
            broken = broken_by(found(rule, call), workload(call), mode, guarantee)
            breach = any(guarantee in PROMISES[name].guarantees for name in broken)
            assert breach == (implies(guarantee, mode) or rule in always), (rule, call)


def test_rows_add_up_in_any_order():
    draw = random.Random(1)
    rows = [
        PromiseRow(promise=name, mode="sync", kept=n, states=2, broken=1, failures=(str(n % 3),))
        for n in range(10)
        for name in ("rename", "mounts")
    ]
    whole = added_up(rows)
    assert (whole[0].kept, whole[0].states, whole[0].failures) == (45, 20, ("0", "1", "2"))
    for cut in range(len(rows)):
        draw.shuffle(rows)
        assert added_up(added_up(rows[:cut]) + added_up(rows[cut:])) == whole


def test_targets_are_set_side_by_side(campaign, cli, result, tmp_path):
    torn = ("strict", OVERWRITE, found("atomicity", OVERWRITE))
    campaign("relaxed", "sync", ("sync", OVERWRITE), torn)
    shutil.move(campaign("liar", "strict", torn), tmp_path / "moved")
    campaign("honest", "strict", ("strict", OVERWRITE))

    text = cli("report", "relaxed", "honest", expect=0).stdout
    row = next(line for line in text.splitlines() if line.startswith("A write is whole"))
    assert row.split()[6:] == ["broken,", "unpromised", "[1]", "kept", "10"]

    text = cli("report", "relaxed", "moved", "--out", "both", expect=1).stdout
    (identifier,) = (each["id"] for each in result("moved")["failures"])
    assert "BROKEN [1]" in text
    assert f"ctfs-harness replay moved {identifier}" in text
    assert "\x1b" not in text
    page = (tmp_path / "both/report.html").read_text()
    assert f'"../moved/report.html#failure-{identifier}"' in page
    assert "<b>new" not in page

    (tmp_path / "both/report.html").unlink()
    cli("report", "both", expect=1)
    assert (tmp_path / "both/report.html").read_text() == page
    assert "same runs" in cli("report", "--promises", "moved", "moved", expect=2).stderr
    assert (
        "results of a run" in cli("report", "moved", "honest", "--out", "honest", expect=2).stderr
    )


def test_two_builds_of_a_target_are_two_columns(campaign, tmp_path):
    runs = [
        campaign("fs", "sync", ("sync", calls), folder=name, files={"module": build})
        for name, build, calls in (("a", "1", APPEND), ("b", "2", APPEND))
    ]
    assert len({column.name for column in side_by_side(runs, tmp_path).targets}) == 2


def test_a_missing_shard_makes_it_incomplete(campaign, tmp_path):
    table = side_by_side([campaign("fs", "sync", ("sync", APPEND), shards=2)], tmp_path)
    assert table.verdict == "incomplete"


def test_a_program_among_targets_does_not_make_them_a_history(campaign, cli, root):
    campaign("liar", "strict", ("strict", OVERWRITE, found("atomicity", OVERWRITE)))
    campaign("honest", "strict", ("strict", OVERWRITE))
    done = cli("report", "liar", root / "tests/fixtures/results/program", "honest", expect=2)
    assert "a program is judged by its checker" in done.stderr


def test_an_old_result_gives_its_failures_and_keeps_nothing(root, tmp_path):
    table = side_by_side([root / "tests/fixtures/results/crash"], tmp_path)
    assert table.verdict == "fail"
    assert {cell.status for each in table.targets for cell in each.cells} == {"broken", "untested"}


def test_the_suite_puts_every_promise_of_ctfs_to_the_test(cli, tmp_path):
    cli("crash", "--suite", "promises", "--out", "ctfs", expect=0)
    cli("report", "--promises", "ctfs", "--out", "table", expect=0)
    columns = json.loads((tmp_path / "table/result.json").read_text())["targets"]
    assert [each["guarantee"] for each in columns] == ["sync", "strict"]
    for column in columns:
        assert all(cell["promised"] == (cell["status"] == "kept") for cell in column["cells"])


def test_each_mode_of_the_module_answers_for_itself(campaign):
    info = storage.load(campaign("ctfs-kmod", "sync", ("sync", APPEND))).campaign
    assert own_guarantee(info, "strict") == "strict"


OOPS = """\
fs: mounted
BUG: kernel NULL pointer dereference, address: 0000000000000008
#PF: supervisor read access in kernel mode
RIP: 0010:fs_recover+0x1c/0x90 [fs]
RAX: 0000000000000000 RBX: ffff888003a1c000 RCX: 0000000000000000
Call Trace:
 ? __die_body+0x1a/0x1f
 fs_mount+0x20/0x40 [fs] <i>
"""


def test_a_finding_shows_the_telling_lines_of_its_console(campaign):
    oops = found("oops", APPEND, output=OOPS, found=f"{OOPS.splitlines()[1]}, in fs_recover")
    result = storage.load(campaign("fs", "sync", ("sync", APPEND, oops)))
    brief, full = (failure.bug_report(result, *result.failures, full=f) for f in (False, True))
    assert [line.strip() in brief for line in OOPS.splitlines()] == [0, 1, 0, 1, 0, 1, 0, 1]
    assert all(line.strip() in full for line in OOPS.splitlines())
    page = crash.render_html(result)
    assert "RAX: " in page
    assert "<i>" not in page


def test_differences_from_linux_do_not_crowd_out_a_crash_bug(campaign):
    differs = replace(found("result", APPEND), crashes=(), depth=0)
    runs = [("sync", APPEND, replace(differs, cause=str(n))) for n in range(4)]
    where = campaign("fs", "sync", *runs, ("sync", RENAME, found("atomicity", RENAME)))
    text = summary.render_text(storage.load(where))
    assert "FAIL made/sync, call 1: rename" in text
    assert "(on fs, sync, ADR, depth 2): 4 differences from Linux, and 1 failure in" in text
    assert statuses(where)["linux"] == "broken"


def test_one_command_crashes_several_targets(cli, result):
    text = cli(
        "crash", "--target", "ctfs-sync, CTFS-strict", "--workload", "append", expect=0
    ).stdout
    assert text.count("PASS") == 1
    assert [each["guarantee"] for each in result("results/promises")["targets"]] == [
        "sync",
        "strict",
    ]
    assert result("results/promises/ctfs-strict")["campaign"]["settings"]["modes"] == ["strict"]


def test_a_target_that_cannot_run_is_named_and_stops_no_other(campaign, tmp_path, monkeypatch):
    def crash_ctfs(ctfs, search):
        if ctfs.mode == "sync":
            raise CannotRunError("it does not mount")
        campaign("fs", "strict", ("strict", APPEND), folder=search.out)
        raise SystemExit

    monkeypatch.setattr(several, "crash_ctfs", crash_ctfs)
    words = ["--target", "ctfs-sync,ctfs-strict", "--out", str(tmp_path / "table")]
    done = CliRunner().invoke(command, words)

    assert done.exit_code == 3
    assert "ctfs-sync could not run: it does not mount" in done.stdout
    table = json.loads((tmp_path / "table" / "result.json").read_text())
    assert (table["verdict"], len(table["targets"])) == ("incomplete", 1)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["ctfs,ext5"], 2, "ext5"),
        (["ctfs,"], 2, "target"),
        (["ctfs,tmpfs"], 3, "stores nothing"),
        (["ctfs,ext4-dax", "--shard", "1/2"], 2, "a single --target"),
    ],
)
def test_several_targets_are_refused_before_any_runs(cli, tmp_path, arguments, code, cause):
    assert cause in cli("crash", "--target", *arguments, expect=code).stderr
    assert not (tmp_path / "results").exists()
