"""Reads C as it is written, before the preprocessor: its tokens, and its syntax tree.

tree-sitter parses C with no headers, but stumbles over what only the preprocessor or GCC would
understand. So it is given a stand-in for the text, of the same length and with the same lines, in
which those things are blanked or respelt. A node's offsets are those of the real text, and its
words are to be taken from there (`text_of`), never from `node.text`.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import tree_sitter_c
from tree_sitter import Language, Node, Parser

_LEXEME = re.compile(
    rb"""
      (?P<newline>\n)
    | (?P<blank>[ \t\r\f\v]+|\\\r?\n|\A\xef\xbb\xbf|//(?:\\\r?\n|[^\n])*|/\*.*?(?:\*/|\Z))
    | (?:u8|[uUL])?(?:"(?:\\\r\n|\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')
    | \.?\d(?:[eEpP][+-]|[\w.])*
    | [\w$\x80-\xff]+(?:(?:\\\r?\n)+[\w$\x80-\xff]+)*
    | \.\.\.|<<=|>>=|->|\+\+|--|<<|>>|&&|\|\||\#\#|[-+*/%&|^<>=!]=|.
    """,
    re.VERBOSE | re.DOTALL,
)
_NAME = re.compile(rb"[A-Za-z_$\x80-\xff][\w$\x80-\xff]*")
_NOT_NEWLINE = re.compile(rb"[^\n]")

_NEVER_C = ([b"if", b"0"], [b"ifdef", b"__cplusplus"])
_ATTRIBUTES = {b"__attribute__", b"__attribute", b"_Alignas"}
_KERNELS = {b"__user", b"__iomem", b"__rcu", b"__force", b"__init", b"__exit", b"__always_inline"}
_QUALIFIERS = {b"__extension__", b"_Thread_local", *_KERNELS}
LEFT_OUT = _ATTRIBUTES | _QUALIFIERS
_TAKE_TYPES = {b"offsetof", b"__builtin_offsetof", b"va_arg", b"container_of"}
_TYPEOF = {b"typeof", b"__typeof", b"__typeof__"}
_KEYWORDS = {b"if", b"for", b"while", b"switch", b"return", b"sizeof", b"else", b"do", b"case"}


class Token(NamedTuple):
    text: bytes
    start: int
    end: int
    line: int
    directive: int
    """Where the `#` of its preprocessor line is, or -1 in plain code."""


def tokens(data: bytes) -> list[Token]:
    """All but comments and layout."""
    found = []
    line, directive, first = 1, -1, True
    for match in _LEXEME.finditer(data):
        text = match[0]
        if match.lastgroup == "newline":
            directive, first = -1, True
        elif match.lastgroup is None:
            if first and text == b"#":
                directive = match.start()
            first = False
            found.append(Token(text, match.start(), match.end(), line, directive))
        line += text.count(b"\n")
    return found


def is_name(text: bytes) -> bool:
    return bool(_NAME.fullmatch(text))


def directives(words: Sequence[Token]) -> list[list[Token]]:
    """The tokens of each preprocessor line."""
    lines: dict[int, list[Token]] = {}
    for word in words:
        if word.directive >= 0:
            lines.setdefault(word.directive, []).append(word)
    return list(lines.values())


def closing(words: Sequence[Token], opening: int) -> int:
    """The index of the `)` that matches the `(` at `opening`, or else of the last token."""
    depth = 0
    for index in range(opening, len(words)):
        depth += (words[index].text == b"(") - (words[index].text == b")")
        if not depth:
            return index
    return len(words) - 1


def parse(data: bytes) -> Node:
    """The tree of a file. It has no comments, preprocessor lines or attributes.

    Both sides of an `#if` are in it, but for `#if 0` and `#ifdef __cplusplus`. A macro that heads a
    statement, such as `for_each_mapping(...)`, is a `while_statement`, and one that stands for
    definitions is left out. What could not be understood has `has_error`.
    """
    return parse_stand_in(stand_in(data, code_of(tokens(data))))


def parse_stand_in(text: bytes) -> Node:
    return Parser(_language()).parse(text).root_node


def text_of(node: Node, data: bytes) -> bytes:
    return data[node.start_byte : node.end_byte]


def walk(node: Node) -> Iterator[Node]:
    """`node` and all that is under it, in the order of the text."""
    ahead = [node]
    while ahead:
        yield (node := ahead.pop())
        ahead += reversed(node.children)


def code_of(words: Sequence[Token]) -> list[Token]:
    """Less the preprocessor's lines, and what no C compiler is ever shown."""
    lines = {line[0].start: [word.text for word in line[1:]] for line in directives(words)}
    code = []
    hidden: list[bool] = []  # for each `#if` that is open
    for word in words:
        if word.directive < 0 and not any(hidden):
            code.append(word)
        elif word.start == word.directive and (line := lines[word.start]):
            if line[0].startswith((b"el", b"endif")) and hidden:
                hidden.pop()
            if line[0].startswith((b"if", b"el")):
                hidden.append(line in _NEVER_C)
    return code


def stand_in(data: bytes, code: Sequence[Token], depth: int = 0) -> bytes:
    """`data` with only the tokens of `code`, respelt. They begin inside `depth` braces."""
    text = bytearray(_NOT_NEWLINE.sub(b" ", data))

    def put(word: Token, spelling: bytes) -> None:
        text[word.start : word.start + len(spelling)] = spelling

    index, before = 0, b";"
    while index < len(code):
        word = code[index]
        called = index + 2 < len(code) and code[index + 1].text == b"(" and is_name(word.text)
        last = closing(code, index + 1) if called else index
        after = code[last + 1].text if last + 1 < len(code) else b""
        expands = called and not depth and _makes_definitions(before, word.text, after)
        if expands or word.text in LEFT_OUT:
            index = (index if word.text in _QUALIFIERS else last) + 1
            continue
        if called and (word.text in _TAKE_TYPES or word.text in _TYPEOF):
            put(word, b"_" * len(word.text))
            for each, spelling in zip((index + 1, index + 2, last), b"(_)", strict=True):
                put(code[each], bytes([spelling]))
            index = last
        elif called and depth and _heads_statement(before, word.text, after):
            put(word, b"while")
            if last == index + 2 and len(word.text) > len(b"while("):
                put(word, b"while(_")
                index += 1
        else:
            put(word, word.text)
            depth += (word.text == b"{") - (word.text == b"}")
        before = code[index].text
        index += 1
    return bytes(text)


def _makes_definitions(before: bytes, name: bytes, after: bytes) -> bool:
    return before in (b";", b"}") and name.isupper() and (not after or is_name(after))


def _heads_statement(before: bytes, name: bytes, after: bytes) -> bool:
    return (
        before in (b";", b"{", b"}", b")", b":", b"else", b"do")
        and name not in _KEYWORDS
        and len(name) >= len(b"while")
        and (after == b"{" or (is_name(after) and after not in _ATTRIBUTES))
    )


@functools.cache
def _language() -> Language:
    return Language(tree_sitter_c.language())
