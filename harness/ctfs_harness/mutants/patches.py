"""Applies a unified diff to a tree in memory, so that users need neither `patch` nor `git`."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ctfs_harness.errors import CannotRunError
from ctfs_harness.sources import Tree

_HUNK = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")


class PatchError(CannotRunError):
    """A patch that is malformed, or does not fit the sources."""


@dataclass(frozen=True)
class _Hunk:
    path: str
    line: int
    """Where it stands in the patch."""
    start: int
    old: list[bytes]
    new: list[bytes]


def apply_patch(tree: Tree, patch: bytes, name: str) -> Tree:
    """Edits files that exist. A hunk may have moved, but its lines must match exactly.

    One that has moved must fit in one place only: a bug planted elsewhere is another bug.
    """
    patched = dict(tree)
    growth: dict[str, int] = {}
    for hunk in _hunks(patch, name):
        if hunk.path not in patched:
            raise PatchError(f"{name}:{hunk.line}: there is no {hunk.path} to patch")
        lines = patched[hunk.path].split(b"\n")
        size = len(hunk.old)
        fits = [at for at in range(len(lines) - size + 1) if lines[at : at + size] == hunk.old]
        at = hunk.start + growth.get(hunk.path, 0)
        if at not in fits:
            if len(fits) != 1:
                cause = f"fits in {len(fits)} places of" if fits else "does not fit"
                raise PatchError(f"{name}:{hunk.line}: this hunk {cause} {hunk.path}")
            at = fits[0]
        lines[at : at + size] = hunk.new
        growth[hunk.path] = at - hunk.start + len(hunk.new) - size
        patched[hunk.path] = b"\n".join(lines)
    if patched == tree:
        raise PatchError(f"{name}: this patch changes nothing")
    return patched


def _hunks(patch: bytes, name: str) -> Iterator[_Hunk]:
    lines = enumerate(patch.removesuffix(b"\n").split(b"\n"), 1)
    path = None
    for number, line in lines:
        if line.startswith(b"+++ "):
            path = os.fsdecode(line[4:].partition(b"\t")[0]).removeprefix("b/")
        elif line.startswith(b"@@"):
            header = _HUNK.match(line)
            if not header or path is None:
                raise PatchError(f"{name}:{number}: not a unified diff")
            start, old_size, new_size = (int(field) for field in header.groups(b"1"))
            old, new = _body(lines, old_size, new_size)
            if (len(old), len(new)) != (old_size, new_size):
                raise PatchError(f"{name}:{number}: this hunk is not as long as it says")
            yield _Hunk(path, number, start - 1 if old else start, old, new)
        elif path is not None and line.startswith((b"+", b"-")) and not line.startswith(b"--"):
            raise PatchError(f"{name}:{number}: a changed line outside any hunk")


def _body(
    lines: Iterator[tuple[int, bytes]], old_size: int, new_size: int
) -> tuple[list[bytes], list[bytes]]:
    old: list[bytes] = []
    new: list[bytes] = []
    for _, line in lines:
        # Editors strip the one space of an empty line of context.
        mark, text = line[:1] or b" ", line[1:]
        if mark not in b" +-\\":
            break
        if mark in b" -":
            old.append(text)
        if mark in b" +":
            new.append(text)
        if len(old) >= old_size and len(new) >= new_size:
            break
    return old, new
