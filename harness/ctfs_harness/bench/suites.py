"""What can be run."""

from collections.abc import Sequence
from pathlib import Path

from ctfs_harness.bench import apps, filebench, fio, fxmark, micro, pswap, ycsb
from ctfs_harness.bench.model import Suite
from ctfs_harness.errors import InputError
from ctfs_harness.targets.model import Target, matches

THREADS = (1, 2)
SECONDS = 3

_NAMED_BY_OPTIONS = ("fio", "fxmark")  # --threads and --fio-job name their workloads.


def configured(
    threads: Sequence[int] = THREADS, seconds: int = SECONDS, fio_jobs: Sequence[Path] = ()
) -> dict[str, Suite]:
    every = (
        *(micro.SUITE, micro.SCALE, pswap.SUITE),
        fio.suite(threads, fio_jobs),
        filebench.suite(max(threads), seconds),
        ycsb.SUITE,
        fxmark.suite(threads),
        apps.SUITE,
    )
    return {suite.name: suite for suite in every}


SUITES = configured()


def with_known_parts(target: Target) -> Target:
    """A part of `for` that could never match would leave its cells to another build."""
    every = [(name, workload) for name, suite in SUITES.items() for workload in suite.workloads]
    for cells in (part.cells or "" for part in target.parts):
        unknowable = any(matches(cells.partition("/")[0], name, "") for name in _NAMED_BY_OPTIONS)
        if not unknowable and not any(matches(cells, *cell) for cell in every):
            raise InputError(
                f"[{target.name}] for: {cells[:40]!r} names no workload; see `ctfs-harness list`"
            )
    return target
