"""What the marks of one C file say about each of its tokens."""

from dataclasses import dataclass
from typing import Literal

Marks = tuple[int, ...]
"""The thing happened if any of these marks is set. With none, it can never be shown."""

LEFT_PLAIN = 0
"""A file's first mark is set from the start if the file would not build with the others."""

Kind = Literal["code", "frame", "test", "condition", "unmeasured"]


@dataclass(frozen=True)
class Span:
    """Tokens that run together.

    A `frame` has no instruction of its own: a function's head, a label, a bare declaration. A
    `test` is what a branch depends on, and a `condition` joins tests with `&&` and `||`.
    """

    kind: Kind
    ran: Marks | None
    """None in the part of a macro that runs whenever the macro does."""
    block: int
    """It is the same for spans that no branch separates."""
    parent: int
    true: Marks = ()
    false: Marks = ()


@dataclass(frozen=True)
class Plan:
    marks: int
    insertions: tuple[tuple[int, str], ...]
    """Text for each offset, in order. `@17@` stands for the statement that sets mark 17."""
    spans: tuple[Span, ...]
    owners: tuple[int, ...]
    """For each of `c_source.tokens`, its innermost span, or -1 outside code."""
    declared: tuple[int, ...]
    """The tokens that give a name to a function, or to anything outside one."""
