"""What a campaign must be seen to do before an edit of a C file counts as tested.

- A new or changed token must have run.
- A test that holds one must have been both true and false, and so must a condition whose `&&` or
  `||` changed. Or a bound that no workload reaches, as in `ino && ino < 1024`, would pass.
- Where tokens were deleted, the rest of their block must have run. If none of it is left, as when
  `if (rare) flush();` goes, the baseline must have run them under the same workloads.
- A changed declaration or macro must be used by code that ran.
- Code that moved must have been tried on the ways that it moved past: see `moves`.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ctfs_harness.coverage.difference import matches, phrases
from ctfs_harness.coverage.files import Item, MarkedFile
from ctfs_harness.coverage.moves import needs_of_moves
from ctfs_harness.coverage.plan import Marks
from ctfs_harness.coverage.uses import Uses
from ctfs_harness.schema.code import NOT_MEASURED, Need

_NEVER_RAN = "has code that did not run in a crashed call or a recovery"
_ONE_WAY = "has a condition that was never {} in a crashed call or a recovery"
_UNUSED = "is used by nothing that ran in a crashed call or a recovery"
_PLACE = "lost code at a place that did not run in a crashed call or a recovery"
_GONE = "lost code that these workloads do not crash in the baseline, or only one way"

_NOTHING = Item((), False)
_ALIKE = 0.6


@dataclass(frozen=True)
class Side:
    """A file before or after, and those of its tokens that are compared."""

    file: MarkedFile
    indexes: Sequence[int]


def needs_of(old: Side, new: Side, uses: Uses) -> tuple[set[Need], set[int]]:
    """With the lines that changed. Deleted code counts at the line that follows it."""
    needs: set[Need] = set()
    lines: set[int] = set()
    for was, now, line in _pairs(old, new):
        edit = _Edit(old.file, was, new.file, now, line)
        for index in set(now.words) - set(edit.kept.values()):
            lines.add(new.file.words[index].line)
            needs.update(_of_token(new.file, now, index, uses))
        for index in set(was.words) - set(edit.kept):
            lines.add(edit.place(index))
            needs.update(edit.of_deleted(index, uses))
        for need in needs_of_moves(old.file, was, new.file, now, edit.kept):
            lines.add(need.line)
            needs.add(need)
    return needs, lines


def changed_lines(old: Side, new: Side) -> dict[int, str]:
    """With no regard for what they mean. Each has its text, or the text that it lost."""
    was, now = (Item(tuple(side.indexes), False) for side in (old, new))
    edit = _Edit(old.file, was, new.file, now, 1)
    gone = sorted(set(was.words) - set(edit.kept), reverse=True)
    lines = {edit.place(index): old.file.text_at(index) for index in gone}
    added = set(now.words) - set(edit.kept.values())
    return lines | {new.file.words[index].line: new.file.text_at(index) for index in added}


def _pairs(old: Side, new: Side) -> Iterator[tuple[Item, Item, int]]:
    """The items that differ, before and after, and the line at which the old one would be."""
    olds, news = old.file.items(old.indexes), new.file.items(new.indexes)
    by_text = defaultdict(list)
    for item in news:
        by_text[phrases(new.file.words_of(item))].append(item)
    partner = {}
    for item in olds:
        if same := by_text[phrases(old.file.words_of(item))]:
            partner[item] = same.pop(0)
    unchanged = set(partner)
    spare = sorted((item for same in by_text.values() for item in same), key=lambda i: i.words)
    for alike in (_shares_a_name, _was_renamed):
        for item in olds:
            fits = (each for each in spare if alike(old.file, item, new.file, each))
            if item not in partner and (found := next(fits, None)):
                partner[item] = found
                spare.remove(found)
    line = new.file.words[-1].line if new.file.words else 1
    for item in reversed(olds):
        if item in partner:
            line = new.file.words[partner[item].words[0]].line
        if item not in unchanged:
            yield item, partner.get(item, _NOTHING), line
    yield from ((_NOTHING, item, 1) for item in spare)


def _shares_a_name(old: MarkedFile, was: Item, new: MarkedFile, now: Item) -> bool:
    names = set(old.names(was.words)) & set(new.names(now.words))
    return was.is_function == now.is_function and bool(names)


def _was_renamed(old: MarkedFile, was: Item, new: MarkedFile, now: Item) -> bool:
    if not (was.is_function and now.is_function):
        return False
    ours, theirs = set(phrases(old.words_of(was))), set(phrases(new.words_of(now)))
    return len(ours & theirs) >= _ALIKE * len(ours | theirs)


def _conditions(file: MarkedFile, index: int) -> Iterator[tuple[Marks, str]]:
    """For a token in code."""
    innermost = file.span_of(index)
    assert innermost and innermost.ran is not None
    yield file.numbered(innermost.ran), _NEVER_RAN if innermost.ran else NOT_MEASURED
    for span in file.around(innermost) if innermost.ran else ():
        if span.kind == "test" or (span.kind == "condition" and span is innermost):
            yield file.numbered(span.true), _ONE_WAY.format("true")
            yield file.numbered(span.false), _ONE_WAY.format("false")


def _is_code(file: MarkedFile, index: int) -> bool:
    span = file.span_of(index)
    return span is not None and span.ran is not None


def _of_token(file: MarkedFile, item: Item, index: int, uses: Uses) -> Iterator[Need]:
    line, text = file.words[index].line, file.text_at(index)
    if _is_code(file, index):
        for marks, why in _conditions(file, index):
            yield Need(file.path, line, why, text, marks)
    elif (used := uses.of_token(file, item, index)) is not None:
        yield Need(file.path, line, _UNUSED if file.names(item.words) else NOT_MEASURED, text, used)


class _Edit:
    """Of one item."""

    def __init__(self, old: MarkedFile, was: Item, new: MarkedFile, now: Item, line: int) -> None:
        self._old, self._was, self._new, self._now, self._line = old, was, new, now, line
        pairs = matches(old.words_of(was), new.words_of(now))
        self.kept = {was.words[i]: now.words[j] for i, j in pairs}
        self._kept_in_order = sorted(self.kept)

    def place(self, deleted: int) -> int:
        """The line that it was taken from, if some of that is left, or else the next."""
        at = bisect_left(self._kept_in_order, deleted)
        near = self._kept_in_order[max(at - 1, 0) : at + 1]
        line = self._old.words[deleted].line
        near += [index for index in near if self._old.words[index].line == line]
        return self._new.words[self.kept[near[-1]]].line if near else self._line

    def of_deleted(self, index: int, uses: Uses) -> Iterator[Need]:
        old, new = self._old, self._new
        need = Need(new.path, self.place(index), _UNUSED, old.text_at(index))
        if not _is_code(old, index):
            if (marks := self._uses_of_deleted(index, uses)) is not None:
                yield replace(need, marks=marks)
        elif (witness := self._witness(index)) is None:
            for marks, _ in _conditions(old, index):
                yield replace(need, why=_GONE, marks=marks, in_baseline=True)
        else:
            for marks, why in _conditions(new, witness):
                if why == _NEVER_RAN:
                    yield replace(need, why=_PLACE, marks=marks)
                else:
                    yield Need(new.path, new.words[witness].line, why, new.text_at(witness), marks)

    def _uses_of_deleted(self, index: int, uses: Uses) -> Marks | None:
        if not self._now.words:
            # If the name is still there, it now means something else.
            if any(map(uses.is_mentioned, self._old.names(self._was.words))):
                return uses.of_token(self._old, self._was, None)
            return None
        line = self._old.words[index].line
        beside = (j for i, j in self.kept.items() if self._old.words[i].line == line)
        return uses.of_token(self._new, self._now, next(beside, None))

    def _witness(self, deleted: int) -> int | None:
        """A token that is left of its block: the next, or else the last."""
        span = self._old.span_of(deleted)
        assert span
        block = [
            index
            for index in self._was.words
            if (other := self._old.span_of(index)) and other.block == span.block
        ]
        left = [
            index
            for index in block
            if index in self.kept
            and (other := self._new.span_of(self.kept[index]))
            and other.ran is not None
            and (other.kind == span.kind or not (other.true or span.true))
        ]
        # A few tokens that another test has too do not make it the same test.
        if not left or not span.ran or (span.kind == "test" and 2 * len(left) <= len(block)):
            return None
        # A block's closing brace stands for its beginning.
        after = (i for i in left if i > deleted and self._old.words[i].text != b"}")
        before = (i for i in reversed(left) if i < deleted)
        return self.kept[next(after, next(before, left[0]))]
