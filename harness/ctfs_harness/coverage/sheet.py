"""A C file's tokens, with the marks and spans that have been put down on them so far."""

from bisect import bisect_left
from itertools import count
from typing import NamedTuple

from tree_sitter import Node

from ctfs_harness import c_source
from ctfs_harness.c_source import Token
from ctfs_harness.coverage.plan import LEFT_PLAIN, Kind, Marks, Span


class UnsafeError(Exception):
    """A mark here could change what the code does."""


class Way(NamedTuple):
    """How control gets somewhere."""

    ran: Marks | None
    block: int


class Sheet:
    def __init__(self, data: bytes) -> None:
        self.words = c_source.tokens(data)
        self.starts = [word.start for word in self.words]
        self.owners = [-1] * len(self.words)
        self.spans: list[Span] = []
        self.insertions: list[tuple[int, str]] = []
        self.marks = LEFT_PLAIN + 1
        self.data = data
        self._blocks = count()
        self.shift = 0  # from a node's offsets to the file's
        self.limits = (0, len(data))  # those of a macro's body, while in one

    def mark_after(self, node: Node) -> Way:
        mark = self.new_mark()
        self.insert(node.end_byte, f"@{mark}@")
        return self.way((mark,))

    def mark_before(self, node: Node, alone: bool = False) -> Way:
        """With `alone`, the mark and the statement must stay one statement."""
        if not (indexes := self.indexes(node)):
            return self.way(None)  # the body of a loop that is a macro
        if node.type == "compound_statement":
            return self.mark_after(node.children[0])
        mark, first = self.new_mark(), self._first_word(indexes[0])
        offset = self.words[first].start
        while self._is_pragma(self.words[first - 1]):  # It must stay next to its loop.
            first = bisect_left(self.starts, self.words[first - 1].directive)
            offset = self.words[first - 1].end
        # After an #else, what looks like the next statement may be the body of an `if`.
        alone |= self.after_directive(node) and node.type != "declaration"
        text = f" if (({{@{mark}@ 0;}})); else " if alone else f"@{mark}@"
        self.insertions.append((offset, text))
        return self.way((mark,))

    def _first_word(self, index: int) -> int:
        """A statement may begin with attributes, which the tree does not have."""
        while (word := self.words[index - 1]).start >= self.limits[0]:
            opening = index - 1
            if word.text == b")":
                depth = 1
                while depth and opening:
                    opening -= 1
                    depth += (self.words[opening].text == b")") - (self.words[opening].text == b"(")
                opening -= 1
            if self.words[opening].text not in c_source.LEFT_OUT:
                break
            index = opening
        return index

    def _is_pragma(self, word: Token) -> bool:
        if word.directive < self.limits[0]:
            return False
        return self.data[word.directive + 1 : word.end].lstrip().startswith(b"pragma")

    def after_directive(self, node: Node) -> bool:
        first = self._first_word(self.indexes(node)[0])
        return self.words[first - 1].directive != self.words[first].directive

    def span(self, node: Node, kind: Kind, way: Way) -> int:
        indexes, place = self.indexes(node), len(self.spans)
        self.spans.append(Span(kind, *way, self.owners[indexes[0]] if indexes else -1))
        self.owners[indexes.start : indexes.stop] = [place] * len(indexes)
        return place

    def way(self, ran: Marks | None) -> Way:
        return Way(ran, next(self._blocks))

    def new_mark(self) -> int:
        self.marks += 1
        return self.marks - 1

    def insert(self, offset: int, text: str) -> None:
        if not self.limits[0] <= offset + self.shift <= self.limits[1]:
            raise UnsafeError
        self.insertions.append((offset + self.shift, text))

    def indexes(self, node: Node) -> range:
        start = max(node.start_byte + self.shift, self.limits[0])
        end = min(node.end_byte + self.shift, self.limits[1])
        return range(bisect_left(self.starts, start), bisect_left(self.starts, end))

    def texts(self, node: Node) -> list[bytes]:
        return [self.words[index].text for index in self.indexes(node)]

    def text(self, node: Node) -> bytes:
        return self.data[node.start_byte + self.shift : node.end_byte + self.shift]
