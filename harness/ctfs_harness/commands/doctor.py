"""`ctfs-harness doctor`."""

import sys

import click

from ctfs_harness.bench import doctor as bench_doctor
from ctfs_harness.doctor import optional_checks, required_checks
from ctfs_harness.errors import Exit
from ctfs_harness.lab import doctor as lab_doctor
from ctfs_harness.terminal import show


@click.command("doctor", short_help="Show what works here, and how to get what is missing.")
def command() -> None:
    """Show what works on this machine, what is missing, and how to get it.

    It exits with 3 if something that every run needs is missing.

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
    blocks = []
    for title, checks in sections.items():
        lines = [title]
        for check in checks:
            lines.append(
                f"  {'ok' if check.ok else 'missing':<7}  {check.name:<{width}}  {check.detail}"
            )
            if check.fix and not check.ok:
                lines.append(f"  {'':<7}  {'':<{width}}  {check.fix}")
        blocks.append("\n".join(lines))
    show("\n\n".join(blocks))
    sys.exit(Exit.OK if all(check.ok for check in required) else Exit.CANNOT_RUN)
