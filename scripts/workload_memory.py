"""Measures a worker's peak memory against the bytes that its workload writes.

The figure is the peak resident size of the largest process, less that of a workload of one byte.
"""

import argparse
from pathlib import Path

from measuring import run_job

from ctfs_harness import sources
from ctfs_harness.crash.worker import make_job
from ctfs_harness.schema.crash import Settings
from ctfs_harness.targets.crashable import Engine
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.workloads import parse
from ctfs_reports.summary import table

MIB = 1 << 20

# `{size}` is the length of one large write, and `{part}` an eighth of it. Each shape writes `size`
# so many times.
SHAPES = {
    "one append": (1, "create /f\n---\nappend /f {size}"),
    "eight appends": (1, "create /f\n---\nrepeat 8 append /f {part}"),
    "eight files": (1, "repeat 8 create /{{}}\n---\nrepeat 8 append /{{}} {part}"),
    "set-up": (1, "create /f\nappend /f {size}\n---\nappend /f 1"),
    "overwrite": (2, "create /f\nappend /f {size}\n---\nwrite /f 0 {size}"),
    "write into a hole": (1, "create /f\ntruncate /f {size}\n---\nwrite /f 0 {size}"),
    "fallocate": (1, "create /f\n---\nfallocate /f 0 {size}"),
    "zero a range": (2, "create /f\nappend /f {size}\n---\nfallocate /f 0 {size} zero-range"),
    "mapped overwrite": (2, "open a /f creat\nfwrite a {size}\nmmap a 1\n---\npwrite a 0 {size}"),
    "two threads": (
        2,
        "create /f\ncreate /g\n---\nthread 1\nappend /f {size}\nthread 2\nappend /g {size}",
    ),
    "largest image": (1, "image 1G\ncreate /f\n---\nappend /f {size}"),
}


def measure(engine: Engine, text: str, mode: str, budget: int) -> tuple[int, float]:
    """The peak in bytes, and the seconds of processor time, of a worker that runs one job."""
    job = make_job(Settings(budget=budget, schedules=2), parse(text, "benchmark"), mode)
    _, usage = run_job([engine.worker, "--library", str(engine.library)], job)
    return usage.ru_maxrss << 10, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=64, help="in MiB (default: 64)")
    parser.add_argument("--budget", type=int, default=256)
    parser.add_argument("--shape", action="append", choices=SHAPES)
    parser.add_argument("--build", type=Path, help="measure the worker in this CMake build")
    args = parser.parse_args()

    if args.build:
        engine = Engine(args.build / "bin/crashgen-worker", args.build / "lib/libctfs-recorded.so")
    else:
        engine = Ctfs(sources.read_ref_impl()).engine()
    size = args.size * MIB
    base, _ = measure(engine, "create /f\n---\nappend /f 1", "sync", args.budget)
    rows = [[f"base {base / MIB:.0f} MiB", "MiB written", "sync", "strict", "seconds"]]
    for name in args.shape or SHAPES:
        times, shape = SHAPES[name]
        text = shape.format(size=size, part=size // 8)
        runs = [measure(engine, text, mode, args.budget) for mode in ("sync", "strict")]
        ratios = [f"{(peak - base) / (times * size):.1f}x" for peak, _ in runs]
        rows.append([name, str(times * args.size), *ratios, f"{sum(s for _, s in runs):.1f}"])
    print(table(rows, left=1))


if __name__ == "__main__":
    main()
