"""What can be run."""

from collections.abc import Sequence
from pathlib import Path

from ctfs_harness.bench import apps, filebench, fio, fxmark, micro, pswap, ycsb
from ctfs_harness.bench.model import Suite

THREADS = (1, 2)
SECONDS = 3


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
