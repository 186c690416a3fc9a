"""Finds the calls that one `repeat` line would make."""

from __future__ import annotations

from collections.abc import Iterator, Sequence


def repeats(lines: Sequence[str], least: int) -> Iterator[tuple[range, str]]:
    """Divides `lines` into parts, each with what follows `repeat COUNT` to make it.

    A part is a single line, or has `least` lines or more.
    """
    start = 0
    while start < len(lines):
        pattern = _pattern(*lines[start : start + 2])
        end = start
        while end < len(lines) and lines[end] == pattern.replace("{}", str(end - start + 1)):
            end += 1
        if end - start < max(least, 2):
            end, pattern = start + 1, lines[start]
        yield range(start, end), pattern
        start = end


def folded(lines: Sequence[str], least: int = 8) -> list[str]:
    return [
        f"repeat {len(part)} {line}" if len(part) > 1 else line
        for part, line in repeats(lines, least)
    ]


def _pattern(first: str, second: str = "") -> str:
    """`first`, with {} where it has 1 and `second` has 2."""
    if len(first) != len(second):
        return first
    return "".join("{}" if (a, b) == ("1", "2") else a for a, b in zip(first, second, strict=True))
