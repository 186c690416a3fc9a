"""Variants of a workload that sync what it changed, for targets that promise nothing until then.

The method is that of CrashMonkey's ACE. Without a sync, such a file system keeps most changes in
memory, and a crash test would see the old tree every time. With one, its commit is crashed, and
what the sync covered must then be there.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .arguments import ROOT
from .calls import CALLS
from .model import Argument, Call, Workload, WorkloadError
from .parser import MAX_CALLS, MAX_CRASHED_CALLS

VARIANTS = ("file", "data", "dir", "sync", "each")
"""After the last call: fsync of the file, fdatasync of it, fsync of its directories, or sync. With
`each`, every call is followed by the fsync that covers it."""

_SYNC = Call("sync", ())
_SYNCS = frozenset({"fsync", "fdatasync", "msync", "sync", "mount", "unmount"})
_DATA = frozenset({"write", "pwrite", "store", "truncate", "ftruncate", "fallocate"})
_NAMES = frozenset({"mkdir", "rmdir", "unlink", "link", "flink", "symlink", "rename", "exchange"})
# These change what only `sync` covers, or may free a file that has no name.
_OTHERS = frozenset({"chmod", "chown", "utimens", "close", "dup", "munmap"})
# An ending syncs the files of so many calls. `sync` then stands for the rest.
_LAST_CALLS = 3


@dataclass(frozen=True)
class _File:
    """An open file, or else a path and the directory at which it starts."""

    descriptor: Argument
    path: str | None = None

    def parent(self) -> _File:
        return replace(self, path=posixpath.dirname((self.path or "").rstrip("/")) or ".")

    def synced_by(self, op: str) -> Call:
        if self.path is None:
            return Call(op, (self.descriptor,))
        return Call(f"{op}at", (self.descriptor, self.path))


def _arguments(call: Call) -> dict[str, Argument]:
    return {p.kind_name: arg for p, arg in zip(CALLS[call.op].parameters, call.args, strict=True)}


def _paths(call: Call) -> list[_File]:
    """Those that it names, the new one first. A symbolic link's target is no path."""
    args = _arguments(call)
    kinds = [("other-dir", "other")] * (CALLS[call.op].step != "symlink") + [("dir", "path")]
    return [_File(args.get(at, ROOT), str(args[path])) for at, path in kinds if args.get(path)]


def _endings(call: Call) -> dict[str, list[Call]]:
    """The variants that bear on one call. The first covers what it changes."""
    step, args, paths = CALLS[call.op].step, _arguments(call), _paths(call)
    flags = int(args["flags"]) if step == "open" else 0
    if step in _DATA or flags & os.O_TRUNC:
        file = _File(args["fd"]) if "fd" in args else paths[0] if paths else None
        ops = {"file": "fsync", "data": "fdatasync"}
        endings = {name: [file.synced_by(op)] for name, op in ops.items() if file}
    elif step in _NAMES or call.op == "create" or flags & os.O_CREAT:
        named = paths[:1] if step == "link" else paths
        endings = {"dir": [path.parent().synced_by("fsync") for path in named]} if named else {}
        # It covers no name, but may commit half of a change to them.
        if named and step not in ("rmdir", "unlink", "symlink"):
            endings["file"] = [named[0].synced_by("fsync")]
    elif step in _OTHERS or flags & os.O_TMPFILE == os.O_TMPFILE:
        endings = {}
    else:
        return {}
    return {**endings, "sync": [_SYNC]}


def variants_of(workload: Workload) -> tuple[str, ...]:
    """Those that differ for it. It has none if its calls change nothing."""
    changes = [endings for call in workload.calls if (endings := _endings(call))]
    names = list(dict.fromkeys(name for endings in changes for name in endings))
    return (*names, "each") if len(changes) > 1 else tuple(names)


def _ending(call: Call, variant: str) -> list[Call]:
    endings = _endings(call)
    return endings.get(variant) or next(iter(endings.values()), [])


def _followed(sync: Call, later: Iterable[Call]) -> Call:
    """The same sync of the same file, once the `later` calls have renamed it."""
    for call in later:
        if call.op == "rename" and sync.args[:1] == (ROOT,):
            old, new, path = map(str, (*call.args, sync.args[1]))
            if f"{path}/".startswith(f"{old}/"):
                sync = replace(sync, args=(ROOT, new + path.removeprefix(old)))
    return sync


def with_variant(workload: Workload, variant: str) -> Workload:
    """It is named `NAME+VARIANT`. If the syncs would make it too long, it ends with one `sync`."""
    old = workload.calls
    changing = [index for index, call in enumerate(old) if _endings(call)]
    if variant == "each":
        calls = [
            each for call in old for each in (call, *([] if call.thread else _ending(call, "")))
        ]
    else:
        syncs = [
            _followed(sync, old[index + 1 :])
            for index in reversed(changing[-_LAST_CALLS:])
            for sync in _ending(old[index], variant)
        ]
        syncs += [_SYNC] * (len(changing) > _LAST_CALLS)
        calls = [*old, *sorted(dict.fromkeys(syncs), key=lambda sync: sync == _SYNC)]
    named = replace(workload, name=f"{workload.name}+{variant}")
    fits = len(calls) <= min(MAX_CRASHED_CALLS, MAX_CALLS - len(workload.setup))
    return replace(named, calls=tuple(calls)) if fits else closed(named)


def closed(workload: Workload) -> Workload:
    """Its calls as they are, and a `sync` if they end with none.

    That stands for the write-back which would follow within seconds, and in which the power can
    fail too.
    """
    if CALLS[workload.calls[-1].op].step in _SYNCS or not variants_of(workload):
        return workload
    if len(workload.calls) >= MAX_CRASHED_CALLS or workload.size >= MAX_CALLS:
        cause = "this target needs a sync after the last call, and the limits leave no room for one"
        raise WorkloadError(workload.source or workload.name, None, cause)
    return replace(workload, calls=(*workload.calls, _SYNC))
