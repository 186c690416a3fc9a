"""Says which marks stand for each line of the recorded build."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ctfs_harness import c_source
from ctfs_harness.coverage.files import MarkedFile, marked_files
from ctfs_harness.coverage.instrument import with_headers
from ctfs_harness.coverage.plan import LEFT_PLAIN, Marks
from ctfs_harness.schema.code import CodeMap, Line, SourceFile
from ctfs_harness.sources import Tree

# A plain store is of no use until it is flushed, so its block has one of these too.
_STORING = re.compile(rb"pm_(flush|drain|stream\w*|store64|copy|zero)|tx_set")
# Taking any lock may repair what a dead process left. That does not make it a store.
_REPAIRS = {b"repair", b"embedded_lock"}
_NO_CODE = {b"{", b"}", b"(", b")", b";", b"do", b"else"}


def list_code(ref_impl: Tree, units: Iterable[str], includes: Sequence[str]) -> CodeMap:
    """Of the files in `units` and their headers, which are looked for in `includes`."""
    marked = marked_files(ref_impl)
    files = [marked[path] for path in sorted(with_headers(ref_impl, units, includes))]
    storing = _storing_names(files)
    return CodeMap(tuple(_listed(file, storing) for file in files))


def _storing_names(files: Sequence[MarkedFile]) -> set[bytes]:
    """The functions, macros and pointers to functions through which a store can be reached."""
    items = [(file, item) for file in files for item in file.items(_code_indexes(file))]
    functions = {name for f, item in items if item.is_function for name in f.names(item.words)}
    callers: dict[bytes, set[bytes]] = defaultdict(set)
    for file, item in items:
        texts = [word.text for word in file.words_of(item)]
        has_body = item.is_function or file.directive_at(item.words[0]) == b"define"
        caller = file.names(item.words)[:1] if has_body else []
        for at, text in enumerate(texts[:-1]):
            is_called = texts[at + 1] == b"("
            if is_called or text in functions:
                is_member = not is_called and at > 2 and texts[at - 1] == b"="
                callers[text].update([texts[at - 2]] if is_member else caller)
    storing = set(filter(_STORING.fullmatch, callers))
    ahead = list(storing)
    while ahead:
        more = callers[ahead.pop()] - storing - _REPAIRS
        storing |= more
        ahead += more
    return storing


def _code_indexes(file: MarkedFile) -> list[int]:
    code = {word.start for word in c_source.code_of(file.words)}
    return [i for i, word in enumerate(file.words) if word.directive >= 0 or word.start in code]


def _listed(file: MarkedFile, storing: set[bytes]) -> SourceFile:
    parts: dict[int, dict[Marks, None]] = defaultdict(dict)
    tests: dict[Marks, int] = {}
    owners: dict[int, bytes] = {}
    stores = set()
    for item in file.items(_code_indexes(file)):
        name = b"".join(file.names(item.words)[:1])
        for index in item.words:
            word, span = file.words[index], file.span_of(index)
            if not span or span.ran is None or span.kind == "frame" or word.text in _NO_CODE:
                continue
            parts[word.line][file.numbered(span.ran)] = None
            owners[word.line] = name
            for test in file.around(span):
                if test.kind == "test":
                    tests.setdefault(file.numbered(test.true + test.false), word.line)
            after = file.words[min(index + 1, item.words[-1])].text
            # A function may be named without a call, but a variable may have a member's name.
            if word.text in storing and (after == b"(" or b"_" in word.text):
                stores.add(word.line)
    branches: dict[int, Marks] = defaultdict(tuple)
    for marks, number in tests.items():
        branches[number] += marks
    lines = tuple(
        Line(n, tuple(parts[n]), branches[n], n in stores, owners[n].decode(errors="replace"))
        for n in sorted(parts)
    )
    left_plain = file.numbered((LEFT_PLAIN,) if file.plan.marks else ())
    return SourceFile(file.path, file.data.decode(errors="replace"), lines, left_plain)
