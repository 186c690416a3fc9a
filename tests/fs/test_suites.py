"""The generated suites: their sizes, their names, and what they must include."""

import pytest

from ctfs_harness.workloads import SUITES, describe, load, parse, user_text, worker_text


@pytest.mark.parametrize(
    ("name", "calls", "least"), [("seq1", 1, 56), ("seq2", 2, 3136), ("seq3", 3, 50650)]
)
def test_sizes(name, calls, least):
    suite = SUITES[name]
    assert len(suite) >= least
    assert {len(suite[i].calls) for i in suite.sample(0.01, 0)} == {calls}


@pytest.mark.parametrize("name", ["seq1", "seq2", "threads", "random"])
def test_no_workload_comes_twice(name):
    assert len({worker_text(workload) for workload in SUITES[name]}) == len(SUITES[name])


def test_seq2_has_every_pair_of_its_calls():
    pairs = {tuple(map(describe, workload.calls)) for workload in SUITES["seq2"]}
    calls = {first for first, _ in pairs}
    assert pairs == {(first, second) for first in calls for second in calls}


@pytest.mark.parametrize("name", SUITES)
def test_a_member_loads_by_its_name_and_round_trips(name):
    suite = SUITES[name].with_seed(7)
    for index in (0, len(suite) // 2, len(suite) - 1):
        workload = suite[index]
        assert load(workload.name.upper()) == workload
        assert parse(user_text(workload), workload.name) == workload
    with pytest.raises(IndexError):
        suite[len(suite)]


def test_a_sample_depends_on_its_seed_alone():
    suite = SUITES["seq3"]
    sample = suite.sample(0.05, 1)
    assert sample == sorted(set(sample)) == suite.sample(0.05, 1) != suite.sample(0.05, 2)
    assert len(sample) == 2533
    assert suite.sample(1, 0) == list(range(len(suite)))
    with pytest.raises(ValueError, match="more than 0"):
        suite.sample(0, 0)


def test_only_the_random_suite_follows_the_seed():
    assert SUITES["random"].with_seed(1)[0] == SUITES["random"].with_seed(1)[0]
    assert SUITES["random"].with_seed(1)[0].calls != SUITES["random"].with_seed(2)[0].calls
    assert SUITES["seq1"].with_seed(1)[0] == SUITES["seq1"][0]


def file_ends(calls):
    ends = {}
    for op, args in ((call.op, call.args) for call in calls):
        if op == "append":
            ends[args[0]] = ends.get(args[0], 0) + args[1]
        elif op == "write":
            ends[args[0]] = max(ends.get(args[0], 0), args[1] + args[2])
        elif op == "truncate":
            ends[args[0]] = args[1]
    return ends


@pytest.mark.parametrize("boundary", [4 << 10, 32 << 10, 256 << 10, 2 << 20])
def test_seq1_crosses_each_partition_boundary_both_ways(boundary):
    crossings = set()
    for workload in SUITES["seq1"]:
        before, after = file_ends(workload.setup), file_ends(workload.setup + workload.calls)
        crossings |= {(before[path] > boundary, after[path] > boundary) for path in before}
    assert crossings >= {(False, True), (True, False)}
