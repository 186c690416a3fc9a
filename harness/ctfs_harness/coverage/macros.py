"""The macros of a C file, and which of them a mark beside them could give another meaning."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ctfs_harness import c_source
from ctfs_harness.c_source import Token

_TYPE = re.compile(rb"char|short|int|long|(un)?signed|bool|\w+_t")
# These bind less tightly than the comparisons that marks enclose.
_WEAK = {b"&&", b"||", b"?", b",", b"&", b"|", b"^", b"=", b"<<=", b">>="}
_WEAK |= {bytes([operator]) + b"=" for operator in b"+-*/%&|^"}
_BEFORE_WHOLE = {*b"( [ , ; { } = # ## . -> do else return".split()}
_AFTER_WHOLE = {*b") ] , ; } ( ##".split()}


@dataclass(frozen=True)
class Macro:
    name: bytes
    parameters: tuple[bytes, ...] | None
    body: tuple[Token, ...]

    @property
    def is_constant(self) -> bool:
        """By its looks: it has no parameter, and names nothing in lower case but types."""
        index = 0
        while index < len(self.body):
            text = self.body[index].text
            if text in (b"sizeof", b"offsetof", b"_Alignof"):
                index = c_source.closing(self.body, index + 1)
            elif text.islower() and c_source.is_name(text) and not _TYPE.fullmatch(text):
                return False
            index += 1
        return self.parameters is None


def macros_of(words: Sequence[Token]) -> list[Macro]:
    found = []
    for line in c_source.directives(words):
        if len(line) < 3 or line[1].text != b"define":
            continue
        if takes_arguments(line):
            end = c_source.closing(line, 3)
            names = (word.text.replace(b"...", b"__VA_ARGS__") for word in line[4:end])
            parameters = tuple(filter(c_source.is_name, names))
            found.append(Macro(line[2].text, parameters, tuple(line[end + 1 :])))
        else:
            found.append(Macro(line[2].text, None, tuple(line[3:])))
    return found


def takes_arguments(line: Sequence[Token]) -> bool:
    """Of a `#define`. It is the one place where a space in C has a meaning."""
    return len(line) > 3 and line[3].text == b"(" and line[3].start == line[2].end


def loose_macros(macros: Iterable[Macro]) -> frozenset[bytes]:
    """Those that lack parentheses around their value or a parameter, and all that use them.

    With `#define EITHER a || b`, `x && EITHER` is not `x && (EITHER)`, as a mark would make it.
    """
    macros = list(macros)
    loose = {macro.name for macro in macros if _is_loose(macro)}
    while more := {
        macro.name
        for macro in macros
        if macro.name not in loose and any(word.text in loose for word in macro.body)
    }:
        loose |= more
    return frozenset(loose)


def _is_loose(macro: Macro) -> bool:
    texts = [b"(", *(word.text for word in macro.body), b")"]
    depth = 0
    for before, text, after in zip(texts, texts[1:], texts[2:], strict=False):
        depth += (text in (b"(", b"[", b"{")) - (text in (b")", b"]", b"}"))
        if not depth and text in _WEAK:
            return True
        is_value = text in (macro.parameters or ()) and not {before, after} & {b"#", b"##"}
        if is_value and (before not in _BEFORE_WHOLE or after not in _AFTER_WHOLE):
            return True
    return False
