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
_STORING = re.compile(rb"pm_(flush|stream\w*|store64|copy|zero)|tx_set")
_NO_CODE = {b"{", b"}", b"(", b")", b";", b"do", b"else"}


def list_code(ref_impl: Tree, units: Iterable[str], includes: Sequence[str]) -> CodeMap:
    """Of the files in `units` and their headers, which are looked for in `includes`."""
    marked = marked_files(ref_impl)
    files = [marked[path] for path in sorted(with_headers(ref_impl, units, includes))]
    storing = _storing_names(files)
    return CodeMap(tuple(_listed(file, storing) for file in files))


def _storing_names(files: Sequence[MarkedFile]) -> set[bytes]:
    """The functions, macros and pointers to functions through which a store can be reached."""
    callers: dict[bytes, set[bytes]] = defaultdict(set)
    for file in files:
        texts = [word.text for word in file.words]
        for item in file.items(_code_indexes(file)):
            if item.is_function or file.directive_at(item.words[0]) == b"define":
                for index in item.words:
                    if texts[index + 1 : index + 2] in ([b"("], [b","]):
                        callers[texts[index]].update(file.names(item.words)[:1])
        for index in range(len(texts) - 4):
            dot, member, equals, function, end = texts[index : index + 5]
            if dot in (b".", b"->") and equals == b"=" and end in (b",", b";", b"}"):
                callers[function].add(member)
    storing = set(filter(_STORING.fullmatch, callers))
    ahead = list(storing)
    while ahead:
        more = callers[ahead.pop()] - storing
        storing |= more
        ahead += more
    return storing


def _code_indexes(file: MarkedFile) -> list[int]:
    code = {word.start for word in c_source.code_of(file.words)}
    return [i for i, word in enumerate(file.words) if word.directive >= 0 or word.start in code]


def _listed(file: MarkedFile, storing: set[bytes]) -> SourceFile:
    parts: dict[int, dict[Marks, None]] = defaultdict(dict)
    tests: dict[Marks, int] = {}
    functions: dict[int, bytes] = {}
    stores = set()
    for item in file.items(_code_indexes(file)):
        name = b"".join(file.names(item.words)[:1])
        for index in item.words:
            word, span = file.words[index], file.span_of(index)
            if not span or span.ran is None or span.kind == "frame" or word.text in _NO_CODE:
                continue
            parts[word.line][file.numbered(span.ran)] = None
            functions[word.line] = name
            for test in file.around(span):
                if test.kind == "test":
                    tests.setdefault(file.numbered(test.true + test.false), word.line)
            after = file.words[min(index + 1, item.words[-1])].text
            if word.text in storing and after in (b"(", b","):
                stores.add(word.line)
    branches: dict[int, Marks] = defaultdict(tuple)
    for marks, number in tests.items():
        branches[number] += marks
    lines = tuple(
        Line(n, tuple(parts[n]), branches[n], n in stores, functions[n].decode(errors="replace"))
        for n in sorted(parts)
    )
    left_plain = file.numbered((LEFT_PLAIN,) if file.plan.marks else ())
    return SourceFile(file.path, file.data.decode(errors="replace"), lines, left_plain)
