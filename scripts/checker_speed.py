"""Measures `crash --image` against its checker run alone, and against pmreorder. Run it when idle.

It builds examples/stack.c. Each round measures everything once; ratios are taken within a round.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import print_rounds, starts_a_second

from ctfs_harness import native, recorders
from ctfs_harness.crash.worker import quick_scratch
from ctfs_harness.errors import HarnessError
from ctfs_harness.results import load_as
from ctfs_harness.schema.crash import CrashResult

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "stack.c"
PUSH = ["./stack", "push", "pool", "1"]
RUNS_ALONE = 200
PMREORDER_SECONDS = 8


def run(*argv: str | Path) -> None:
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)


def processor_seconds() -> float:
    """Of all children so far. Other work on the machine disturbs it less than the clock."""
    times = os.times()
    return times.children_user + times.children_system


def alone() -> float:
    """With no shell and no copy, on the pool that a finished run leaves."""
    shutil.copyfile("before", "pool")
    run(*PUSH)
    return starts_a_second(["./stack", "check", "pool"], RUNS_ALONE, os.environ)


def harness(jobs: int) -> tuple[int, float]:
    """States and seconds. The time includes the recording."""
    shutil.copyfile("before", "pool")
    run(
        *(sys.executable, "-m", "ctfs_harness", "crash", "--image", "pool", "--out", "out"),
        *("--check", "./stack check {}", "--jobs", str(jobs), "--", *PUSH),
    )
    result = load_as(Path("out"), CrashResult)
    return result.totals.states_checked, result.seconds


def pmreorder(program: str, log: Path) -> float:
    """Its default engine, until it ends or its time is up. A script counts the checks."""
    shutil.copyfile("before", "pool")
    launcher = [sys.executable] if program.endswith(".py") else []
    counter = Path("count")
    counter.write_text("")
    Path("counted").write_text('#!/bin/sh\necho >>count\nexec ./stack check "$1"\n')
    Path("counted").chmod(0o755)
    argv = ["timeout", str(PMREORDER_SECONDS), *launcher, program, "-l", str(log)]
    argv += ["-r", "ReorderFull", "-c", "prog", "-p", "./counted", "-o", "pmreorder.out"]
    began = time.monotonic()
    subprocess.run(argv, stdout=subprocess.DEVNULL, check=False)
    if not counter.stat().st_size:
        raise SystemExit("pmreorder checked no state")
    return counter.stat().st_size / (time.monotonic() - began)


def pmemcheck_log() -> Path | None:
    shutil.copyfile("before", "pool")
    try:
        log = recorders.record(
            "pmemcheck", PUSH, Path("pool"), before=Path("before"), out=Path("log")
        )
    except HarnessError as error:
        print(f"pmreorder is left out, as it needs a log: {error}", file=sys.stderr)
        return None
    # pmreorder refuses a marker that ends in neither .BEGIN nor .END.
    log.write_bytes(log.read_bytes().replace(b"|pushed", b""))
    return log


def one_round(rival: str | None, log: Path | None) -> dict[str, float]:
    start = processor_seconds()
    base = alone()
    middle = processor_seconds()
    states, seconds = harness(1)
    cost = (processor_seconds() - middle) / states
    figures = {
        "the checker alone, runs/s": base,
        f"one worker, {states} states, seconds": seconds,
        "  states/s": states / seconds,
        "  over the checker alone": states / seconds / base,
        "  the same in processor time, with start-up": (middle - start) / RUNS_ALONE / cost,
        "two workers over one": seconds / harness(2)[1],
    }
    if rival and log:
        rate = pmreorder(rival, log)
        figures |= {"pmreorder, states/s": rate, "  over the checker alone ": rate / base}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--pmreorder", default="pmreorder", help="or PMDK's pmreorder.py (default: on PATH)"
    )
    args = parser.parse_args()
    if not (rival := shutil.which(args.pmreorder)):
        print(f"{args.pmreorder} is missing, and is left out", file=sys.stderr)

    # All three have the pool on one file system, and the same environment.
    os.environ["PMEM_IS_PMEM_FORCE"] = "1"
    with tempfile.TemporaryDirectory(prefix="ctfs-harness-", dir=quick_scratch()) as folder:
        rival = rival and str(Path(rival).absolute())
        os.chdir(folder)
        include = f"-I{recorders.MARKER_HEADER.parent}"
        run(*native.compiler("CC"), "-O2", "-g", include, EXAMPLE, "-o", "stack", "-lpmemobj")
        run("./stack", "create", "before")
        log = pmemcheck_log() if rival else None
        print_rounds([one_round(rival, log) for _ in range(args.rounds)])


if __name__ == "__main__":
    main()
