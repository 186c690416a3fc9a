"""Finds which tokens an edit left as they were.

Tokens alone would match a new statement's `;` with an old one's. So phrases are matched first: a
statement, the head of one, a brace, a label, a preprocessor line. Tokens are compared only within
what is left.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

from ctfs_harness import c_source
from ctfs_harness.c_source import Token
from ctfs_harness.coverage.macros import takes_arguments

# More tokens than this are a rewrite, and slow to compare.
_MOST_REFINED = 1000


def phrases(words: Sequence[Token]) -> tuple[tuple[bytes, ...], ...]:
    """Two texts have equal phrases if they differ only in comments and layout."""
    found: list[tuple[bytes, ...]] = []
    start = 0
    while start < len(words):
        end = _phrase_end(words, start)
        texts = [word.text for word in words[start:end]]
        if words[start].directive >= 0:
            texts[-1] += b"\n"
            if texts[1:2] == [b"define"] and takes_arguments(words[start:end]):
                texts[2] += b"("
        found.append(tuple(texts))
        start = end
    return tuple(found)


def matches(old: Sequence[Token], new: Sequence[Token]) -> Iterator[tuple[int, int]]:
    """The index of each token that stayed, before and after."""
    sides = phrases(old), phrases(new)
    texts = [[text for phrase in side for text in phrase] for side in sides]
    starts = [[0, *accumulate(map(len, side))] for side in sides]
    for kind, *bounds in SequenceMatcher(None, *sides, autojunk=False).get_opcodes():
        was = range(starts[0][bounds[0]], starts[0][bounds[1]])
        now = range(starts[1][bounds[2]], starts[1][bounds[3]])
        if kind == "equal":
            yield from zip(was, now, strict=True)
        elif kind == "replace" and max(len(was), len(now)) <= _MOST_REFINED:
            parts = texts[0][was.start : was.stop], texts[1][now.start : now.stop]
            for i, j, size in SequenceMatcher(None, *parts, autojunk=False).get_matching_blocks():
                yield from zip(was[i : i + size], now[j : j + size], strict=True)


def _phrase_end(words: Sequence[Token], start: int) -> int:
    first, end = words[start], start + 1
    if first.directive < 0 and first.text in (b"{", b"}", b";", b"else", b"do"):
        return end
    if first.directive < 0 and first.text in (b"if", b"for", b"while", b"switch"):
        return max(end, c_source.closing(words, end) + 1)
    for end in range(start + 1, len(words)):
        is_label = end == start + 2 or first.text == b"case"
        if first.directive < 0 and is_label and words[end - 1].text == b":":
            return end
        if words[end].directive != first.directive:
            return end
        if first.directive < 0 and (words[end - 1].text == b";" or words[end].text in (b"{", b"}")):
            return end
    return len(words)
