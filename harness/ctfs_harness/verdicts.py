"""Verdicts, and the exit code of each."""

from typing import Literal

from ctfs_harness.errors import Exit

Verdict = Literal["pass", "fail", "incomplete"]

EXIT_CODES: dict[Verdict, Exit] = {
    "pass": Exit.OK,
    "fail": Exit.FAILURE,
    "incomplete": Exit.CANNOT_RUN,
}
