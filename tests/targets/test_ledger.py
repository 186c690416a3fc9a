"""ctFS keeps more than `fsync` and `atomic` ask, so their judge must admit all that it leaves."""

from contextlib import closing

from ctfs_harness import sources
from ctfs_harness.crash.worker import Worker, make_job
from ctfs_harness.schema.crash import Settings
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.workloads import SUITES, builtin_names, load
from ctfs_harness.workloads.abilities import Abilities, adapt


def test_no_state_of_ctfs_raises_a_false_alarm():
    workloads = [*map(load, builtin_names()[::3]), *(SUITES["random"][i] for i in range(20))]
    settings, states = Settings(depth=1, budget=8), 0
    with closing(Worker(Ctfs(sources.read_ref_impl()).engine())) as worker:
        for index, workload in enumerate(workloads):
            mode = ("fsync", "atomic")[index % 2]
            if fitted := adapt(workload, Abilities(mode)):
                outcome = worker.run(make_job(settings, fitted, mode))
                assert not outcome.findings, fitted.name
                states += sum(row.states_checked for row in outcome.coverage)
    assert states > 1000
