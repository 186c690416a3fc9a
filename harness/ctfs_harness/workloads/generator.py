"""Long random workloads. A seed and an index always give the same one."""

from __future__ import annotations

import random
from collections.abc import Callable

from .arguments import ALLOCATIONS, KIB, MIB

LENGTH = 60

_NAMES = ("a", "b", "c", "d", "é", "x" * 70, "y" * 255)
_DESCRIPTORS = ("p", "q", "r")
_BOUNDARIES = (0, 0, 0, 4 * KIB, 4 * KIB, 8 * KIB, 32 * KIB, 256 * KIB, 2 * MIB)


class _Author:
    """Keeps a rough idea of the tree, so that most calls succeed and a few do not."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.directories = [""]
        self.files: list[str] = []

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

    def rmdir(self) -> str:
        path = self.rng.choice(self.directories[1:] or [self.fresh()])
        inside = any(other.startswith(f"{path}/") for other in self.files + self.directories)
        if path in self.directories and not inside:
            self.directories.remove(path)
        return f"rmdir {path}"

    def move_directory(self) -> str:
        old, new = self.rng.choice(self.directories[1:] or [self.fresh()]), self.fresh()
        if new not in self.files + self.directories and not new.startswith(f"{old}/"):
            for names in (self.files, self.directories):
                names[:] = [
                    new + p[len(old) :] if f"{p}/".startswith(f"{old}/") else p for p in names
                ]
        return f"rename {old} {new}"


_MOVES: tuple[tuple[int, Callable[[_Author], str]], ...] = (
    (8, lambda a: f"create {a.new(a.files)}"),
    (3, lambda a: f"mkdir {a.new(a.directories)}"),
    (2, _Author.rmdir),
    (2, _Author.move_directory),
    (4, lambda a: f"unlink {a.taken()}"),
    (3, lambda a: f"link {a.file()} {a.new(a.files)}"),
    (2, lambda a: f"symlink {a.file()} {a.new(a.files)}"),
    (5, lambda a: f"rename {a.taken()} {a.new(a.files)}"),
    (1, lambda a: f"exchange {a.file()} {a.file()}"),
    (1, lambda a: f"mmap {a.descriptor()} {a.length()}"),
    (1, lambda a: f"chmod {a.file()} {a.rng.choice(('600', '664', '755'))}"),
    (1, lambda a: f"chown {a.file()} {a.rng.randint(-1, 2)} {a.rng.randint(-1, 2)}"),
    (2, lambda a: f"utimens {a.file()} {a.rng.randrange(10**6)} {a.rng.randrange(10**6)}.5"),
    (8, lambda a: f"append {a.file()} {a.length()}"),
    (10, lambda a: f"write {a.file()} {a.offset()} {a.length()}"),
    (6, lambda a: f"truncate {a.file()} {a.offset()}"),
    (6, lambda a: f"fallocate {a.file()} {a.range()}"),
    (2, lambda a: f"ffallocate {a.descriptor()} {a.range()}"),
    (1, lambda a: f"open {a.descriptor()} {a.rng.choice(a.directories)}/ tmpfile"),
    (1, lambda a: f"flink {a.descriptor()} {a.new(a.files)}"),
    (3, lambda a: f"open {a.descriptor()} {a.file()} {a.rng.choice(('rdwr', 'append', 'trunc'))}"),
    (1, lambda a: f"close {a.descriptor()}"),
    (3, lambda a: f"fwrite {a.descriptor()} {a.length()}"),
    (3, lambda a: f"pwrite {a.descriptor()} {a.offset()} {a.length()}"),
    (1, lambda a: f"pwrites {a.descriptor()} 3 {a.offset()} {a.rng.randint(1, 3000)}"),
    (1, lambda a: f"pread {a.descriptor()} {a.offset()} {a.length()}"),
    (1, lambda a: f"ftruncate {a.descriptor()} {a.offset()}"),
)


def text(index: int, seed: int) -> str:
    """A workload of LENGTH crashed calls. Every tenth runs on a nearly full image."""
    author = _Author(random.Random(f"{seed} {index}"))
    full = index % 10 == 9
    lines = ["image 1M"] if full else []
    lines += [f"open {name} {author.new(author.files)} creat" for name in _DESCRIPTORS]
    lines += ["fill /filler 96k", "---"] if full else ["---"]
    weights = [weight for weight, _ in _MOVES]
    lines += [move(author) for _, move in author.rng.choices(_MOVES, weights, k=LENGTH)]
    return "\n".join(lines) + "\n"
