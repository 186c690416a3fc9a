"""What a target is. ctFS and its floor are defined here; every other target is data."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from ctfs_harness.lab.base import DEVDAX, TMPFS, Command, FileSystem, split_env
from ctfs_harness.schema.bench import FLOOR, STRICT, SYNC

CTFS = "ctfs"
"""To `crash`, ctFS in process."""
EMBEDDED, KMOD = "embedded", "kmod"
UNITS = {"word": 8, "sector": 4096}
"""What a crash leaves whole, in bytes."""
MIN_DEVICE, CRASH_DEVICE, MAX_DEVICE = 2 << 20, 64 << 20, 2 << 30
"""The least, the usual and the largest size of a device that is crashed."""
RELINK_SYMBOL = "sys_dynamic_remap"
"""System call 335, in SplitFS's own kernel."""


@dataclass(frozen=True)
class PatchedKernel:
    """What a target needs, and a stock kernel lacks."""

    symbol: str | None  # in /proc/kallsyms
    reason: str
    spared: tuple[str, ...]  # patterns of the cells that do without, on a file written beforehand
    relink: bool = False  # which is found by trying it

    def spares(self, suite: str, workload: str) -> bool:
        return any(matches(pattern, suite, workload) for pattern in self.spared)


@dataclass(frozen=True)
class Target:
    name: str
    summary: str
    driver: str  # what a native driver calls it
    backend: str | None = None  # None: ctFS, on the back end that the run chose
    # Its own file system. A target with none keeps one large file on the lab's medium, or else,
    # on the kmod back end, takes the PM device.
    filesystem: FileSystem | None = None
    baseline: str = FLOOR  # what its time is divided by, like for like
    guarantee: str = "sync"
    small_pages: bool = False
    keys: bool = False
    version: str | None = None
    wrap: Command = ()  # the words before a command that is to run on it
    paths: tuple[Path, ...] = ()  # the user's files and folders that it is made of
    extra_space: int = 0
    extra_memory: int = 0
    unavailable: str | None = None  # why it can run nothing
    skips: tuple[tuple[str, str], ...] = ()  # patterns of cells, and why it cannot run them
    kernel: PatchedKernel | None = None
    path_names: tuple[str, ...] = ()  # what its table calls each of `paths`
    changes: tuple[str, ...] = ()  # from its authors' source, in the user's words
    port: str | None = None  # what shows that it is one
    parts: tuple["Target", ...] = ()  # itself, as it is built for some cells
    cells: str | None = None  # in one of `parts`, their pattern
    sha256: tuple[tuple[str, str], ...] = ()  # of its files, once a run has read them
    # The rest is for crash tests alone.
    fsck: tuple[Command, ...] = ()
    unit: str = "word"
    crash_device: int = CRASH_DEVICE

    def built_for(self, suite: str, workload: str) -> "Target":
        fitting = (part for part in self.parts if matches(part.cells or "", suite, workload))
        return next(fitting, self)

    def lacks_patch(self, symbols: str) -> bool:
        """As far as a kernel's symbols show. A port's relink may have any name."""
        if not self.kernel:
            return False
        if self.kernel.symbol:
            return self.kernel.symbol not in symbols
        return not self.port and RELINK_SYMBOL not in symbols

    @property
    def variables(self) -> Command:
        """The NAME=VALUE words of `wrap`."""
        return split_env(self.wrap)[0]

    @property
    def wrapper(self) -> Command:
        """The rest of it."""
        return split_env(self.wrap)[1]

    @property
    def own_modules(self) -> tuple[Path, ...]:
        modules = self.filesystem.modules if self.filesystem else ()
        return tuple(Path(each) for each in modules if each.startswith("/"))

    @property
    def guest_commands(self) -> tuple[Command, ...]:
        """All that a crash test runs in the guest."""
        fsck = (command for command in self.fsck if not runs_on_host(command))
        return (*(self.filesystem.commands if self.filesystem else ()), *fsck, self.wrapper)

    @property
    def uncrashable(self) -> str | None:
        """Why no guest can crash it, as far as its table shows."""
        if not self.filesystem or (self.filesystem == TMPFS and not self.wrap):
            return "it stores nothing to the device"
        if self.filesystem.pm_mode == DEVDAX:
            return "it needs PM in devdax mode, and a guest that is crashed has only fsdax"
        if folder := self.filesystem.existing:
            return (
                f"it is {folder}, a directory of this machine, whose stores no recorder sees. "
                "It needs `format` and `mount` commands that use {device}"
            )
        return None

    @property
    def is_ctfs(self) -> bool:
        return self.driver in (SYNC, STRICT)

    @property
    def needs_pm(self) -> bool:
        return self.backend == KMOD or bool(self.filesystem and self.filesystem.needs_pm)


def runs_on_host(fsck: Command) -> bool:
    return any("{image}" in word for word in fsck)


def matches(pattern: str, suite: str, workload: str) -> bool:
    """A pattern is SUITE or SUITE/WORKLOAD, with a shell's wildcards."""
    return any(fnmatchcase(name.lower(), pattern) for name in (suite, f"{suite}/{workload}"))


_SYNC = Target(SYNC, "ctFS; overwrites go in place", SYNC)
_STRICT = Target(STRICT, "ctFS; every write is atomic", STRICT, guarantee="strict")
_FLOOR = Target(FLOOR, "the same copies on a prefaulted mapping; no file system", FLOOR, "none")


def _variant(of: Target, suffix: str, change: str) -> Target:
    return replace(
        of,
        name=f"{of.name}-{suffix}",
        summary=f"{of.name} with {change}",
        baseline=of.name,
        small_pages=suffix == "4k",
        keys=suffix == "keys",
    )


OWN = {
    target.name: target
    for target in (
        *(_SYNC, _STRICT, _FLOOR),
        *(_variant(each, "4k", "huge pages off") for each in (_SYNC, _FLOOR)),
        *(_variant(each, "keys", "protection keys on") for each in (_SYNC, _STRICT)),
        _variant(_SYNC, "twin", "nothing changed, so its ratio shows the noise"),
    )
}

ALWAYS = (SYNC, STRICT, FLOOR)
