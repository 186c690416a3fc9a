"""ctFS's workloads on the optimised libctu, as the binary recorders see them."""

import re
from contextlib import closing
from dataclasses import replace

import pytest

from ctfs_harness import recorders, sources
from ctfs_harness.crash.options import choose_groups
from ctfs_harness.crash.worker import JobError, Worker, make_job
from ctfs_harness.errors import CannotRunError
from ctfs_harness.recorders.trace import read_trace
from ctfs_harness.schema.crash import Settings
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.workloads import parse

SMALL = "create /log\n---\nappend /log 100\nappend /log 4k\n"
slow = pytest.mark.slow


@pytest.fixture(params=["valgrind", "pmemcheck"])
def recorder(request):
    if request.param == "pmemcheck":
        try:
            recorders.prepare("pmemcheck")
        except CannotRunError as error:
            if "self-test" in str(error):
                raise
            pytest.skip(f"needs pmemcheck, which no registry has: {error}")
    return request.param


@pytest.fixture(scope="module")
def engine():
    return Ctfs(sources.read_ref_impl(), recorder="valgrind").engine()


def test_append_passes(cli, result, recorder):
    cli("crash", "--workload", "append", "--recorder", recorder, "--out", "out", expect=0)
    found = result("out")
    assert found["campaign"]["settings"]["recorder"] == recorder
    assert found["totals"]["states_checked"] > found["totals"]["recovery_states_checked"] > 0


@slow
@pytest.mark.parametrize(
    ("mutant", "workload"),
    [
        ("no-fence-data-size", "append"),
        ("pswap-not-recovered", "append"),
        ("rename-drops-old-first", "rename"),
    ],
)
def test_a_mutant_fails_and_replays(cli, result, recorder, mutant, workload):
    args = ("--workload", workload, "--mutant", mutant, "--mode", "strict", "--out", "out")
    output = cli("crash", *args, "--recorder", recorder, expect=1).stdout
    assert re.search(r"^  (durable|lost) .* (ctk|libctu)/[\w/]+\.[ch]:\d+$", output, re.MULTILINE)
    failure = result("out")["failures"][0]
    assert failure["finding"]["found"] in cli("replay", "out", failure["id"], expect=1).stdout


def test_a_bug_in_the_real_instructions_is_found(cli, ref_impl_copy, tmp_path):
    primitives = ref_impl_copy / "libctu/host/pm_x86.c"
    primitives.write_text(primitives.read_text().replace('"sfence"', '"nop"'))
    (tmp_path / "one.txt").write_text("create /log\n---\nappend /log 100\n")
    args = ("crash", "--workload", "one.txt", "--mode", "sync", "--source", ref_impl_copy)
    for recorder in ("builtin", "valgrind"):
        assert "not tested" not in cli(*args, "--recorder", recorder, expect=1).stdout


@slow
def test_the_audit_tells_a_flush_from_a_fence_on_its_line(cli, ref_impl_copy, result, tmp_path):
    write = ref_impl_copy / "libctu/files/write.c"
    text, edits = re.subn(r"(pm_store64\(.*;)\n\t+(pm_drain)", r"\1 \2", write.read_text())
    assert edits
    write.write_text(text)
    (tmp_path / "one.txt").write_text("create /log\n---\nappend /log 100\n")
    args = ("--workload", "one.txt", "--mode", "sync", "--source", ref_impl_copy, "--out", "out")
    cli("crash", *args, "--recorder", "valgrind", "--fence-audit", "--depth", 1, expect=0)
    places = [row["site"].split()[1] for row in result("out")["fence_audit"]]
    assert len(places) > len(set(places))


def test_threads_need_the_built_in_recorder(cli):
    done = cli("crash", "--workload", "threads", "--recorder", "valgrind", expect=2)
    assert "threads has threads, which need --recorder builtin" in done.stderr


def made_durable(events):
    """For each fence, the bytes that it makes durable. Written apart from crashgen's model."""
    cached, waiting, fences = {}, {}, []
    for event in events:
        stored = dict(enumerate(event.data, event.offset))
        if event.kind == "store":
            cached.update(stored)
        elif event.kind == "stream":
            waiting.update(stored)
        elif event.kind in ("clwb", "clflushopt"):
            lines = range(event.offset // 64, (event.offset + event.length + 63) // 64)
            waiting.update({at: cached.pop(at) for at in list(cached) if at // 64 in lines})
        elif event.kind in ("fence", "locked"):
            fences.append(waiting)
            waiting = {}
        else:
            assert event.kind in ("call", "return", "marker")
    return fences


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("overwrite", "strict"),
        *(
            pytest.param(name, "sync", marks=slow)
            for name in ("append", "rename", "truncate", "directory-growth", "pswap")
        ),
    ],
)
def test_both_traces_make_the_same_bytes_durable_at_each_fence(engine, tmp_path, name, mode):
    (group,) = choose_groups([name], [], 0, None, None)
    workload, hooked = group.make(0), tmp_path / "builtin.pmtrace"
    with closing(Worker(replace(engine, driver=None))) as worker:
        worker.run(make_job(Settings(depth=1, budget=1), workload, mode, save_trace=str(hooked)))
    job = make_job(Settings(recorder="valgrind"), workload, mode)
    engine.driver.record(job, tmp_path / "real")

    real = read_trace(tmp_path / "real/trace.pmtrace").events
    first_call = next(index for index, event in enumerate(real) if event.kind == "marker")
    expected = made_durable(read_trace(hooked).events)
    assert sum(map(bool, expected)) > 10
    assert made_durable(real[first_call:]) == expected


@pytest.fixture
def search_recorded(engine, tmp_path):
    """Records SMALL, and searches that trace as if it were of `claimed`."""

    def search(claimed=SMALL, damage=lambda pool: None):
        job = make_job(Settings(recorder="valgrind"), parse(SMALL, "small"), "sync")
        job = engine.driver.record(job, tmp_path / "real")
        job["workload"] = make_job(Settings(), parse(claimed, "claimed"), "sync")["workload"]
        damage(tmp_path / "real/pool")
        with closing(Worker(replace(engine, driver=None))) as worker:
            return worker.run(job)

    return search


def test_a_trace_that_lacks_a_store_is_no_pass(search_recorded):
    with pytest.raises(JobError, match=r"misses 1 of the bytes .* valgrind missed a store"):
        search_recorded(damage=lambda pool: pool.write_bytes(pool.read_bytes()[:-1] + b"x"))


def test_a_build_that_answers_otherwise_fails(search_recorded):
    (finding,) = search_recorded(claimed=SMALL.replace("100", "101")).findings
    assert (finding.rule, finding.state) == ("result", "run")
