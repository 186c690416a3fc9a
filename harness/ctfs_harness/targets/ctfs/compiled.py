"""Which text of ref-impl/ is in the ctFS that a campaign runs.

The compiler is asked. Each file is cut into stretches at its `#if`, `#else` and `#endif` lines, and
each stretch opens with a pragma that names it. Those that come out of the preprocessor were
compiled. A stretch counts only if the build that users link has it too: what the recorded build
alone has says nothing of theirs.
"""

import os
import re
import shlex
import tempfile
from pathlib import Path

from ctfs_harness import native, processes, sources
from ctfs_harness.errors import CannotRunError
from ctfs_harness.sources import Tree

_RECORDER = sources.source_root() / "crashgen/record/builtin"
_CORE_RULE = _RECORDER / "ctfs_core.cmake"
# Only a binary recorder can be pmemcheck, and listen.
_PRIMITIVES = ("libctu/host/pmemcheck.c",)

_AS_SHIPPED = ("-std=gnu11", "-O2", "-DNDEBUG", "-D_GNU_SOURCE")
_AS_RECORDED = (*_AS_SHIPPED, "-fsanitize=thread", f"-include{_RECORDER}/prelude.h")

_LITERAL_OR_COMMENT = re.compile(
    rb"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL
)
_CONDITIONAL = re.compile(rb"#\s*(if|elif|else|endif)(?:n?def)?\b")
_NEVER = re.compile(rb"#\s*if\s+0")
_PRAGMA = re.compile(r"^#pragma ctfs_stretch (\d+) (\d+)$", re.MULTILINE)

_Stretch = list[bytes]
"""Lines of code. In all but a file's first stretch, the first is the conditional that opens it."""


def left_out(tree: Tree, binary: bool = False) -> dict[str, list[bytes]]:
    """For each file that is compiled, those of its lines that are not, with their conditionals."""
    files = {path: _stretches(data) for path, data in tree.items() if b"\0" not in data}
    with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as name:
        folder = Path(name)
        for number, (path, stretches) in enumerate(files.items()):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(_marked(number, stretches))
        inputs = _core_inputs(folder)
        if binary:
            inputs += [str(folder / path) for path in _PRIMITIVES if path in files]
        seen = _preprocess([*_AS_SHIPPED, *inputs])
        if not binary:
            seen &= _preprocess([*_AS_RECORDED, *inputs])
    return {
        path: _unseen(stretches, {place for file, place in seen if file == number})
        for number, (path, stretches) in enumerate(files.items())
        if (number, 0) in seen
    }


def has_conditionals(data: bytes) -> bool:
    return len(_stretches(data)) > 1


def _stretches(data: bytes) -> list[_Stretch]:
    joined = re.sub(rb"\\\r?\n", b"", data.removeprefix(b"\xef\xbb\xbf"))
    code = _LITERAL_OR_COMMENT.sub(lambda match: match[1] or b" ", joined)
    stretches: list[_Stretch] = [[]]
    for line in filter(None, map(bytes.strip, code.splitlines())):
        if _CONDITIONAL.match(line):
            stretches.append([])
        stretches[-1].append(line)
    return stretches


def _marked(number: int, stretches: list[_Stretch]) -> bytes:
    lines = []
    for place, stretch in enumerate(stretches):
        opening = 1 if place else 0
        lines += [*stretch[:opening], b"#pragma ctfs_stretch %d %d" % (number, place)]
        lines += stretch[opening:]
    return b"\n".join([*lines, b""])


def _core_inputs(folder: Path) -> list[str]:
    """The include folders and the sources that the recorded build takes from a copy."""
    argv = [native.build_tool("cmake"), f"-DCTFS_REF_IMPL_DIR={folder}", "-P", str(_CORE_RULE)]
    done = processes.run(argv, timeout=60)
    if done.returncode:
        raise CannotRunError(f"cannot list ctFS's sources: {done.stderr}")
    includes, _, units = done.stdout.removesuffix("\n").partition("\n")
    return [*(f"-I{each}" for each in includes.split(";")), *units.split(";")]


def _preprocess(arguments: list[str]) -> set[tuple[int, int]]:
    """A unit that does not compile gives what it can. The build that follows says what is wrong."""
    compiler = [*native.compiler("CC"), *shlex.split(os.environ.get("CFLAGS", ""))]
    output = processes.run([*compiler, "-E", "-P", "-w", *arguments], timeout=600).stdout
    return {(int(number), int(place)) for number, place in _PRAGMA.findall(output)}


def _unseen(stretches: list[_Stretch], seen: set[int]) -> list[bytes]:
    """Less what stands under `#if 0`, which no build has."""
    lines: list[bytes] = []
    dead: list[bool] = []  # for each `#if` that is open
    for place, stretch in enumerate(stretches):
        if place and (conditional := _CONDITIONAL.match(stretch[0])):
            if conditional[1] != b"if" and dead:
                dead.pop()
            if conditional[1] != b"endif":
                dead.append(bool(_NEVER.fullmatch(stretch[0])))
        if place not in seen and not any(dead):
            lines += stretch
    return lines
