"""The few lines of a guest's console that a bug report has room for."""

import re

from ctfs_harness.schema.search import Finding

_BRIEF_LINES = 10
# Of an oops: the registers, the machine, and the frames that the kernel only guesses at.
_NOISE = re.compile(
    r"\s*(\? |</?TASK>|-{3,}\[|Code: |Modules linked in|Hardware name|CPU: |PGD |#PF: |PKRU: "
    r"|(R(?!IP)\w\w|[FCD][SR]\d?): +[0-9a-f]{4}|RIP: 0033|$)"
)


def brief_lines(finding: Finding) -> list[str]:
    """From the line that the finding quotes, or else the last ones."""
    lines = [line for line in finding.output.splitlines() if not _NOISE.match(line)]
    quoted = (index for index, line in enumerate(lines) if finding.found.startswith(line))
    first = next(quoted, max(len(lines) - _BRIEF_LINES, 0))
    shown = lines[first : first + _BRIEF_LINES]
    return [*shown, "... the report has all of it"] if len(shown) < len(lines) else shown
