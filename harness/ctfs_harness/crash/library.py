"""Adds up the crashed calls that a preloaded library served, and those that it passed on."""

from collections.abc import Iterable
from dataclasses import replace

from ctfs_harness.schema.bench import LEAST_SERVED
from ctfs_harness.schema.crash import LibraryCall
from ctfs_harness.schema.text import count, format_share


def added(*parts: Iterable[LibraryCall]) -> tuple[LibraryCall, ...]:
    sums: dict[str, LibraryCall] = {}
    for row in (row for part in parts for row in part):
        old = sums.get(row.call, LibraryCall(row.call, 0, 0))
        sums[row.call] = replace(
            row, served=old.served + row.served, passed=old.passed + row.passed
        )
    return tuple(sums[call] for call in sorted(sums))


def library_gaps(rows: tuple[LibraryCall, ...]) -> list[str]:
    """A library may leave names to the kernel by design, as SplitFS does, but not its data."""
    beneath = "so this is a test of the file system beneath it"
    rows = tuple(row for row in rows if not row.is_layer)
    if rows and not any(row.served for row in rows):
        return [f"the library passed every crashed call to the kernel, {beneath}"]
    return [
        f"the library served {format_share(row.served / made)} of {count(made, 'crashed write')}, "
        f"{beneath}; a pass needs {format_share(LEAST_SERVED)}"
        for row in rows
        if row.call == "write" and row.served < LEAST_SERVED * (made := row.served + row.passed)
    ]
