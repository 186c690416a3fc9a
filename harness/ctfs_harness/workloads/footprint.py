"""The space that a set-up is sure to need, from its text alone.

This is a lower bound, which lets a set-up that cannot fit be refused before any of it runs. It
counts the bytes written to files that the set-up has made, and starts again at each call that it
cannot follow, such as one that frees space. What it misses gives ENOSPC when it runs.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field

from .model import Argument, Call

# These neither free space nor change which file a path names.
_IDLE = frozenset({"chown", "utimens", "read", "pread", "fsync", "mmap", "tick", "fill"})


@dataclass
class _File:
    """Its stretches of data do not overlap, and are in order."""

    stretches: list[tuple[int, int]] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.stretches[-1][1] if self.stretches else 0

    def write(self, begin: int, length: int) -> int:
        """Returns how many of the bytes are new to the file."""
        if not length:
            return 0
        end = begin + length
        met = [(a, b) for a, b in self.stretches if a <= end and begin <= b]
        whole = (min(begin, met[0][0]), max(end, met[-1][1])) if met else (begin, end)
        self.stretches = sorted({*self.stretches, whole}.difference(met) | {whole})
        return whole[1] - whole[0] - sum(b - a for a, b in met)


@dataclass
class _Descriptor:
    file: _File
    appends: bool
    position: int = 0


class _Footprint:
    def __init__(self) -> None:
        self.bytes = 0
        self._directories = {"/"}
        self._files: dict[str, _File] = {}
        self._descriptors: dict[Argument, _Descriptor] = {}

    def follow(self, call: Call) -> bool:
        """False if the call's effect is not known."""
        if call.cut:
            return False
        first, *rest = call.args or ("",)
        path = posixpath.join("/", str(first))
        match call.op, rest:
            case "mkdir", _:
                if self._is_free(path):
                    self._directories.add(path)
            case "create", _:
                self._create(path)
            case "open", [str(name), int(flags), _]:
                return self._open(first, posixpath.join("/", name), flags)
            case "close", _:
                self._descriptors.pop(first, None)
            case "append", [int(length)] if file := self._files.get(path):
                self.bytes += file.write(file.size, length)
            case ("write", [int(at), int(length)]) | ("fallocate", [int(at), int(length), 0]) if (
                file := self._files.get(path)
            ):
                self.bytes += file.write(at, length)
            case "fwrite", [int(length)] if descriptor := self._descriptors.get(first):
                descriptor.position = self._write(descriptor, descriptor.position, length)
            case "pwrite", [int(at), int(length)] if descriptor := self._descriptors.get(first):
                self._write(descriptor, at, length)
            case "pwrites", [int(times), int(at), int(length)] if first in self._descriptors:
                self._write(self._descriptors[first], at, times * length)
            case "ffallocate", [int(at), int(length), 0] if first in self._descriptors:
                self.bytes += self._descriptors[first].file.write(at, length)
            case _:
                return call.op in _IDLE
        return True

    def _is_free(self, path: str) -> bool:
        parent, name = posixpath.split(path)
        taken = path in self._files or path in self._directories
        plain = path == posixpath.normpath(path) and len(name.encode()) <= 255
        return plain and parent in self._directories and not taken

    def _create(self, path: str) -> None:
        if self._is_free(path):
            self._files[path] = _File()

    def _open(self, name: Argument, path: str, flags: int) -> bool:
        self._descriptors.pop(name, None)
        harmless = 0 if path in self._files else os.O_EXCL | os.O_TRUNC
        if flags & ~(os.O_ACCMODE | os.O_CREAT | os.O_APPEND | harmless):
            return False
        if flags & os.O_CREAT:
            self._create(path)
        if path in self._files and flags & os.O_ACCMODE != os.O_RDONLY:
            self._descriptors[name] = _Descriptor(self._files[path], bool(flags & os.O_APPEND))
        return path in self._files

    def _write(self, descriptor: _Descriptor, at: int, length: int) -> int:
        begin = descriptor.file.size if descriptor.appends else at
        self.bytes += descriptor.file.write(begin, length)
        return begin + length


def first_over(setup: Sequence[Call], image_size: int) -> Call | None:
    """The first call after which the files surely hold more than the image can."""
    footprint = _Footprint()
    for call in setup:
        if call.op in ("user", "limit"):  # from here on, any write may be refused
            return None
        if not footprint.follow(call):
            footprint = _Footprint()
        elif footprint.bytes > image_size:
            return call
    return None
