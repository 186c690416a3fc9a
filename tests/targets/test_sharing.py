"""States that share their checks, and modes that share their oracle, lose nothing by it."""

from contextlib import closing

import pytest

from ctfs_harness import sources
from ctfs_harness.crash.worker import Worker, make_job
from ctfs_harness.mutants.catalogue import find_mutant, load_catalogue, mutate
from ctfs_harness.schema.crash import Settings
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.workloads import SUITES, parse

READ = b"\tif (space_read(fs, node_address(&file->node) + offset, buf, len))\n"

# A file's mode picks a bug. None shows while the file holds only zeros, as in the first state.
BUGGY_READ = b"""
	const uint64_t at = node_address(&file->node) + offset;
	const unsigned int bug = offset || len < 200 ? 0 : file->node.inode->mode & 7;
	const uint64_t zeros[3] = {0};
	const uint64_t skipped = bug == 2 && len > 200 ? 128 : 0;
	uint8_t *bytes = buf;

	if (bug == 3 && len > 200)
		space_write(fs, at + 64, zeros, sizeof(zeros));
	memset(bytes, 0, skipped);
	space_read(fs, at + skipped, bytes + skipped, len - skipped);
	if (bug == 1 && !bytes[64] != !bytes[72])
		bytes[0] = 1;
	if (true)
"""
BUGS = {1: "a read looks at what it copies", 2: "a later read skips", 3: "a later read stores"}


def outcomes(ref_impl, workloads, **keys):
    with closing(Worker(Ctfs(ref_impl).engine())) as worker:
        return [
            worker.run(make_job(Settings(), workload, mode, **keys))
            for workload in workloads
            for mode in ("sync", "strict")
        ]


def members(name, count):
    return [SUITES[name][i] for i in SUITES[name].sample(count / len(SUITES[name]), seed=1)]


def test_sharing_changes_no_count():
    ref_impl, workloads = sources.read_ref_impl(), members("seq2", 40) + members("threads", 1)
    shared = outcomes(ref_impl, workloads)
    assert any(row.bounded_points for outcome in shared for row in outcome.coverage)
    assert shared == outcomes(ref_impl, workloads, share=False)


def test_bugs_that_depend_on_the_bytes_of_a_torn_write_are_found():
    ref_impl = dict(sources.read_ref_impl())
    assert READ in ref_impl["libctu/calls/io.c"]
    ref_impl["libctu/calls/io.c"] = ref_impl["libctu/calls/io.c"].replace(READ, BUGGY_READ)
    text = "create /f\nfallocate /f 0 200\nchmod /f 60{}\n---\nwrite /f 64 24\n"
    workloads = [parse(text.format(bug), name) for bug, name in {0: "sound", **BUGS}.items()]
    shared = outcomes(ref_impl, workloads)
    assert [bool(outcome.findings) for outcome in shared[::2]] == [False, True, True, True]
    assert shared == outcomes(ref_impl, workloads, share=False)


def test_a_write_may_not_tear_in_strict_because_it_might_in_sync():
    ref_impl = mutate(sources.read_ref_impl(), find_mutant("strict-in-place"))
    workload = parse("create /f\nappend /f 200\n---\nwrite /f 64 100\n", "overwrite")
    sync, strict = outcomes(ref_impl, [workload])
    assert not sync.findings
    assert strict.findings and all(finding.confirmed for finding in strict.findings)


@pytest.mark.slow
@pytest.mark.parametrize("name", list(load_catalogue())[::6])
def test_sharing_changes_no_finding(name):
    ref_impl, workloads = mutate(sources.read_ref_impl(), find_mutant(name)), members("seq1", 30)
    assert outcomes(ref_impl, workloads) == outcomes(ref_impl, workloads, share=False)
