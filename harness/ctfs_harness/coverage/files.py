"""A C file with its marks, numbered as in the whole library, and cut into its top-level items."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ctfs_harness import c_source
from ctfs_harness.c_source import Token
from ctfs_harness.coverage.instrument import CORE
from ctfs_harness.coverage.plan import Marks, Plan, Span
from ctfs_harness.coverage.plans import plans_of
from ctfs_harness.sources import Tree

_LONGEST_TEXT = 200
_NO_PLAN = Plan(0, (), (), (), ())


@dataclass(frozen=True)
class Item:
    """A function, a declaration or a preprocessor line, as indexes of its file's tokens."""

    words: tuple[int, ...]
    is_function: bool


class MarkedFile:
    def __init__(self, path: str, data: bytes, plan: Plan = _NO_PLAN, base: int = 0) -> None:
        self.path, self.data, self.plan, self.base = path, data, plan, base

    @cached_property
    def words(self) -> list[Token]:
        return c_source.tokens(self.data)

    @cached_property
    def declared(self) -> frozenset[int]:
        """The tokens that give something its name."""
        defined = (i + 2 for i in range(len(self.words) - 2) if self.directive_at(i) == b"define")
        return frozenset((*self.plan.declared, *defined))

    @cached_property
    def _lines(self) -> list[bytes]:
        return self.data.split(b"\n")

    def line_text(self, number: int) -> str:
        return " ".join(self._lines[number - 1].decode(errors="replace").split())[:_LONGEST_TEXT]

    def text_at(self, index: int) -> str:
        """The line of a token."""
        return self.line_text(self.words[index].line)

    def words_of(self, item: Item) -> list[Token]:
        return [self.words[index] for index in item.words]

    def directive_at(self, index: int) -> bytes | None:
        """Such as `define`, if this token is the `#` of a preprocessor line."""
        word, *rest = self.words[index : index + 2]
        if word.start != word.directive:
            return None
        return rest[0].text if rest and rest[0].directive == word.directive else b""

    def span_of(self, index: int) -> Span | None:
        if not self.plan.owners:  # Such a file is pasted into another, in a place unknown.
            return Span("unmeasured", (), -1, -1)
        owner = self.plan.owners[index]
        return None if owner < 0 else self.plan.spans[owner]

    def around(self, span: Span) -> Iterator[Span]:
        """`span`, and each that holds it."""
        yield span
        while span.parent >= 0:
            yield (span := self.plan.spans[span.parent])

    def numbered(self, marks: Marks) -> Marks:
        return tuple(self.base + mark for mark in marks)

    def items(self, indexes: Sequence[int]) -> list[Item]:
        """Of these tokens, which must be what a compiler sees."""
        items: list[Item] = []
        held: list[int] = []
        depth, is_function = 0, False
        for place, index in enumerate(indexes):
            word = self.words[index]
            after = self.words[indexes[place + 1]] if place + 1 < len(indexes) else None
            held.append(index)
            if word.directive >= 0:
                alone = self.words[held[0]].directive == word.directive
                ends = alone and (not after or after.directive != word.directive)
            else:
                if word.text == b"{" and not depth:
                    is_function = self._is_head(held[:-1])
                depth += (word.text in (b"{", b"(")) - (word.text in (b"}", b")"))
                ends = depth <= 0 and (word.text == b";" or (word.text == b"}" and is_function))
                if word.text == b")" and not depth and self._is_expansion(held, after):
                    ends = True
            if ends or not after:
                items.append(Item(tuple(held), is_function))
                held, depth, is_function = [], 0, False
        return items

    def names(self, indexes: Sequence[int]) -> list[bytes]:
        return [self.words[index].text for index in indexes if index in self.declared]

    def _is_head(self, indexes: list[int]) -> bool:
        texts = [self.words[index].text for index in indexes if self.words[index].directive < 0]
        return texts[-1:] == [b")"] and b"=" not in texts and bool(self.names(indexes))

    def _is_expansion(self, indexes: list[int], after: Token | None) -> bool:
        """Of a macro that stands for definitions."""
        name, opening = (self.words[index].text for index in (indexes * 2)[:2])
        return name.isupper() and opening == b"(" and not (after and after.text in (b";", b"{"))


def marked_files(ref_impl: Tree, scope: re.Pattern[str] = CORE) -> dict[str, MarkedFile]:
    files = {path: MarkedFile(path, data) for path, data in ref_impl.items()}
    base = 0
    for path, plan in plans_of(ref_impl, scope).items():
        files[path] = MarkedFile(path, ref_impl[path], plan, base)
        base += plan.marks
    return files
