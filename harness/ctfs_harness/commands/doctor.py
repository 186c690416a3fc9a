"""`ctfs-harness doctor`."""

import sys
from collections.abc import Sequence

import click

from ctfs_harness.bench import doctor as bench_doctor
from ctfs_harness.doctor import Check, optional_checks, required_checks
from ctfs_harness.errors import Exit
from ctfs_harness.lab import doctor as lab_doctor
from ctfs_harness.terminal import show

_STATUS = {True: "ok", False: "missing", None: "not checked"}


@click.command("doctor", short_help="Show what works here, and how to get what is missing.")
def command() -> None:
    """Show what works on this machine, what is missing, and how to get it.

    It says "ok" only of what it has checked. If a guest's parts are not yet at hand, it reads the
    package lists to see that they are offered. It exits with 3 if something that every run needs
    is missing.

    \b
    Example:
      ctfs-harness doctor
    """
    required = required_checks()
    sections = {
        "Needed": required,
        "Crash testing": [*optional_checks(), lab_doctor.recorder()],
        "Labs, for crash --target and for benchmarks": lab_doctor.checks(),
        "Benchmarks": bench_doctor.checks(),
    }
    width = max(len(check.name) for checks in sections.values() for check in checks)
    show("\n\n".join(_section(title, checks, width) for title, checks in sections.items()))
    sys.exit(Exit.OK if all(check.ok for check in required) else Exit.CANNOT_RUN)


def _section(title: str, checks: Sequence[Check], width: int) -> str:
    status_width = max(len(_STATUS[ok]) for ok in (False, *(check.ok for check in checks)))
    lines = [title]
    for check in checks:
        start = f"  {_STATUS[check.ok]:<{status_width}}  {check.name:<{width}}  "
        first, *rest = [*check.detail.split("\n"), *[check.fix] * bool(check.fix and not check.ok)]
        lines += [start + first, *(" " * len(start) + line.strip() for line in rest)]
    return "\n".join(lines)
