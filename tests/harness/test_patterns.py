"""The store patterns that a worker reports."""

from contextlib import closing

from ctfs_harness import sources
from ctfs_harness.crash.worker import Worker, make_job
from ctfs_harness.schema.crash import Settings
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.workloads import parse


def patterns(worker, call, depth=2, **keys):
    workload = parse(f"create /a\nappend /a 100\n---\n{call}", "w")
    job = make_job(Settings(depth=depth), workload, "strict", **{"patterns": True, **keys})
    return set(worker.run(job).patterns)


def test_patterns_tell_stores_apart_and_are_the_same_in_any_process():
    engine = Ctfs(sources.read_ref_impl()).engine()
    with closing(Worker(engine)) as one, closing(Worker(engine)) as other:
        patterns(other, "mkdir /d")  # It now numbers its sites in another way.
        small = patterns(one, "append /a 21")
        assert small == patterns(other, "append /a 21") == patterns(other, "append /a 23")
        assert patterns(one, "append /a 2001") - small  # longer
        assert patterns(one, "append /a 28") - small  # ends with its cache line
        assert patterns(one, "unlink /a", depth=1) < patterns(one, "unlink /a")  # recovery
        assert not patterns(one, "unlink /a", patterns=False)
