"""Long random workloads. A seed and an index always give the same one."""

from __future__ import annotations

import posixpath
import random
from collections.abc import Callable

from .arguments import ALLOCATIONS, KIB, KINDS, MIB

LENGTH = 60
DYING_LENGTH = 16

_NAMES = ("a", "b", "c", "d", "é", "x" * 70, "y" * 255)
_DESCRIPTORS = ("p", "q", "r")
_MODES = ("600", "664", "755", "444", "6755", "2644")
_IDS = (-1, -1, 0, 1, 2, 1000)
_OPENINGS = ("rdwr", "rdwr", "append", "trunc", "sync", "wronly,dsync", "creat,nofollow", "path")
_BOUNDARIES = (0, 0, 0, 4 * KIB, 4 * KIB, 8 * KIB, 32 * KIB, 256 * KIB, 2 * MIB)


class _Author:
    """Keeps a rough idea of the tree, so that most calls succeed and a few do not."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.directories = [""]
        self.files: list[str] = []
        self.base = ""  # the directory that the descriptor `d` is open on

    def fresh(self) -> str:
        return f"{self.rng.choice(self.directories)}/{self.rng.choice(_NAMES)}"

    def file(self) -> str:
        return self.rng.choice(self.files) if self.files else self.fresh()

    def descriptor(self) -> str:
        return self.rng.choice(_DESCRIPTORS)

    def offset(self) -> int:
        jitter = self.rng.choice((0, self.rng.randint(-70, 70), self.rng.randint(-4000, 4000)))
        return abs(self.rng.choice(_BOUNDARIES) + jitter)

    def length(self) -> int:
        small, large = self.rng.randint(1, 200), self.rng.randint(1, 18 * KIB)
        return self.rng.choice((small, small, large, 4 * KIB))

    def pieces(self) -> str:
        small = self.rng.random() < 0.4
        lengths = [
            self.rng.choice((0, self.rng.randint(1, 200), 64 if small else self.length()))
            for _ in range(self.rng.randint(1, 5))
        ]
        return ",".join(map(str, lengths))

    def word(self, kind: str) -> str:
        return self.rng.choice(KINDS[kind].words)

    def mode(self) -> str:
        return self.rng.choice(_MODES)

    def owner(self) -> str:
        return f"{self.rng.choice(_IDS)} {self.rng.choice(_IDS)}"

    def times(self) -> str:
        return f"{self.rng.randrange(10**6)} {self.rng.randrange(10**6)}.5"

    def opening(self) -> str:
        return self.rng.choice(_OPENINGS)

    def at(self, path: str) -> str:
        """A directory, and the path from there."""
        if self.rng.random() < 0.2:
            return f"/ {path}"
        return f"d {posixpath.relpath(path, self.base or '/')}"

    def flagged(self, middle: str = "") -> str:
        """The arguments of a call that takes AT_ flags."""
        flags = self.word("at-flags")
        empty = f"{self.descriptor()} ''"
        return f"{empty if flags == 'empty-path' else self.at(self.file())} {middle} {flags}"

    def linkat(self) -> str:
        flags = self.word("link-flags")
        old = f"{self.descriptor()} ''" if flags == "empty-path" else self.at(self.file())
        return f"linkat {old} {self.at(self.new(self.files))} {flags}"

    def renameat(self) -> str:
        flags = self.word("rename-flags")
        if flags == "exchange":
            return f"renameat {self.at(self.file())} {self.at(self.file())} {flags}"
        return f"renameat {self.at(self.taken())} {self.at(self.new(self.files))} {flags}"

    def enter(self) -> str:
        self.base = self.rng.choice(self.directories)
        return f"open d {self.base}/ {self.rng.choice(('rdonly', 'rdonly,directory', 'path'))}"

    def start(self) -> str:
        """Opens every descriptor."""
        opens = [f"open {name} {self.new(self.files)} creat" for name in _DESCRIPTORS]
        return "\n".join([*opens, self.enter()])

    def remount(self) -> str:
        call = self.rng.choice(("mount", "mount small-pages", "unmount", "unmount", "mkfs"))
        if call == "mkfs":
            self.directories, self.files = [""], []
        return f"{call}\n{self.start()}"

    def moves(self, count: int) -> list[str]:
        weights = [weight for weight, _ in _MOVES]
        calls: list[str] = []
        while len(calls) < count:
            calls += self.rng.choices(_MOVES, weights)[0][1](self).splitlines()
        return calls[:count]

    def range(self) -> str:
        """The offset, length and mode of a fallocate."""
        mode = self.rng.choice(list(ALLOCATIONS))
        if mode in ("collapse-range", "insert-range"):
            return f"{self.rng.choice((0, 0, 4, 8, 32))}k {self.rng.choice((4, 4, 8, 28))}k {mode}"
        return f"{self.offset()} {self.length()} {mode}"

    def new(self, names: list[str]) -> str:
        path = self.fresh()
        if path not in self.files and path not in self.directories:
            names.append(path)
        return path

    def taken(self) -> str:
        path = self.file()
        if path in self.files:
            self.files.remove(path)
        return path

    def emptied(self) -> str:
        path = self.rng.choice(self.directories[1:] or [self.fresh()])
        inside = any(other.startswith(f"{path}/") for other in self.files + self.directories)
        if path in self.directories and not inside:
            self.directories.remove(path)
        return path

    def move_directory(self) -> str:
        old, new = self.rng.choice(self.directories[1:] or [self.fresh()]), self.fresh()
        if new not in self.files + self.directories and not new.startswith(f"{old}/"):
            for names in (self.files, self.directories):
                names[:] = [
                    new + p[len(old) :] if f"{p}/".startswith(f"{old}/") else p for p in names
                ]
            if f"{self.base}/".startswith(f"{old}/"):
                self.base = new + self.base[len(old) :]
        return f"rename {old} {new}"


_MOVES: tuple[tuple[int, Callable[[_Author], str]], ...] = (
    (8, lambda a: f"create {a.new(a.files)}"),
    (3, lambda a: f"mkdir {a.new(a.directories)}"),
    (2, lambda a: f"rmdir {a.emptied()}"),
    (2, _Author.move_directory),
    (4, lambda a: f"unlink {a.taken()}"),
    (3, lambda a: f"link {a.file()} {a.new(a.files)}"),
    (2, lambda a: f"symlink {a.file()} {a.new(a.files)}"),
    (5, lambda a: f"rename {a.taken()} {a.new(a.files)}"),
    (1, lambda a: f"exchange {a.file()} {a.file()}"),
    (1, lambda a: f"mmap {a.descriptor()} {a.length()}"),
    (1, lambda a: f"chmod {a.file()} {a.mode()}"),
    (1, lambda a: f"chown {a.file()} {a.owner()}"),
    (2, lambda a: f"utimens {a.file()} {a.times()}"),
    (8, lambda a: f"append {a.file()} {a.length()}"),
    (10, lambda a: f"write {a.file()} {a.offset()} {a.length()}"),
    (6, lambda a: f"truncate {a.file()} {a.offset()}"),
    (6, lambda a: f"fallocate {a.file()} {a.range()}"),
    (2, lambda a: f"ffallocate {a.descriptor()} {a.range()}"),
    (1, lambda a: f"open {a.descriptor()} {a.rng.choice(a.directories)}/ tmpfile"),
    (1, lambda a: f"flink {a.descriptor()} {a.new(a.files)}"),
    (3, lambda a: f"open {a.descriptor()} {a.file()} {a.opening()}"),
    (1, lambda a: f"open {a.descriptor()} {a.new(a.files)} creat,excl"),
    (1, lambda a: f"close {a.descriptor()}"),
    (3, lambda a: f"fwrite {a.descriptor()} {a.length()}"),
    (3, lambda a: f"pwrite {a.descriptor()} {a.offset()} {a.length()}"),
    (1, lambda a: f"pwrites {a.descriptor()} 3 {a.offset()} {a.rng.randint(1, 3000)}"),
    (1, lambda a: f"pread {a.descriptor()} {a.offset()} {a.length()}"),
    (1, lambda a: f"ftruncate {a.descriptor()} {a.offset()}"),
    (3, lambda a: f"writev {a.descriptor()} {a.pieces()} {a.word('write-flags')}"),
    (4, lambda a: f"pwritev {a.descriptor()} {a.offset()} {a.pieces()} {a.word('write-flags')}"),
    (1, lambda a: f"fchmod {a.descriptor()} {a.mode()}"),
    (1, lambda a: f"fchown {a.descriptor()} {a.owner()}"),
    (1, lambda a: f"futimens {a.descriptor()} {a.times()}"),
    (1, lambda a: f"reopen {a.descriptor()} {a.descriptor()} {a.opening()}"),
    (1, lambda a: f"dup {a.descriptor()} {a.descriptor()}"),
    (1, lambda a: f"flock {a.descriptor()} {a.word('lock-flags')}"),
    (1, lambda a: f"setlk {a.descriptor()} 10 100 {a.word('lock-flags')}"),
    (1, lambda a: f"exec {a.descriptor()}"),
    (1, lambda a: f"setfl {a.descriptor()} {a.word('status-flags')}"),
    (1, lambda a: f"fsync {a.descriptor()}"),
    (1, lambda a: f"limit {a.rng.choice(('none', 'none', 'none', a.offset() + 4 * KIB))}"),
    (3, _Author.enter),
    (1, lambda a: f"openat {a.descriptor()} {a.at(a.file())} {a.opening()}"),
    (1, lambda a: f"openat {a.descriptor()} {a.at(a.new(a.files))} creat,excl {a.mode()}"),
    (1, lambda a: f"mkdirat {a.at(a.new(a.directories))}"),
    (1, lambda a: f"symlinkat {a.file()} {a.at(a.new(a.files))}"),
    (1, lambda a: f"unlinkat {a.at(a.taken())}"),
    (1, lambda a: f"unlinkat {a.at(a.emptied())} removedir"),
    (2, _Author.linkat),
    (3, _Author.renameat),
    (1, lambda a: f"truncateat {a.at(a.file())} {a.offset()}"),
    (1, lambda a: f"fchmodat {a.flagged(a.mode())}"),
    (1, lambda a: f"fchownat {a.flagged(a.owner())}"),
    (1, lambda a: f"utimensat {a.flagged(a.times())}"),
    (2, lambda a: f"store {a.descriptor()} {a.offset()} {a.rng.randint(1, 40)}"),
    (1, lambda a: f"msync {a.descriptor()} {a.offset()} {a.length()}"),
    (1, lambda a: a.rng.choice(("sync", f"munmap {a.descriptor()}"))),
    (1, _Author.remount),
    (6, lambda a: a.rng.choice(_LOOKS)(a)),
)

# Calls that store, for a process to die in.
_FATAL: tuple[Callable[[_Author], str], ...] = (
    _Author.renameat,
    lambda a: f"unlink {a.taken()}",
    lambda a: f"truncate {a.file()} {a.offset()}",
    lambda a: f"pwritev {a.descriptor()} {a.offset()} {a.rng.randint(1, 200)},{a.length()}",
)

# The calls that only read.
_LOOKS: tuple[Callable[[_Author], str], ...] = (
    lambda a: f"{a.rng.choice(('stat', 'lstat', 'readlink', 'scan'))} {a.file()}",
    lambda a: f"{a.rng.choice(('fstat', 'getfl', 'fpath'))} {a.descriptor()}",
    lambda a: a.rng.choice(("list d", "getdents d", "getcwd d", "statfs")),
    lambda a: f"read {a.file()} {a.offset()} {a.length()}",
    lambda a: f"fread {a.descriptor()} {a.length()}",
    lambda a: f"readv {a.descriptor()} {a.pieces()}",
    lambda a: f"preadv {a.descriptor()} {a.offset()} {a.pieces()}",
    lambda a: f"lseek {a.descriptor()} {a.offset()} {a.word('whence')}",
    lambda a: f"fstatat {a.flagged()}",
    lambda a: f"readlinkat {a.at(a.file())}",
    lambda a: f"access {a.file()} {a.word('access')}",
    lambda a: f"faccessat {a.flagged(a.word('access'))}",
)


def text(index: int, seed: int) -> str:
    """A workload of LENGTH crashed calls.

    Every third is an ordinary user's, and every tenth has a nearly full image. In every twentieth
    a process dies. That one runs again for each point of the death, so it is shorter.
    """
    author = _Author(random.Random(f"{seed} {index}"))
    full, dies = index % 10 == 9, index % 20 == 4
    lines = ["image 1M"] if full else []
    lines += ["user"] if index % 3 == 1 else []
    lines += [author.start(), "fill /filler 96k\n---" if full else "---"]
    calls = author.moves(DYING_LENGTH // 2 if dies else LENGTH)
    if dies:
        cut = author.rng.choice(("die", "die-last"))
        calls += [f"{cut} {author.rng.choice(_FATAL)(author)}", *author.start().splitlines()]
        calls += author.moves(DYING_LENGTH - len(calls))
    return "\n".join(lines + calls) + "\n"
