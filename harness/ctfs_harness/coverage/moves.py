"""What must be seen before code that moved within a function counts as tested.

A statement does at its new place what it did at the old, except on a way that leads through only
one of them. So that it ran shows little: every such way must have been taken. They part at

- each test between the two places, as when a fence moves below `if (err) return err;`;
- each `if`, loop or `switch` that holds one place and not the other, as when a brace moves;
- each label between the two places, and each that moved itself.
"""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

from ctfs_harness import c_source
from ctfs_harness.coverage.difference import phrases
from ctfs_harness.coverage.files import Item, MarkedFile
from ctfs_harness.coverage.plan import Marks
from ctfs_harness.schema.code import Need

_HEADS = (b"if", b"else", b"for", b"while", b"do", b"switch")
_CASES = (b"case", b"default")

_Way = tuple[Marks, str]
"""With what to say if it was not taken."""


def needs_of_moves(
    old: MarkedFile, was: Item, new: MarkedFile, now: Item, kept: Mapping[int, int]
) -> Iterator[Need]:
    """Of one function or macro. `kept` has the new index of each token that stayed."""
    if not (old.plan.owners and new.plan.owners and was.words and now.words):
        return
    before, after = _Body(old, was), _Body(new, now)
    first: dict[_Way, int] = {}
    arrived = set(range(len(after.parts)))
    for source, place, between in _journeys(before, after):
        if between is None:
            arrived.discard(place)
        if not after.is_statement(place):
            continue
        ways = [way for part in between or () for way in after.ways_at(part)]
        held = {(kept.get(head), arm) for head, arm in before.holders(source)}
        for head, _ in held.symmetric_difference(after.holders(place)):
            ways += after.ways_of(head) if head is not None else ()
        for way in ways:
            first.setdefault(way, after.parts[place][0])
    for place in sorted(arrived):
        for way in after.jumps_to(place):
            first.setdefault(way, after.parts[place][0])
    for (marks, what), index in first.items():
        why = f"has moved, and {what} in a crashed call or a recovery"
        yield Need(new.path, new.words[index].line, why, new.text_at(index), new.numbered(marks))


def _journeys(before: "_Body", after: "_Body") -> Iterator[tuple[int, int, range | None]]:
    """Each part's number before and after, and the parts that it passed. None if it stayed."""
    lost: dict[int, range] = {}
    gained: list[int] = []
    matcher = SequenceMatcher(None, before.texts, after.texts, autojunk=False)
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        olds, news = range(start, end), range(new_start, new_end)
        if kind == "equal":
            yield from ((i, j, None) for i, j in zip(olds, news, strict=True))
            continue
        spare = list(filter(after.is_statement, news))
        for i in filter(before.is_statement, olds):
            edited = next((j for j in spare if after.gist(j) == before.gist(i)), None)
            if edited is None:
                lost[i] = news
            else:
                spare.remove(edited)
                yield i, edited, range(0)
        gained += spare
    for i, gap in lost.items():
        same = [j for j in gained if after.texts[j] == before.texts[i]]
        for j in same or [j for j in gained if after.gist(j) == before.gist(i)]:
            yield i, j, range(gap.stop, j) if j >= gap.stop else range(j + 1, gap.start)


class _Body:
    """An item in parts: statements, the heads of statements, braces and labels."""

    def __init__(self, file: MarkedFile, item: Item) -> None:
        self._file = file
        words = file.words_of(item)
        if words[0].directive >= 0:
            words = [word._replace(directive=-1) for word in words]
        self.texts = phrases(words)
        bounds = pairwise([0, *accumulate(map(len, self.texts))])
        self.parts: list[Sequence[int]] = [item.words[start:end] for start, end in bounds]
        # Spans go by their numbers here, as those of two statements may be equal.
        self._spans, self._owners = file.plan.spans, file.plan.owners
        self._first = {self._owners[i]: i for i in reversed(item.words) if self._owners[i] >= 0}

    def is_statement(self, part: int) -> bool:
        span = self._file.span_of(self.parts[part][0])
        is_code = span is not None and span.kind not in ("frame", "unmeasured")
        return is_code and self.texts[part][0] not in (*_HEADS, b"{", b"}", b";", b"#")

    def gist(self, part: int) -> tuple[bytes, ...]:
        """What a statement is known by if it is edited too: what it calls, or what it sets."""
        texts = self.texts[part]
        for name, following in pairwise(texts):
            if following == b"(" and c_source.is_name(name):
                return (name,)
        return texts[: texts.index(b"=")] if b"=" in texts else texts

    def holders(self, part: int) -> Iterator[tuple[int, bytes]]:
        """The keyword of each branch or loop around it. An `else` goes by its `if`."""
        for span in self._around(self._owners[self.parts[part][0]]):
            if (word := self._keyword(span)) in _HEADS:
                head = self._spans[span].parent if word == b"else" else span
                yield self._first.get(head, self._first[span]), word

    def ways_of(self, head: int) -> Iterator[_Way]:
        """Those between which the branch or loop with this keyword chooses."""
        for span in self._first:
            is_case = self._keyword(span) in _CASES
            if is_case:
                choosers = (s for s in self._around(span) if self._keyword(s) == b"switch")
            else:
                choosers = (s for s in self._around(span) if not self._spans[s].true)
            if next(choosers, None) == self._owners[head]:
                yield from self._arrival(span) if is_case else self._outcomes(span)

    def ways_at(self, part: int) -> Iterator[_Way]:
        """Those that part or join there."""
        yield from self.jumps_to(part)
        for span in {self._owners[index] for index in self.parts[part]} - {-1}:
            yield from (self._arrival if self._keyword(span) in _CASES else self._outcomes)(span)

    def jumps_to(self, part: int) -> Iterator[_Way]:
        if self.texts[part][1:] == (b":",):
            for texts, indexes in zip(self.texts, self.parts, strict=True):
                span = self._owners[indexes[0]]
                if span >= 0 and texts[:2] == (b"goto", self.texts[part][0]):
                    yield from self._arrival(span)

    def _around(self, span: int) -> Iterator[int]:
        while span >= 0:
            yield span
            span = self._spans[span].parent

    def _keyword(self, span: int) -> bytes:
        return self._file.words[self._first[span]].text if span in self._first else b""

    def _line(self, span: int) -> int:
        return self._file.words[self._first[span]].line

    def _outcomes(self, span: int) -> Iterator[_Way]:
        if (test := self._spans[span]).kind == "test":
            for marks, outcome in ((test.true, "true"), (test.false, "false")):
                yield marks, f"the condition at line {self._line(span)} was never {outcome}"

    def _arrival(self, span: int) -> Iterator[_Way]:
        if marks := self._spans[span].ran:
            word = self._keyword(span).decode(errors="replace")
            yield marks, f"the {word} at line {self._line(span)} did not run"
