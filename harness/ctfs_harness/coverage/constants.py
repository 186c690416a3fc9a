"""Finds changed macros and enumerators that code outside the recorded build uses too.

Such a use is compiled to something new, and no campaign runs it. One that is defined by way of a
changed one has changed as well. Types are left alone: a new member changes no statement.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ctfs_harness import c_source
from ctfs_harness.c_source import Token
from ctfs_harness.coverage.changes import Side
from ctfs_harness.coverage.difference import phrases
from ctfs_harness.schema.code import Need

_Name = tuple[str, bytes]
"""With the `.c` file to which it is private, if any."""


class _Definition(NamedTuple):
    value: tuple[bytes, ...]
    path: str
    line: int
    text: str


def needs_of_constants(
    olds: Sequence[Side], news: Sequence[Side], outside: Iterable[Side], build: str
) -> Iterator[Need]:
    """`olds` and `news` are the `build`, and `outside` is the rest of the copy."""
    before, after = _definitions(olds), _definitions(news)
    causes: dict[_Name, _Definition] = {}
    for name in sorted({*before, *after}):
        was, now = before.get(name, []), after.get(name, [])
        if [each.value for each in was] != [each.value for each in now]:
            causes[name] = now[-1] if now else was[-1]._replace(line=1)
    if not causes:
        return
    while derived := {
        name: cause
        for name in after.keys() - causes.keys()
        for each in after[name]
        for word in each.value
        if (cause := causes.get((each.path, word)) or causes.get(("", word)))
    }:
        causes |= derived

    for side in outside:
        for word in (side.file.words[index] for index in side.indexes):
            cause = causes.get((side.file.path, word.text)) or causes.get(("", word.text))
            if cause:
                use = f"{word.text.decode(errors='replace')}, which {side.file.path}:{word.line}"
                why = f"changes {use} uses outside {build}"
                yield Need(cause.path, cause.line, why, cause.text, outside=True)
                causes = {name: each for name, each in causes.items() if each != cause}


def _definitions(sides: Sequence[Side]) -> dict[_Name, list[_Definition]]:
    found = defaultdict(list)
    for side in sides:
        path, words = side.file.path, [side.file.words[index] for index in side.indexes]
        for name, value in (*_macros(words), *_enumerators(words)):
            definition = _Definition(value, path, name.line, side.file.line_text(name.line))
            found[path if path.endswith(".c") else "", name.text].append(definition)
    return dict(found)


def _macros(words: Sequence[Token]) -> Iterator[tuple[Token, tuple[bytes, ...]]]:
    for line in c_source.directives(words):
        if line[2:] and line[1].text in (b"define", b"undef"):
            yield line[2], tuple(text.rstrip(b"\n") for text in phrases(line)[0])


def _enumerators(words: Sequence[Token]) -> Iterator[tuple[Token, tuple[bytes, ...]]]:
    """One with no value of its own has that of the one before it, and one more."""
    code = [word for word in words if word.directive < 0]
    for start, word in enumerate(code):
        head = [each.text for each in code[start : start + 3]] if word.text == b"enum" else []
        if b"{" not in head:
            continue
        index = first = start + head.index(b"{") + 1
        value: tuple[bytes, ...] = (b"-1",)
        while index < len(code):
            if code[index].text == b"(":
                index = c_source.closing(code, index)
            elif code[index].text in (b",", b"}"):
                if first < index:
                    own = tuple(each.text for each in code[first + 2 : index])
                    yield code[first], (value := own or (*value, b"+1"))
                if code[index].text == b"}":
                    break
                first = index + 1
            index += 1
