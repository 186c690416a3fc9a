"""Runs a campaign's jobs on the code as it was before an edit, to learn whether they reached what
the edit deleted."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from ctfs_harness.crash.protocol import Outcome
from ctfs_harness.errors import HarnessError


class BaselineRuns:
    """It stops once all that is sought was seen, or a job has failed: then nothing is in doubt."""

    def __init__(self, run: Callable[[Mapping[str, object]], Outcome], sought: frozenset[int]):
        self._run, self._sought = run, sought

    def add_to(self, outcome: Outcome, job: Mapping[str, object]) -> Outcome:
        if outcome.findings:
            self._sought = frozenset()
        if self._sought:
            # A job that the baseline cannot run shows nothing, and the lines stay untested.
            with suppress(HarnessError):
                before = self._run({**job, "job": "search"})
                self._sought = frozenset(bits for bits in self._sought if not bits & before.reached)
                return replace(outcome, baseline_marks=before.marks)
        return outcome
