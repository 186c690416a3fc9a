"""A whole run: the times, and then for a guest the instruction counts."""

import time

from ctfs_harness import progress
from ctfs_harness.bench import planning, runner
from ctfs_harness.bench.request import Request
from ctfs_harness.bench.result import Measured
from ctfs_harness.errors import HarnessError, InputError
from ctfs_harness.schema.bench import ALL_TARGETS

# With a boot before it and the report after it, a guest's run ends within two minutes.
HOST_SECONDS, GUEST_SECONDS = 60, 90


def measure(request: Request, times: bool = True, instructions: bool = True) -> list[Measured]:
    first = request if times else planning.counting_request(request)
    if not first:
        raise InputError("none of these workloads has an instruction count; leave out --no-times")
    runs: list[Measured] = []
    try:
        with planning.open_session(first) as session:
            size = session.settings.size
            if left := [job.name for job in first.jobs if job.workload.min_size > size]:
                progress.note(f"Left out, as they need a larger --size: {', '.join(left)}.")
            _announce_skips(request, session)
            counting = times and instructions and planning.counting_request(request, session)
            # Builds and downloads are over by now, so they cost no round.
            seconds = request.time or (
                HOST_SECONDS if session.lab.name == "host" else GUEST_SECONDS
            )
            end = None if request.repeat else time.monotonic() + seconds
            halfway = end and end - seconds / 2
            outcome = runner.run(session, deadline=halfway if counting else end)
            runs.append((session, outcome))
        if counting and not outcome.stopped:
            with planning.open_session(counting) as session:
                runs.append((session, runner.run(session, outcome.failed, end)))
    except (KeyboardInterrupt, HarnessError) as error:
        # Whatever becomes of the clean-up or of the second guest, what was measured is kept.
        if not runs:
            raise
        runs[0][1].stopped = runs[0][1].stopped or str(error) or "interrupted"
    return runs


def _announce_skips(request: Request, session: runner.Session) -> None:
    """A run can take hours, so what the user could supply is said before it, and not only after."""
    by_design = {why for target in request.compare for _, why in target.skips}
    names: dict[str, dict[str, None]] = {}
    for skip in session.skipped:
        if skip.reason not in by_design:
            name = skip.suite if skip.target == ALL_TARGETS else skip.target
            names.setdefault(skip.reason, {})[name or skip.target] = None
    for reason, skipped in names.items():
        progress.note(f"Skipping cells of {', '.join(skipped)}: {reason}")
