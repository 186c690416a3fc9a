"""A workload as lines of words, which is the form that the fuzzer changes.

A draft need not be a workload. The parser has the rules, and what it refuses is drawn again.
"""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ctfs_harness.workloads.arguments import read_size, show_size
from ctfs_harness.workloads.calls import CALLS, Parameter, Signature
from ctfs_harness.workloads.sizing import MAX_IMAGE


@dataclass(frozen=True)
class Line:
    """With `times` above 1 it is a `repeat`, and its words may have {}."""

    op: str
    words: tuple[str, ...] = ()
    prefix: str = ""
    times: int = 1
    thread: int = 0

    @property
    def signature(self) -> Signature:
        return CALLS[self.op]

    def arguments(self) -> Iterator[tuple[Parameter, str]]:
        return zip(self.signature.parameters, self.words, strict=False)

    def text(self) -> str:
        repeat = ["repeat", str(self.times)] if self.times > 1 else []
        return " ".join([*repeat, *filter(None, [self.prefix, self.op]), *map(_quote, self.words)])


@dataclass(frozen=True)
class Draft:
    """With an `image` of 0, the parser gives it one on which all fits."""

    setup: tuple[Line, ...] = ()
    calls: tuple[Line, ...] = ()
    image: int = 0

    @property
    def lines(self) -> tuple[Line, ...]:
        return self.setup + self.calls

    @property
    def raw(self) -> bool:
        return any(line.signature.raw for line in self.lines[:1])

    def with_line(self, index: int, *lines: Line) -> "Draft":
        """Has `lines`, which may be none, in place of line number `index`."""
        changed = self.lines[:index] + lines + self.lines[index + 1 :]
        divider = len(self.setup) + (len(lines) - 1 if index < len(self.setup) else 0)
        return replace(self, setup=changed[:divider], calls=changed[divider:])

    def text(self) -> str:
        lines = [f"image {show_size(self.image)}"] if self.image else []
        lines += [*(line.text() for line in self.setup), "---"]
        thread = 0
        for line in self.calls:
            if line.thread < thread:  # In a section, thread 1 comes first.
                lines.append("join")
            if line.thread not in (0, thread):
                lines.append(f"thread {line.thread}")
            thread = line.thread
            lines.append(("  " if thread else "") + line.text())
        return "\n".join([*lines, *(["join"] if thread else []), ""])


def read_draft(text: str) -> Draft:
    """Of a text that `Draft.text` or `user_text` wrote."""
    setup: list[Line] = []
    lines: list[Line] = []
    image = thread = 0
    for row in text.split("\n"):
        match shlex.split(row, comments=True):
            case []:
                pass
            case ["---"]:
                setup, lines = lines, []
            case ["image", size]:
                image = read_size(size, 0, MAX_IMAGE)
            case ["thread", number]:
                thread = int(number)
            case ["join"]:
                thread = 0
            case ["repeat", times, *words]:
                lines.append(_line(words, int(times), thread))
            case words:
                lines.append(_line(words, 1, thread))
    return Draft(tuple(setup), tuple(lines), image)


def _line(words: list[str], times: int, thread: int) -> Line:
    prefix = "" if words[0] in CALLS else words.pop(0)
    if not words or words[0] not in CALLS:
        raise ValueError(f"{prefix} starts no call")
    return Line(words[0], tuple(words[1:]), prefix, times, thread)


def _quote(word: str) -> str:
    plain = word and all(char.isalnum() or char in "/._-,{}" for char in word)
    return word if plain else shlex.quote(word)
