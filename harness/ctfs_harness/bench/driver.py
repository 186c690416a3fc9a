"""Runs a native driver for one sample, and judges how it ended."""

import json
import signal
from pathlib import Path

from ctfs_harness.bench.model import Run, Sample, TargetFailedError, TargetUnavailableError
from ctfs_harness.errors import Exit
from ctfs_harness.lab.base import Finished


def sample(
    run: Run, program: Path, arguments: list[str], timeout: float, call_size: int, dax: bool
) -> Sample:
    done = run(program, arguments, timeout)
    _judge(done, timeout)
    try:
        reply = json.loads(done.stdout)
        taken = Sample(
            calls=reply["calls"],
            call_size=call_size,
            ns=reply["ns"],
            cpu_ns=reply["cpu_ns"],
            page_faults=reply["page_faults"],
            prefault_ns=reply.get("prefault_ns", 0),
            prefault_faults=reply.get("prefault_faults", 0),
            dax=reply["dax"],
            instructions=f"{reply['flush']}, {reply['copy']}",
            pairs=reply.get("pairs"),
        )
    except (ValueError, KeyError, TypeError):
        raise TargetFailedError(f"the driver printed no sample: {done.stdout[:200]!r}") from None
    if dax and not taken.dax:
        raise TargetUnavailableError("the kernel reports no DAX for its file")
    return taken


def _judge(done: Finished, timeout: float) -> None:
    said = "; ".join(done.stderr.splitlines()[:5])[:1000]
    if done.timed_out:
        raise TargetFailedError(f"did not finish in {timeout:.0f} s")
    if done.code < 0:
        cause = f"ended by signal {-done.code} ({signal.strsignal(-done.code)})"
        raise TargetFailedError(f"{cause}: {said}" if said else cause)
    if done.code == Exit.FAILURE:
        raise TargetFailedError(said)
    if done.code:
        raise TargetUnavailableError(said or f"the driver exited with {done.code}")
