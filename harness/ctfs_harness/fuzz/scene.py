"""What some lines have made and named, as far as their text shows.

The fuzzer aims new calls at these things, so that most calls succeed. It goes by the table of
calls, which gives each one's step and the kinds of its arguments. A wrong guess only gives a call
that fails, on Linux and on ctFS alike.
"""

import posixpath
from collections.abc import Iterable
from contextlib import suppress

from ctfs_harness.fuzz.draft import Line
from ctfs_harness.workloads.arguments import MAX_LENGTH, read_size
from ctfs_harness.workloads.calls import Parameter

PATHS = ("path", "other")
DIRECTORY_DESCRIPTORS = ("dir", "other-dir")
AMOUNTS = ("offset", "distance", "length", "pages")

_MAKING_STEPS = ("mkdir", "symlink")
_REMOVING_STEPS = ("unlink", "rmdir", "rename")
_LINKING_STEPS = ("link", "flink")
_OPENING_STEPS = ("open", "dup")
_ENDING_STEPS = ("mkfs", "mount", "unmount")


def is_new_name(line: Line, parameter: Parameter) -> bool:
    """Whether the call is meant to make the name that this argument gives."""
    signature = line.signature
    creates = "creat" in signature.opens or has_flag(line, "creat")
    return parameter.name == "NEW" or (
        parameter.kind_name == "path" and (signature.step in _MAKING_STEPS or creates)
    )


def is_new_descriptor(line: Line, parameter: Parameter) -> bool:
    return parameter.kind_name == "fd" and line.signature.step in _OPENING_STEPS


def has_flag(line: Line, *flags: str) -> bool:
    named = (word for parameter, word in line.arguments() if parameter.kind.words)
    return any(flag in word.split(",") for word in named for flag in flags)


def amounts(line: Line) -> dict[str, int]:
    """The sum of its arguments of each kind that is an amount, as in the last repetition."""
    found: dict[str, int] = {}
    for parameter, word in line.arguments():
        if parameter.kind_name == "pieces":
            with suppress(ValueError):
                found["pieces"] = sum(read_size(each, 0, MAX_LENGTH) for each in word.split(","))
        elif parameter.kind_name in AMOUNTS:
            with suppress(ValueError):
                value = int(parameter.kind.read(word.replace("{}", str(line.times))))
                found[parameter.kind_name] = found.get(parameter.kind_name, 0) + abs(value)
    return found


class Scene:
    """The latest things come last. Of the names that a `repeat` makes, it keeps a few."""

    def __init__(self, lines: Iterable[Line] = ()) -> None:
        self.files: list[str] = []
        self.directories = ["/"]
        self.descriptors: dict[str, str | None] = {}  # with the directory that each is open on
        self.edges: list[int] = []  # offsets at which something starts or ends
        self.names = self.inodes = 0  # that were made, or could have been
        for line in lines:
            self.follow(line)

    def follow(self, line: Line) -> None:
        step, base, path = line.signature.step, "/", None
        if step == "mkfs":
            self.files, self.directories, self.names, self.inodes = [], ["/"], 0, 0
        for parameter, word in line.arguments():
            if parameter.kind_name in DIRECTORY_DESCRIPTORS:
                base = self.descriptors.get(word) or "/"
            elif parameter.kind_name in PATHS:
                path = posixpath.normpath(posixpath.join(base, word))
                if is_new_name(line, parameter):
                    self._make(path, line.times, step)
                elif step in _REMOVING_STEPS and path in self.files:
                    self.files.remove(path)
        for parameter, word in line.arguments():
            if is_new_descriptor(line, parameter):
                on_directory = path in self.directories and not has_flag(line, "tmpfile")
                self.descriptors.pop(word, None)
                self.descriptors[word] = path if on_directory else None
            elif parameter.kind_name == "fd" and step == "close":
                self.descriptors.pop(word, None)
        if line.prefix or step in _ENDING_STEPS:
            self.descriptors.clear()
        if found := amounts(line):
            self.edges += [*found.values(), sum(found.values())]

    def _make(self, path: str, times: int, step: str) -> None:
        if posixpath.dirname(path.replace("{}", "1")) not in self.directories:
            return
        if step in _REMOVING_STEPS:  # It has one name to move, however often it tries.
            times = 1
        else:
            made = times if "{}" in path else 1
            self.names += made
            self.inodes += 0 if step in _LINKING_STEPS else made
        kind = self.directories if step == "mkdir" else self.files
        for number in (1, (times + 1) // 2, times):
            if (name := path.replace("{}", str(number))) not in (*self.files, *self.directories):
                kind.append(name)
