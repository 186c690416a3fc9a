"""Draws new calls from the table of calls, each argument by its kind.

A new call needs no entry here. Neither does a kind that reads a number or has names for its values.
"""

import posixpath
import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from ctfs_harness.fuzz.draft import Line
from ctfs_harness.fuzz.scene import (
    DIRECTORY_DESCRIPTORS,
    PATHS,
    Scene,
    has_flag,
    is_new_descriptor,
    is_new_name,
)
from ctfs_harness.workloads.arguments import KIB, MAX_LENGTH, MAX_OFFSET, MAX_TIMES, show_size
from ctfs_harness.workloads.calls import CALLS, Parameter
from ctfs_harness.workloads.sizing import HUGE_PAGE, PAGE

_T = TypeVar("_T")

# Where ctFS changes its ways: the partitions' levels, and the spans of page tables.
_LEVELS = (*(PAGE * 8**level for level in range(7)), HUGE_PAGE, 2 * HUGE_PAGE, MAX_OFFSET)
_NAME_LENGTHS = (0, 0, 0, 0, 0, 0, 40, 48, 49, 112, 200, 250)
_DESCRIPTORS = "pqrstu"


def log_uniform(rng: random.Random, low: int, high: int) -> int:
    """Each power of two is as likely as the next."""
    bits = rng.randint(low.bit_length(), high.bit_length())
    return rng.randint(max(1 << bits >> 1, low), min((1 << bits) - 1, high))


def recent(rng: random.Random, things: Sequence[_T]) -> _T:
    """Calls on one file meet each other, so the last is the likeliest."""
    return things[-1] if rng.random() < 0.4 else rng.choice(things)


class Author:
    """Writes calls that are to follow `scene`. `needs` gets the calls that must come before."""

    def __init__(self, rng: random.Random, scene: Scene) -> None:
        self.rng = rng
        self.scene = scene
        self.needs: list[Line] = []
        self._aligned = rng.random() < 0.4  # Some calls take only whole pages.

    def any_call(self, *, raw: bool, in_setup: bool) -> Line:
        """Calls with more arguments have more cases, and come more often."""
        ops = [
            op
            for op, signature in CALLS.items()
            if signature.raw == raw and (in_setup or not signature.setup_only)
        ]
        weights = [2 + len(CALLS[op].parameters) for op in ops]
        return self.call(self.rng.choices(ops, weights)[0])

    def call(self, op: str) -> Line:
        """Flags come first, since they say whether a path should exist."""
        parameters = CALLS[op].parameters
        line = Line(op, ("",) * len(parameters))
        for index in sorted(range(len(parameters)), key=lambda i: not parameters[i].kind.words):
            line = self.redrawn(line, index)
        return line

    def redrawn(self, line: Line, index: int) -> Line:
        """With another argument number `index`."""
        parameters = line.signature.parameters
        omitted = parameters[len(line.words) :]
        words = [*line.words, *(p.kind.show(p.default) for p in omitted if p.default is not None)]
        parameter = parameters[index]
        named = bool(parameter.kind.words)
        if parameter.kind_name in PATHS:
            words[index] = self._path(line, parameter)
            if index and parameters[index - 1].kind_name in DIRECTORY_DESCRIPTORS:
                base = self.scene.descriptors.get(words[index - 1]) or "/"
                words[index] = posixpath.relpath(posixpath.join("/", words[index]), base)
        elif parameter.kind.is_descriptor:
            words[index] = self._descriptor(line, parameter)
        elif parameter.default is not None and self.rng.random() < 0.3:
            words[index] = parameter.kind.show(parameter.default)
        elif parameter.kind_name in _DRAWERS and not (named and self.rng.random() < 0.4):
            words[index] = _DRAWERS[parameter.kind_name](self)
        elif named:
            words[index] = self._named(parameter)
        else:
            numbers = [str(self.offset()), *(str(log_uniform(self.rng, 1, n)) for n in (4096, 16))]
            words[index] = _first_valid(parameter, numbers, "0")
        return replace(line, words=tuple(words))

    def new_path(self, mark: str = "") -> str:
        length = self.rng.choice(_NAME_LENGTHS) - 2 * len(mark)
        name = f"{self.rng.choice('abcdefghé')}{self.rng.randrange(10)}".ljust(length, "x")
        return posixpath.join(recent(self.rng, self.scene.directories), name + mark)

    def offset(self) -> int:
        rng = self.rng
        edges = self.scene.edges[-12:] or [0]
        low = rng.choice(_LEVELS[:4])
        edge = rng.choice((0, 0, low, low, rng.choice(_LEVELS), *rng.choices(edges, k=4)))
        return min(self._near(edge), MAX_OFFSET)

    def length(self) -> int:
        rng = self.rng
        small, medium = log_uniform(rng, 1, 256), log_uniform(rng, 64, 64 * KIB)
        large = rng.choice((log_uniform(rng, PAGE, MAX_LENGTH), rng.randint(1, 3) * HUGE_PAGE))
        length = rng.choice((small, small, medium, medium, self._near(PAGE), self._near(large)))
        return min(max(length // PAGE, 1) * PAGE if self._aligned else length, MAX_LENGTH)

    def _near(self, edge: int) -> int:
        rng = self.rng
        if self._aligned:
            return abs(edge // PAGE + rng.choice((0, 0, -1, 1, rng.randint(-9, 9)))) * PAGE
        return abs(edge + rng.choice((0, -1, 1, -1, 1)) * log_uniform(rng, 1, 2 * PAGE))

    def _named(self, parameter: Parameter) -> str:
        """One of the kind's words, or several if it reads them when they are joined."""
        words = parameter.kind.words
        joined = ",".join(dict.fromkeys(self.rng.choices(words, k=self.rng.randint(1, 3))))
        return _first_valid(parameter, [joined], self.rng.choice(words))

    def _path(self, line: Line, parameter: Parameter) -> str:
        rng, scene = self.rng, self.scene
        new, directory = 0.05, 0.15
        if is_new_name(line, parameter):
            new = 0.6 if parameter.name == "NEW" else 0.85
        elif line.signature.step == "rmdir" or has_flag(line, "tmpfile", "directory", "removedir"):
            directory = 0.9
        if rng.random() < new:
            return self.new_path()
        if rng.random() < directory:
            return recent(rng, scene.directories)
        return self._file()

    def _file(self) -> str:
        if not self.scene.files:
            path = self.new_path()
            self._need("create", path)
            self._need("append", path, show_size(self.length()))
        return recent(self.rng, self.scene.files or ["/"])

    def _descriptor(self, line: Line, parameter: Parameter) -> str:
        rng, scene = self.rng, self.scene
        unused = [name for name in _DESCRIPTORS if name not in scene.descriptors]
        name = unused[0] if unused else rng.choice(_DESCRIPTORS)
        if is_new_descriptor(line, parameter):
            return name if rng.random() < 0.9 else rng.choice(_DESCRIPTORS)
        on_directory = parameter.kind_name in DIRECTORY_DESCRIPTORS
        if on_directory and rng.random() < 0.3:
            return "/"
        on_directory ^= rng.random() < 0.08
        fitting = [fd for fd, path in scene.descriptors.items() if bool(path) == on_directory]
        if fitting:
            return recent(rng, fitting)
        if on_directory:
            self._need("open", name, recent(rng, scene.directories), "rdonly")
        else:
            self._need("open", name, self._file())
        return name

    def _need(self, op: str, *words: str) -> None:
        self.needs.append(Line(op, words))
        self.scene.follow(self.needs[-1])


def _first_valid(parameter: Parameter, words: Sequence[str], otherwise: str) -> str:
    for word in words:
        with suppress(ValueError):
            parameter.kind.read(word)
            return word
    return otherwise


def _pages(author: Author) -> str:
    """A page's number, or a count of pages."""
    rng = author.rng
    edge = rng.choice((0, 512, 1024, 512 * rng.randrange(8), 512 * 512, *author.scene.edges[-6:]))
    return str(rng.choice((rng.randint(1, 8), edge, abs(edge + rng.randint(-8, 8)))))


def _time(author: Author) -> str:
    return author.rng.choice(("now", "omit", f"{author.rng.randrange(10**6)}.5"))


_DRAWERS: dict[str, Callable[[Author], str]] = {
    "offset": lambda a: show_size(a.offset()),
    "distance": lambda a: str(a.rng.choice((1, 1, -1)) * a.offset()),
    "length": lambda a: show_size(a.length()),
    "pieces": lambda a: ",".join(
        str(min(a.length(), MAX_LENGTH // 4) * (a.rng.random() < 0.9))
        for _ in range(a.rng.randint(1, 4))
    ),
    "limit": lambda a: show_size(a.offset()),
    "pages": _pages,
    "repeats": lambda a: str(log_uniform(a.rng, 1, MAX_TIMES)),
    "mode": lambda a: a.rng.choice(("644", "600", "755", "777", "4755", "2775", "6711", "1777")),
    **dict.fromkeys(("uid", "gid"), lambda a: str(a.rng.choice((-1, 0, 1, 2, 1000)))),
    **dict.fromkeys(("atime", "mtime"), _time),
}
