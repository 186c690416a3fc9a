"""Names of workloads, suites, targets and the like, which ignore letter case."""

import difflib
from collections.abc import Iterable

from ctfs_harness.errors import InputError

_MAX_LISTED = 12


def resolve_name(kind: str, name: str, known: Iterable[str]) -> str:
    """The one of `known` that `name` spells, or an error that suggests the nearest."""
    table = {candidate.casefold(): candidate for candidate in known}
    wanted = name.strip().casefold()
    if wanted in table:
        return table[wanted]

    near = difflib.get_close_matches(wanted[:100], table, n=1)
    near = near or [key for key in table if wanted and wanted in key]
    if near:
        hint = f"did you mean {table[near[0]]!r}?"
    elif 0 < len(table) <= _MAX_LISTED:
        hint = f"choose from {', '.join(table.values())}"
    else:
        hint = "`ctfs-harness list` shows them all"
    raise InputError(f"unknown {kind} {name[:100]!r}; {hint}")
