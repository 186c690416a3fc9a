"""Interleaving, ratios and the handling of faults, in a lab whose times are made up."""

import json
from contextlib import nullcontext
from dataclasses import asdict, replace
from itertools import cycle
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctfs_harness.bench import campaign, load, micro, planning, result, runner
from ctfs_harness.bench.model import Job, Sample, Settings
from ctfs_harness.bench.request import Request
from ctfs_harness.lab.base import Finished, LabLostError
from ctfs_harness.schema.bench import BenchResult
from ctfs_harness.schema.common import Machine, Origin
from ctfs_harness.targets import catalogue
from ctfs_reports import bench as report
from ctfs_reports.units import format_time

TARGETS = catalogue.load()
CHOSEN = [
    replace(TARGETS[name], backend=TARGETS[name].backend or "embedded")
    for name in ("ctfs-sync", "ctfs-strict", "floor", "ext4-dax")
]
# Nanoseconds a call, by driver and round.
TIMES = {
    "ctfs-sync": [200, 300, 220],
    "ctfs-strict": [400, 400, 400],
    "floor": [100, 100, 110],
    "posix": [2000, 2400, 3300],
}
MACHINE = Machine(cpu="x", cpus=1, cpu_features=(), memory_bytes=1, kernel="1")
ORIGIN = Origin(command="ctfs-harness bench", seed=0, started="", versions={}, machine=MACHINE)


@pytest.fixture(autouse=True)
def idle_machine(monkeypatch):
    monkeypatch.setattr(load, "read", lambda: load.Reading(1, 0, 0, 0))


class ScriptedLab:
    medium, pm_device, pm_size, restarts = "emulated", None, 0, False
    reports_dax = True

    def __init__(self, name="vm-tcg", faults=None, cpu_shares=None):
        self.cpu_shares = cpu_shares or {}
        self.name, self.facts, self.faults, self.calls = name, {}, faults or {}, []

    def directory(self, filesystem, timeout):
        return "/pm"

    def release(self):
        pass

    def restart(self):
        return self.restarts

    def run(self, program, arguments, timeout):
        target, workload, seed = (
            arguments[arguments.index(flag) + 1] for flag in ("--target", "--workload", "--seed")
        )
        self.calls.append((target, workload, int(seed)))
        assert "--require-dax" in arguments
        if fault := self.faults.get(self.calls[-1]):
            if isinstance(fault, BaseException):
                raise fault
            return fault
        reply = {"calls": 10, "ns": 10 * TIMES[target][int(seed) % 3], "page_faults": 0}
        reply |= {
            "prefault_ns": 5000,
            "prefault_faults": 1,
            "dax": True,
            "flush": "clwb",
            "copy": "avx2",
        }
        reply["cpu_ns"] = reply["ns"] * self.cpu_shares.get(target, 1)
        return Finished(0, json.dumps(reply), "")


def session(lab, repeat=3, targets=CHOSEN):
    tools = {"ctfs-micro": Path("x")}
    tasks = [runner.Task(Job(micro.SUITE, name), tools, targets) for name in ("append", "rr")]
    return runner.Session(lab, catalogue.shipped("ext4-dax"), tasks, Settings(1 << 20, repeat, 0))


def described(runs):
    """The result as a script that reads result.json sees it."""
    return json.loads(json.dumps(asdict(result.describe(runs, ORIGIN, 0))))


def page_of(document):
    return report.render_html(msgspec.convert(document, BenchResult))


def text_of(document, tables=True):
    return report.render_text(msgspec.convert(document, BenchResult), tables)


def measure(lab):
    ready = session(lab)
    return described([(ready, runner.run(ready))])


def by_cell(entries):
    return {(entry["workload"], entry["target"]): entry for entry in entries}


def test_each_round_runs_every_cell_and_every_second_one_backwards():
    lab = ScriptedLab()
    measure(lab)
    assert [call[1:] for call in lab.calls] == [
        (workload, seed) for seed in range(3) for workload in ("append", "rr") for _ in CHOSEN
    ]
    first, second, third = ([call[0] for call in lab.calls[at : at + 4]] for at in (0, 8, 16))
    assert set(first) == set(third) == set(TIMES)
    assert first == second[::-1] != third


def test_medians_and_ratios_are_right():
    document = measure(ScriptedLab())
    assert document["verdict"] == "pass"
    row = by_cell(document["rows"])["append", "ctfs-sync"]
    assert (row["median"], row["min"], row["max"]) == (220, 200, 300)
    assert row["samples"] == [200, 300, 220]
    ratios = {
        target: (one["baseline"], one["ratio"], one["min"], one["max"])
        for (workload, target), one in by_cell(document["ratios"]).items()
        if workload == "rr"
    }
    assert ratios == {
        "ctfs-sync": ("floor", 2.28943, 2, 3),  # the cube root of 2 * 3 * 2
        "ctfs-strict": ("floor", 3.87492, 3.63636, 4),
        "ext4-dax": ("ctfs-sync", 10.6266, 8, 15),
    }
    one = by_cell(document["ratios"])["rr", "ext4-dax"]
    assert (one["low"], one["high"]) == pytest.approx((4.814, 23.45), rel=1e-3)
    assert (one["clear"], one["rounds"]) == (True, 3)


@pytest.fixture
def campaign_in(monkeypatch):
    """Runs a whole campaign, by a clock on which a sample takes a second and a boot ten."""
    now = [1000.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    sample = runner._sample

    def slow_sample(*args):
        now[0] += 1
        return sample(*args)

    def run(lab, more_tasks=(), **asked):
        def open_session(request):
            now[0] += 10
            counts = request.counts_instructions
            least = request.repeat or (2 if counts else 3)
            ready = session(ScriptedLab(lab))
            settings = Settings(1 << 20, least, 0, counts_instructions=counts)
            return nullcontext(replace(ready, settings=settings, tasks=[*ready.tasks, *more_tasks]))

        monkeypatch.setattr(planning, "open_session", open_session)
        began, request = now[0], Request((Job(micro.SUITE, "rr"),), **asked)
        document = described(campaign.measure(request))
        rounds = {one["metric"].partition("_")[0]: one["rounds"] for one in document["ratios"]}
        return document, rounds, now[0] - began

    monkeypatch.setattr(runner, "_sample", slow_sample)
    return run


@pytest.mark.parametrize(
    ("lab", "asked", "rounds", "until", "seconds"),
    [
        ("host", {}, {"ns": 7}, "time", 66),
        ("host", {"time": 1}, {"ns": 3}, "time", 34),
        ("host", {"time": 100}, {"ns": 12}, "time", 106),
        ("host", {"repeat": 20}, {"ns": 20}, "asked", 170),
        ("host", {"repeat": 2}, {"ns": 2}, "asked", 26),
        ("vm-tcg", {}, {"ns": 5, "instructions": 5}, "time", 100),
        ("vm-tcg", {"repeat": 4}, {"ns": 4, "instructions": 2}, "asked", 68),
        ("vm-tcg", {"repeat": 1}, {"ns": 1, "instructions": 1}, "asked", 36),
    ],
)
def test_rounds_are_added_only_within_the_time(campaign_in, lab, asked, rounds, until, seconds):
    document, *taken = campaign_in(lab, **asked)
    assert taken == [rounds, seconds]
    assert (document["settings"]["repeat"], document["settings"]["until"]) == (rounds["ns"], until)
    assert document["verdict"] == "pass"
    assert ("time was up" in " ".join(text_of(document, False).split())) == (until == "time")


def test_rounds_end_once_every_ratio_is_tight(campaign_in, monkeypatch):
    for target, cost in {"ctfs-sync": 200, "floor": 100, "posix": 2000}.items():
        monkeypatch.setitem(TIMES, target, [cost, cost, cost * (1.05 if cost > 999 else 1)])
    document, rounds, _ = campaign_in("host", time=3600)
    assert (document["settings"]["until"], rounds) == ("tight", {"ns": 8})


def test_an_added_round_leaves_out_what_has_no_ratio(campaign_in):
    sample = Sample(1, 0, 1, dax=True, measures={"mount_ns": 5})
    workload = replace(micro.SUITE.workloads["recover-1k"], measure=lambda _: sample)
    job = Job(replace(micro.SUITE, workloads={"recover": workload}), "recover")
    document, rounds, _ = campaign_in("host", [runner.Task(job, {}, CHOSEN[:1])], time=100)
    assert (len(document["measures"][0]["samples"]), rounds) == (3, {"ns": 12})


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (Finished(1, "", "wrong data: byte 7"), "wrong data: byte 7"),
        (Finished(-11, "", ""), "signal 11"),
        (Finished(-9, "", "", timed_out=True), "did not finish"),
        (Finished(0, "", ""), "printed no sample"),
    ],
)
def test_a_failure_costs_one_cell_all_its_samples(ending, message):
    lab = ScriptedLab(faults={("posix", "append", 1): ending})
    document = measure(lab)
    assert document["verdict"] == "fail"
    assert message in by_cell(document["failed"])["append", "ext4-dax"]["message"]
    assert ("append", "ext4-dax") not in by_cell(document["rows"] + document["ratios"])
    assert [len(row["samples"]) for row in document["rows"]] == [3] * 7
    assert ("posix", "append", 2) not in lab.calls
    assert "FAILED" in text_of(document)


def test_a_target_that_cannot_be_set_up_is_skipped_with_the_reason():
    faults = {("posix", name, 0): Finished(3, "", "not DAX") for name in ("append", "rr")}
    document = measure(ScriptedLab(faults=faults))
    assert document["verdict"] == "incomplete"
    assert document["skipped"] == [
        {"target": "ext4-dax", "reason": "not DAX", "suite": None, "workloads": []}
    ]
    assert len(document["rows"]) == 6


def test_a_cell_that_cannot_be_set_up_costs_its_target_nothing_else():
    document = measure(ScriptedLab(faults={("posix", "rr", 0): Finished(3, "", "no room")}))
    assert [(one["suite"], one["workloads"]) for one in document["skipped"]] == [("micro", ["rr"])]
    assert len(by_cell(document["rows"])["append", "ext4-dax"]["samples"]) == 3


def test_a_cell_that_is_skipped_in_a_later_round_keeps_no_row():
    document = measure(ScriptedLab(faults={("posix", "rr", 1): Finished(3, "", "too quick")}))
    assert [one["workloads"] for one in document["skipped"]] == [["rr"]]
    assert ("rr", "ext4-dax") not in by_cell(document["rows"] + document["ratios"])


def test_a_cell_that_failed_gets_no_instruction_count(monkeypatch):
    timed = session(ScriptedLab(faults={("posix", "rr", 2): Finished(1, "", "wrong data")}))
    counted = replace(session(ScriptedLab()), settings=Settings(1, 1, 0, counts_instructions=True))
    sessions = iter([timed, counted])
    monkeypatch.setattr(planning, "open_session", lambda _: nullcontext(next(sessions)))
    request = Request(tuple(task.job for task in timed.tasks))
    document = described(campaign.measure(request))
    assert len(document["rows"]) == 14
    assert ("rr", "ext4-dax") not in by_cell(document["rows"])
    assert text_of(document).count("FAIL rr/ext4-dax") == 1


def test_a_target_that_takes_the_guest_down_fails_and_the_others_go_on():
    lab = ScriptedLab(faults={("posix", "rr", 1): LabLostError("the guest stopped\n  Oops")})
    lab.restarts = True
    document = measure(lab)
    assert (document["verdict"], document["stopped"]) == ("fail", None)
    assert set(by_cell(document["failed"])) == {("append", "ext4-dax"), ("rr", "ext4-dax")}
    assert [len(row["samples"]) for row in document["rows"]] == [3] * 6
    assert ("posix", "append", 2) not in lab.calls


def test_the_floor_is_the_copying_and_the_rest_is_the_targets_own():
    rows = by_cell(measure(ScriptedLab())["rows"])
    parts = {target: (row["copy"], row["other"]) for (_, target), row in rows.items()}
    assert parts == {
        "floor": (100, 0),
        "ctfs-sync": (100, 120),
        "ctfs-strict": (100, 300),
        "ext4-dax": (100, 2300),
    }


def test_a_lost_guest_fails_its_cell_and_keeps_what_was_measured():
    lost = LabLostError("the guest stopped\n  Kernel panic")
    document = measure(ScriptedLab(faults={("posix", "rr", 0): lost}))
    assert document["verdict"] == "fail"
    assert list(by_cell(document["failed"])) == [("rr", "ext4-dax")]
    assert len(document["rows"]) == 4 + 2
    assert "Kernel panic" in text_of(document)


def test_an_interrupted_run_takes_ratios_only_from_rounds_that_have_both():
    document = measure(ScriptedLab(faults={("ctfs-sync", "append", 1): KeyboardInterrupt()}))
    assert (document["verdict"], document["stopped"]) == ("incomplete", "interrupted")
    assert by_cell(document["rows"])["append", "ext4-dax"]["samples"] == [2000, 2400]
    assert by_cell(document["ratios"])["append", "ext4-dax"]["ratio"] == 10


def test_a_run_with_no_sample_is_no_pass_and_still_has_a_page():
    document = measure(ScriptedLab(faults={("ctfs-sync", "append", 0): KeyboardInterrupt()}))
    assert (document["verdict"], document["rows"]) == ("incomplete", [])
    assert "The run is incomplete" in page_of(document)


@pytest.mark.parametrize("lab", ["host", "vm-kvm", "vm-tcg"])
def test_emulated_figures_say_so_wherever_they_appear(lab):
    document, emulated = measure(ScriptedLab(lab)), lab != "host"
    assert {one["emulated"] for one in document["rows"] + document["ratios"]} == {emulated}
    page, text = page_of(document), text_of(document)
    assert ("emulated" in page[page.index("<svg") : page.index("</svg>")]) == emulated
    for view in (page, text):
        assert ("Time a call, emulated" in view) == emulated
        assert ("Ratio of times, emulated" in view) == emulated
        assert ("distorts" in view) == (lab == "vm-tcg")
        assert "10.63x" in view
        assert "2.40 µs" in view


@pytest.mark.parametrize(("driver", "warned"), [("floor", True), ("posix", False)])
def test_a_busy_machine_is_noticed_and_a_wait_for_the_journal_is_not(driver, warned):
    document = measure(ScriptedLab(cpu_shares={driver: 0.6}))
    for view in (page_of(document), text_of(document)):
        assert ("other work took up to 40%" in view) == warned


@pytest.mark.parametrize(("worked", "warned"), [(1100, False), (1700, True)])
def test_other_work_on_the_machine_is_said_with_the_answer(monkeypatch, worked, warned):
    readings = cycle([load.Reading(2, 0, 0, 0), load.Reading(2, 2000, worked, 900)])
    monkeypatch.setattr(load, "read", lambda: next(readings))
    document = measure(ScriptedLab())
    assert document["other_work"] == (0.4 if warned else 0.1)
    for view in (page_of(document), text_of(document, tables=False)):
        assert ("The machine was busy: other work took 40%" in view) == warned


def test_counts_are_compared_only_with_counts():
    timed = session(ScriptedLab("vm-kvm"))
    counted = replace(session(ScriptedLab()), settings=Settings(1, 1, 0, counts_instructions=True))
    document = described([(one, runner.run(one)) for one in (timed, counted)])
    assert [
        (one["lab"], one["metric"], one["ratio"])
        for one in document["ratios"]
        if (one["workload"], one["target"]) == ("rr", "ext4-dax")
    ] == [("vm-kvm", "ns_per_op", 10.6266), ("vm-tcg", "instructions_per_op", 10)]
    assert {(row["lab"], row["size"]) for row in document["rows"]} == {
        ("vm-kvm", 1 << 20),
        ("vm-tcg", 1),
    }
    for view in (page_of(document), text_of(document)):
        assert "Instructions a call, emulated" in view
        assert "2,000" in view


def test_the_tables_give_each_ratios_interval(monkeypatch):
    monkeypatch.setitem(TIMES, "ctfs-strict", [90, 100, 130])
    text = text_of(measure(ScriptedLab()))
    assert " 10.63x (4.81 to 23.45)" in text
    assert " ~1.02x (0.73 to 1.44)" in text


@pytest.mark.parametrize("processors", [2, 4])
def test_threads_that_share_a_processor_are_pointed_out(processors):
    document = measure(ScriptedLab())
    document["workloads"][0]["threads"] = 4
    document["lab"]["facts"]["processors"] = str(processors)
    for view in (page_of(document), text_of(document)):
        assert ("4 threads shared 2 processors" in " ".join(view.split())) == (processors == 2)


def test_the_notes_say_what_a_time_of_two_threads_is_and_which_pages_ctfs_had():
    document = measure(ScriptedLab("host"))
    wanted = ("wall time over the calls of all", "image asks for 2 MiB pages")
    assert not any(words in " ".join(text_of(document).split()) for words in wanted)
    document["workloads"][0] |= {"threads": 2, "suite": "fxmark"}
    document["rows"][0]["suite"] = "fxmark"
    assert all(words in " ".join(text_of(document).split()) for words in wanted)


@pytest.mark.parametrize("release", ["4.13.0", "4.15.0", "6.1.0"])
def test_a_ctfs_that_had_no_map_sync_is_said_to_be_understated(release):
    document = measure(ScriptedLab())
    document["lab"]["facts"]["kernel"] = release
    for shown in (" ".join(text_of(document, tables=False).split()), page_of(document)):
        assert ("understate ctFS" in shown) == (release == "4.13.0")


def test_a_result_says_how_a_target_was_mounted():
    document = measure(ScriptedLab())
    assert document["targets"][-1]["setup"][-1] == "mount -t ext4 -o dax {device} {dir}"
    assert "mount -t ext4 -o dax" in page_of(document)


def test_a_targets_words_stay_text():
    words = "<script>$\\x$\x1b[2J"
    document = measure(ScriptedLab(faults={("posix", "rr", 0): Finished(1, "", words)}))
    document = json.loads(json.dumps(document).replace('"ext4-dax"', json.dumps(words)))
    page = page_of(document)
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "\x1b" not in page + text_of(document)


@pytest.mark.parametrize(
    ("ns", "text"),
    [(0, "0.00 ns"), (310.4, "310 ns"), (999.7, "1.00 µs"), (12345, "12.3 µs"), (2e9, "2.00 s")],
)
def test_times_have_three_digits(ns, text):
    assert format_time(ns) == text


def test_ten_gibibytes_is_the_papers_table():
    size = 10 << 30
    assert size // micro.BLOCK == 2_621_440
    assert micro.bulk_size(size) == 1 << 30


@given(st.integers(4096, 1 << 40))
def test_any_size_has_whole_calls_and_an_image_with_room_to_stage_one(size):
    bulk = micro.bulk_size(size)
    assert bulk % micro.BLOCK == 0
    assert micro.BLOCK <= bulk <= min(size, 1 << 30)
    assert micro.image_size(size) > (size + bulk) * 1.02
