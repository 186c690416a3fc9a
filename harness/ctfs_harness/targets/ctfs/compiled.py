"""Which text of ref-impl/ is in the ctFS that a campaign runs.

The compiler is asked. Each file is cut into stretches at its `#if`, `#else` and `#endif` lines, and
each stretch opens with a pragma that names it. Those that come out of the preprocessor were
compiled. A stretch counts only if the build that users link has it too: what the recorded build
alone has says nothing of theirs.
"""

import functools
import os
import re
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ctfs_harness import c_source, native, processes, sources
from ctfs_harness.c_source import Token
from ctfs_harness.coverage.listing import list_code
from ctfs_harness.coverage.plans import remembered
from ctfs_harness.errors import CannotRunError
from ctfs_harness.schema.code import CodeMap, unpack
from ctfs_harness.sources import Tree

_RECORDER = sources.source_root() / "crashgen/record/builtin"

_AS_SHIPPED = ("-std=gnu11", "-O2", "-DNDEBUG", "-D_GNU_SOURCE")
_AS_RECORDED = (*_AS_SHIPPED, "-fsanitize=thread", f"-include{_RECORDER}/prelude.h")

_CONDITIONAL = re.compile(rb"(if|elif|else|endif)(?:n?def)?")
_PRAGMA = re.compile(r"^#pragma ctfs_stretch (\d+) (\d+)$", re.MULTILINE)


def code_map(tree: Tree) -> CodeMap:
    """The lines of the recorded build, with the marks that a worker reports for them."""
    return unpack(packed_code_map(tree))


def packed_code_map(tree: Tree) -> str:
    """It needs no compiler."""

    def make() -> str:
        with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as name:
            _write(dict.fromkeys(tree, b""), Path(name))
            includes, units = (
                [os.path.relpath(path, name) for path in paths] for paths in _core(Path(name))
            )
        return list_code(tree, units, includes).pack()

    rule = (_RECORDER / "ctfs_core.cmake").read_bytes()
    return remembered(sources.tree_digest({**tree, "": rule}), str, make)


def compiled_stretches(tree: Tree) -> dict[str, frozenset[int]]:
    """For each file that is compiled, the numbers of those of its stretches that are."""
    paths = [path for path, data in sorted(tree.items()) if b"\0" not in data]
    labelled = {path: _labelled(number, tree[path]) for number, path in enumerate(paths)}

    def ask() -> set[tuple[int, int]]:
        with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as name:
            _write(labelled, Path(name))
            includes, units = _core(Path(name))
            inputs = [*(f"-I{each}" for each in includes), *units]
            return _preprocess([*_AS_SHIPPED, *inputs]) & _preprocess([*_AS_RECORDED, *inputs])

    # Few edits touch the preprocessor's lines, so most find the answer in the cache.
    trees = map(sources.tree_digest, (labelled, sources.read_tree(_RECORDER)))
    key = " ".join([*trees, *_AS_RECORDED, *native.toolchain()])
    seen = remembered(key, set[tuple[int, int]], ask)
    return {
        path: frozenset(place for file, place in seen if file == number)
        for number, path in enumerate(paths)
        if (number, 0) in seen
    }


def sort_tokens(words: Sequence[Token], seen: frozenset[int]) -> tuple[list[int], list[int]]:
    """Those that are compiled, and those that are not. No build has what is under `#if 0`."""
    conditionals = {line[0].start: line for line in _conditionals(words)}
    inside: list[int] = []
    outside: list[int] = []
    dead: list[bool] = []  # for each `#if` that is open
    place = 0
    for index, word in enumerate(words):
        if line := conditionals.get(word.start):
            place += 1
            if not line[1].text.startswith(b"if") and dead:
                dead.pop()
            if line[1].text != b"endif":
                dead.append([each.text for each in line[1:]] == [b"if", b"0"])
        if place in seen:
            inside.append(index)
        elif not any(dead):
            outside.append(index)
    return inside, outside


def _conditionals(words: Sequence[Token]) -> list[list[Token]]:
    lines = c_source.directives(words)
    return [line for line in lines if line[1:] and _CONDITIONAL.fullmatch(line[1].text)]


@functools.lru_cache(maxsize=1024)
def _labelled(number: int, data: bytes) -> bytes:
    """Only the preprocessor's lines decide what is compiled, so the rest is left out."""
    lines, place = [b"#pragma ctfs_stretch %d 0" % number], 0
    for line in c_source.directives(c_source.tokens(data)):
        lines.append(data[line[0].start : line[-1].end])
        if _conditionals(line):
            lines.append(b"#pragma ctfs_stretch %d %d" % (number, place := place + 1))
    return b"\n".join([*lines, b""])


def _write(tree: Tree, folder: Path) -> None:
    for path, data in tree.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


def _core(folder: Path) -> tuple[list[str], list[str]]:
    """The include folders and the sources that the recorded build takes from a copy."""
    rule = _RECORDER / "ctfs_core.cmake"
    argv = [native.build_tool("cmake"), f"-DCTFS_REF_IMPL_DIR={folder}", "-P", str(rule)]
    done = processes.run(argv, timeout=60)
    if done.returncode:
        raise CannotRunError(f"cannot list ctFS's sources: {done.stderr}")
    includes, _, units = done.stdout.removesuffix("\n").partition("\n")
    return includes.split(";"), units.split(";")


def _preprocess(arguments: list[str]) -> set[tuple[int, int]]:
    """A unit that does not compile gives what it can. The build that follows says what is wrong."""
    compiler = [*native.compiler("CC"), *shlex.split(os.environ.get("CFLAGS", ""))]
    output = processes.run([*compiler, "-E", "-P", "-w", *arguments], timeout=600).stdout
    return {(int(number), int(place)) for number, place in _PRAGMA.findall(output)}
