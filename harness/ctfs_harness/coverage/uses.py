"""Which marks show that a macro, a constant, a type or a table was used.

They are those of the code that names it, or that names another declaration which does. Names are
matched as words, without scopes but for that of a `.c` file.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from ctfs_harness import c_source
from ctfs_harness.coverage.files import Item, MarkedFile
from ctfs_harness.coverage.plan import Marks

_Mention = tuple[MarkedFile, Item, int]


class Uses:
    def __init__(self, files: Mapping[str, MarkedFile], compiled: Mapping[str, Sequence[int]]):
        """`compiled` has the tokens of each file that are in the build."""
        self._files, self._compiled = files, compiled
        self._known: dict[tuple[str, tuple[bytes, ...]], Marks | None] = {}

    def of_token(self, file: MarkedFile, item: Item, index: int | None) -> Marks | None:
        """Of what a token helps to declare, or with no token of the whole item.

        None if only the compiler makes use of it, as in `#if` or `static_assert`.
        """
        if not is_run_time(file, item):
            return None
        key = (self._scope(file, item), tuple(self._names(file, item, index)))
        if key not in self._known:
            self._known[key] = self._follow(*key)
        return self._known[key]

    def is_mentioned(self, name: bytes) -> bool:
        return name in self._mentions

    @cached_property
    def _mentions(self) -> dict[bytes, list[_Mention]]:
        found = defaultdict(list)
        for path, indexes in self._compiled.items():
            file = self._files[path]
            for item in file.items(indexes):
                for index in item.words:
                    is_use = index not in file.declared or item.is_function
                    if is_use and c_source.is_name(text := file.words[index].text):
                        found[text].append((file, item, index))
        return dict(found)

    def _follow(self, scope: str, names: Iterable[bytes]) -> Marks | None:
        marks: set[int] = set()
        seen = {(scope, name) for name in names}
        ahead = list(seen)
        compiler_uses = code_uses = False
        while ahead:
            scope, name = ahead.pop()
            for file, item, index in self._mentions.get(name, ()):
                if scope not in ("", file.path):
                    continue
                if (span := file.span_of(index)) and span.ran is not None:
                    marks.update(file.numbered(span.ran))
                    code_uses = True
                elif is_run_time(file, item):
                    inner = self._scope(file, item)
                    more = {(inner, each) for each in self._names(file, item, index)} - seen
                    seen |= more
                    ahead += more
                else:
                    compiler_uses = True
        return None if compiler_uses and not code_uses else tuple(sorted(marks))

    def _names(self, file: MarkedFile, item: Item, index: int | None) -> list[bytes]:
        """Those of the token's own member or enumerator, if anything uses them. Or else all."""
        if file.directive_at(item.words[0]) == b"undef":
            return [file.words[item.words[-1]].text]
        for member in _members(file, item):
            if index in member:
                dot, name = (file.words[each].text for each in (member * 2)[:2])
                own = [name] if dot == b"." else file.names(member)
                if any(self._is_used_outside(each, item) for each in own):
                    return own
        return file.names(item.words)

    def _is_used_outside(self, name: bytes, item: Item) -> bool:
        return any(user != item for _, user, _ in self._mentions.get(name, ()))

    @staticmethod
    def _scope(file: MarkedFile, item: Item) -> str:
        """The file to which its names are private, if any."""
        texts = [file.words[index].text for index in item.words]
        private = texts[0] in (b"#", b"static", b"typedef") or texts[-2:] == [b"}", b";"]
        exported = b"=" in texts and texts[0] not in (b"#", b"static", b"enum")
        return file.path if file.path.endswith(".c") and private and not exported else ""


def is_run_time(file: MarkedFile, item: Item) -> bool:
    """Whether it can have a bearing on what runs, other than by what is compiled."""
    directive = file.directive_at(item.words[0])
    if directive is not None:
        return directive in (b"define", b"undef")
    return file.words[item.words[0]].text not in (b"static_assert", b"_Static_assert", b";")


def _members(file: MarkedFile, item: Item) -> Iterator[list[int]]:
    """What stands between braces, cut at commas and semicolons."""
    member: list[int] = []
    braces = brackets = 0
    for index in item.words:
        text = file.words[index].text
        brackets += (text == b"(") - (text == b")")
        if braces and text not in (b"{", b"}"):
            member.append(index)
        if member and not brackets and text in (b",", b";", b"{", b"}"):
            yield member
            member = []
        braces += (text == b"{") - (text == b"}")
