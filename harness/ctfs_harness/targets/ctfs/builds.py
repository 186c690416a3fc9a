"""The two builds of ctFS that a campaign can crash, and which text of a copy each can test."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from ctfs_harness.coverage.files import MarkedFile
from ctfs_harness.coverage.instrument import CORE, WHOLE
from ctfs_harness.sources import Tree
from ctfs_harness.targets.ctfs.compiled import (
    compiled_stretches,
    compiled_text,
    guest_stretches,
    module_stretches,
)

Files = Mapping[str, MarkedFile]
Stretches = Mapping[str, frozenset[int]]

# These serve the harness, and no user links them.
_OUR_OWN = ("libctu/rig/", "libctu/atlas/")


@dataclass(frozen=True)
class Version:
    """A copy or its baseline, and what a build compiles of it."""

    tree: Tree
    files: Files
    compiled: Stretches


class Build(ABC):
    scope: ClassVar[re.Pattern[str]]
    """The files that may have marks."""
    outside: ClassVar[tuple[tuple[str, str], ...]]
    """Why a change is out of its reach, by the start of the path. The first that fits counts."""
    left_out: ClassVar[str]
    name: ClassVar[str]

    @abstractmethod
    def compiled(self, tree: Tree) -> Stretches: ...

    def testable(self, now: Version, before: Version) -> tuple[Stretches, Stretches]:
        return now.compiled, before.compiled

    def not_outside(self, compiled: Stretches, path: str) -> frozenset[int] | None:
        """The stretches of a file whose uses of a constant are tested. None for all."""
        return compiled.get(path, frozenset())

    def why_outside(self, path: str) -> str:
        return next(why for start, why in self.outside if path.startswith(start))


class Recorded(Build):
    scope = CORE
    name = "the recorded build"
    outside = (
        ("kmod/", "is in the kernel module, which runs only in a guest"),
        ("preload/", "is in the preloaded library, which crash tests go around"),
        ("libctu/host/", "is in the host's part of libctu, for which the recorder stands in"),
        ("", "is not in the recorded build"),
    )
    left_out = "is left out of the recorded build, or of one that users run, by an #if"

    def compiled(self, tree: Tree) -> Stretches:
        return compiled_stretches(tree)

    def testable(self, now: Version, before: Version) -> tuple[Stretches, Stretches]:
        module_now, module_before = module_stretches(now.tree), module_stretches(before.tree)
        # While the module stays as it was, what only user space has of ctk/ stands for itself.
        same = _text(now.files, module_now) == _text(before.files, module_before)
        return (
            _behind_stand_in(now.compiled, None if same else module_now),
            _behind_stand_in(before.compiled, None if same else module_before),
        )

    def not_outside(self, compiled: Stretches, path: str) -> frozenset[int] | None:
        return frozenset() if path.startswith("kmod/") else super().not_outside(compiled, path)


@dataclass(frozen=True)
class InGuest(Build):
    """The module, libctu, the preloaded library and ctfs-run."""

    release: str
    """The kernel's."""

    scope = WHOLE
    name = "the code that a guest crashes"
    outside = (
        *((folder, "serves only the crash tests in process") for folder in _OUR_OWN),
        ("tools/", "is in a tool that no crashed call or recovery runs"),
        ("", "is not C that a guest runs, and so cannot be measured"),
    )
    left_out = "is left out of the guest's build by an #if"

    def compiled(self, tree: Tree) -> Stretches:
        units = [path for path in tree if is_in_guest(path) and path.endswith(".c")]
        return guest_stretches(tree, sorted(units), self.release)

    def not_outside(self, compiled: Stretches, path: str) -> frozenset[int] | None:
        # A constant cannot matter to a crash by way of a tool, or of a kernel that is not this one.
        return compiled.get(path, frozenset()) if path.endswith(".S") else None


RECORDED = Recorded()


def is_in_guest(path: str) -> bool:
    return bool(WHOLE.fullmatch(path)) and not path.startswith(_OUR_OWN)


def _behind_stand_in(recorded: Stretches, module: Stretches | None) -> Stretches:
    """The recorded build reads the module's interface, but has a stand-in behind it."""
    seen = dict(recorded)
    for path in seen:
        if path.startswith("kmod/"):
            seen[path] = frozenset()
        elif path.startswith("ctk/") and module is not None:
            seen[path] &= module.get(path, frozenset())
    return seen


def _text(files: Files, seen: Stretches) -> dict[str, list[bytes]]:
    return {path: compiled_text(files[path].words, seen[path]) for path in seen}
