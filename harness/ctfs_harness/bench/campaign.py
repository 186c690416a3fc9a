"""A whole run: the times, and then for a guest the instruction counts."""

from ctfs_harness.bench import planning, runner
from ctfs_harness.bench.result import Measured
from ctfs_harness.errors import HarnessError


def measure(request: planning.Request, count_instructions: bool) -> list[Measured]:
    with planning.open_session(request) as session:
        timed = runner.run(session)
    runs = [(session, timed)]
    counting = planning.counting_request(request, session)
    if counting and count_instructions and not timed.stopped:
        # Whatever becomes of the second guest, the times are kept.
        try:
            with planning.open_session(counting) as second:
                runs.append((second, runner.run(second)))
        except KeyboardInterrupt:
            timed.stopped = "interrupted"
        except HarnessError as error:
            timed.stopped = f"no instructions were counted: {error}"
    return runs
