"""A whole run: the times, and then for a guest the instruction counts."""

from ctfs_harness import progress
from ctfs_harness.bench import planning, runner
from ctfs_harness.bench.request import Request
from ctfs_harness.bench.result import Measured
from ctfs_harness.errors import HarnessError, InputError


def measure(request: Request, times: bool = True, instructions: bool = True) -> list[Measured]:
    first = request if times else planning.counting_request(request)
    if not first:
        raise InputError("none of these workloads has an instruction count; leave out --no-times")
    runs: list[Measured] = []
    try:
        _run(first, runs)
        session, outcome = runs[0]
        again = times and instructions and not outcome.stopped
        if again and (counting := planning.counting_request(request, session)):
            _run(counting, runs)
    except (KeyboardInterrupt, HarnessError) as error:
        # Whatever becomes of the clean-up or of the second guest, what was measured is kept.
        if not runs:
            raise
        runs[0][1].stopped = runs[0][1].stopped or str(error) or "interrupted"
    return runs


def _run(request: Request, runs: list[Measured]) -> None:
    with planning.open_session(request) as session:
        size = session.settings.size
        if not runs and (left := [j.name for j in request.jobs if j.workload.min_size > size]):
            progress.note(f"Left out, as they need a larger --size: {', '.join(left)}.")
        runs.append((session, runner.run(session, runs[0][1].failed if runs else None)))
