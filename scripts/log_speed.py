"""Shows how the time and memory to read a pmemcheck log grow with its length. Run it when idle.

It times the worker's `inspect` job: reading the log, and looking for warnings.
"""

import tempfile
from pathlib import Path

from measuring import run_job

from ctfs_harness import machine, native
from ctfs_reports.summary import table

POOL_BYTES = 64 << 20
BASE = 0x5200000
SIZES = (250_000, 500_000, 1_000_000, 2_000_000)
ROUNDS = 3


def write_log(path: Path, stores: int) -> None:
    """Each store has a stack trace, and each line is flushed and fenced."""
    with path.open("w") as log:
        log.write(f"==1== START|REGISTER_FILE;/pool;{BASE:#x};{POOL_BYTES:#x};0x0")
        for n in range(stores):
            at = BASE + 8 * n
            log.write(
                f"|STORE;{at:#x};{n:#x};0x8;0x1091E1: put (a.c:{n % 100});0x1092AE: main (a.c:9)"
            )
            if n % 8 == 7:
                log.write(f"|FLUSH;{at - 56:#x};0x40|FENCE")
        log.write("|STOP\n")


def read_log(folder: Path, stores: int) -> tuple[float, float]:
    """Seconds of processor time, and MiB at the peak."""
    job = {"job": "inspect", "image": "pool", "trace": "log", "check": "false"}
    answers, usage = run_job([native.program("crashgen-worker")], job, folder)
    if answers["recording"]["stores"] != stores:
        raise SystemExit(f"the log was not read: {answers['recording']!r}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    rows = [["stores", "log MiB", "seconds", "peak MiB", "ns a store", "bytes a store"]]
    with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as name:
        folder = Path(name)
        with (folder / "pool").open("wb") as pool:
            pool.truncate(POOL_BYTES)
        for stores in SIZES:
            write_log(folder / "log", stores)
            seconds, memory = min(read_log(folder, stores) for _ in range(ROUNDS))
            figures = [memory, 1e9 * seconds / stores, memory * 2**20 / stores]
            size = (folder / "log").stat().st_size >> 20
            rows.append(
                [f"{stores:,}", f"{size}", f"{seconds:.2f}", *(f"{n:,.0f}" for n in figures)]
            )
    print(machine.describe_machine().cpu)
    print(table(rows, left=0))


if __name__ == "__main__":
    main()
