"""Which text of ref-impl/ is in the ctFS that a campaign runs.

The compiler is asked. Each file is cut into stretches at its `#if`, `#else` and `#endif` lines, and
each stretch opens with a pragma that names it. Those that come out of the preprocessor were
compiled. A stretch counts only if the build that users link has it too: what the recorded build
alone has says nothing of theirs. The kernel module is a third build.
"""

import functools
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from ctfs_harness import c_source, native, processes, sources
from ctfs_harness.c_source import Token
from ctfs_harness.coverage.listing import list_code
from ctfs_harness.coverage.plans import remembered
from ctfs_harness.errors import BuildError, CannotRunError
from ctfs_harness.schema.code import CodeMap, unpack
from ctfs_harness.sources import Tree

_RECORDER = sources.source_root() / "crashgen/record/builtin"

_AS_SHIPPED = ("-std=gnu11", "-O2", "-DNDEBUG", "-D_GNU_SOURCE")
_AS_RECORDED = (*_AS_SHIPPED, "-fsanitize=thread", f"-include{_RECORDER}/prelude.h")
_AS_MODULE = ("-std=gnu11", "-O2", "-D__KERNEL__", "-DMODULE")

# Users build these with the headers of the recorded build.
_AROUND_CORE = ("libctu/host/", "preload/", "tools/")
_SHOWN_ERRORS = 30

_SYSTEM_HEADER = re.compile(rb"^#\s*include\s*<.*", re.MULTILINE)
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

    def ask(labelled: Tree, folder: Path) -> set[tuple[int, int]]:
        _write(labelled, folder)
        includes, units = _core(folder)
        inputs = [*(f"-I{each}" for each in includes), *units]
        return _preprocess([*_AS_SHIPPED, *inputs]) & _preprocess([*_AS_RECORDED, *inputs])

    return _stretches(tree, [sources.tree_digest(sources.read_tree(_RECORDER)), *_AS_RECORDED], ask)


def module_stretches(tree: Tree) -> dict[str, frozenset[int]]:
    """The same for the module's build of ctk/, whether the kernel's options are on or off."""
    objects = re.findall(r"([\w-]+)\.o\b", tree.get("kmod/Kbuild", b"").decode(errors="replace"))
    units = sorted(path for path in tree if path.startswith("ctk/") and path.endswith(".c"))
    # A Kbuild that names none of them may find them by a pattern.
    units = [path for path in units if Path(path).stem in objects] or units
    return _in_kernel(tree, units, _AS_MODULE)


def guest_stretches(tree: Tree, units: Sequence[str], release: str) -> dict[str, frozenset[int]]:
    """The same for what a guest runs: these units, in user space or in a module for `release`."""
    major, minor, patch = map(int, [*re.findall(r"\d+", release), "0", "0", "0"][:3])
    version = (
        f"-DLINUX_VERSION_CODE={major << 16 | minor << 8 | min(patch, 255)}",
        "-DKERNEL_VERSION(a,b,c)=((a)*65536+(b)*256+(c))",
    )
    own = [path for path in units if not path.startswith("kmod/")]
    shared = [path for path in units if path.startswith(("ctk/", "kmod/"))]

    def ask(labelled: Tree, folder: Path) -> set[tuple[int, int]]:
        _write(labelled, folder)
        includes = [f"-I{each}" for each in _core(folder)[0]]
        return _preprocess([*_AS_SHIPPED, *includes, *(str(folder / path) for path in own)])

    seen = _stretches(tree, [*own, *_AS_SHIPPED], ask)
    for path, places in _in_kernel(tree, shared, (*_AS_MODULE, *version)).items():
        seen[path] = seen.get(path, frozenset()) | places
    return seen


def _in_kernel(tree: Tree, units: list[str], flags: Sequence[str]) -> dict[str, frozenset[int]]:
    def ask(labelled: Tree, folder: Path) -> set[tuple[int, int]]:
        # The kernel's headers need not be on this machine.
        _write({path: _SYSTEM_HEADER.sub(b"", data) for path, data in labelled.items()}, folder)
        names = set(re.findall(rb"\bCONFIG_\w+", b"".join(labelled.values())))
        inputs = [*flags, *(str(folder / path) for path in units)]
        options = [f"-D{name.decode()}" for name in names]
        return _preprocess(inputs) & _preprocess([*options, *inputs])

    return _stretches(tree, [*units, *flags], ask)


def require_real_build(tree: Tree) -> None:
    """What the recorded build leaves out must still compile with the copy's headers."""
    units = sorted(path for path in tree if path.startswith(_AROUND_CORE) and path.endswith(".c"))
    flags = [*_AS_SHIPPED, "-fsyntax-only", "-Werror=implicit-function-declaration"]

    def check() -> bool:
        with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as name:
            _write(tree, Path(name))
            includes = [f"-I{each}" for each in _core(Path(name))[0]]
            inputs = [f"{name}/{path}" for path in units]
            done = processes.run([*_compiler(), *flags, *includes, *inputs], timeout=600)
        if done.returncode:
            errors = done.stderr.replace(f"{name}/", "").splitlines()[:_SHOWN_ERRORS]
            raise BuildError("\n".join(["ctFS as users link it failed to build", *errors]))
        return True

    read = {path: data for path, data in tree.items() if path in units or not path.endswith(".c")}
    if units:
        remembered(" ".join([sources.tree_digest(read), *flags, *native.toolchain()]), bool, check)


def _stretches(
    tree: Tree, build: list[str], ask: Callable[[Tree, Path], set[tuple[int, int]]]
) -> dict[str, frozenset[int]]:
    """`ask` gets the labelled files and an empty folder. `build` is all else that it depends on."""
    paths = [path for path, data in sorted(tree.items()) if b"\0" not in data]
    labelled = {path: _labelled(number, tree[path]) for number, path in enumerate(paths)}

    def make() -> set[tuple[int, int]]:
        with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as name:
            return ask(labelled, Path(name))

    # Few edits touch the preprocessor's lines, so most find the answer in the cache.
    key = " ".join([sources.tree_digest(labelled), *build, *native.toolchain()])
    seen = remembered(key, set[tuple[int, int]], make)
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


def compiled_text(words: Sequence[Token], seen: frozenset[int]) -> list[bytes]:
    """What the compiler is left with, once the `#if` lines have done their work."""
    conditionals = {line[0].start for line in _conditionals(words)}
    inside = (words[index] for index in sort_tokens(words, seen)[0])
    return [word.text for word in inside if word.directive not in conditionals]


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


def _compiler() -> list[str]:
    return [*native.compiler("CC"), *shlex.split(os.environ.get("CFLAGS", ""))]


def _preprocess(arguments: list[str]) -> set[tuple[int, int]]:
    """A unit that does not compile gives what it can. The build that follows says what is wrong."""
    output = processes.run([*_compiler(), "-E", "-P", "-w", *arguments], timeout=600).stdout
    return {(int(number), int(place)) for number, place in _PRAGMA.findall(output)}
