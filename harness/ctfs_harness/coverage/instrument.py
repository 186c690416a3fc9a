"""Puts the marks into a copy of ref-impl/, for the recorded build or for a guest.

A mark is one `movb` in inline assembly, which the recorder's hooks do not see and which binds the
optimiser less than a store would. Each file sets bytes after a symbol of its own. One more file
lays those out side by side, so an edit rebuilds only that and the edited file.

In a guest a mark is a no-op whose operand is its number, so it needs no memory, in the kernel or
in a program.

setup.py imports this module, with nothing installed but the parser.
"""

import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from ctfs_harness import c_source
from ctfs_harness.coverage.macros import loose_macros, macros_of
from ctfs_harness.coverage.marks import plan_marks
from ctfs_harness.coverage.plan import Plan
from ctfs_harness.sources import Tree

CORE = re.compile(r"(ctk|libctu)/.*\.[ch]")
WHOLE = re.compile(r"(ctk|libctu|kmod|preload)/.*\.[ch]|tools/run\.c")
"""The files that get marks in the recorded build, and those that may in a guest."""

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)
_DEFINITION = re.compile(rb"^[ \t]*#[ \t]*define\b(?:\\\r?\n|/\*.*?\*/|[^\n])*", re.M | re.S)
# ctfs_core.cmake finds it there. crashgen/record/builtin/reach.h reads what it defines.
_TABLE = "ctk/crashgen_marks.c"
# GUEST_MARK_MAGIC and DESK_CODE_MARKS, in crashgen/record/qemu/.
_MAGIC, _MOST_NO_OPS = 0x4D400000, 1 << 17


def measured_files(ref_impl: Tree, scope: re.Pattern[str] = CORE) -> Tree:
    """Those in `scope`, and the headers that they take from elsewhere."""
    own = set(filter(scope.fullmatch, ref_impl))
    paths = with_headers(ref_impl, own, ["."])
    return {path: ref_impl[path] for path in sorted(paths) if path.endswith((".c", ".h"))}


def with_headers(ref_impl: Tree, units: Iterable[str], includes: Sequence[str]) -> set[str]:
    found = set(units) & set(ref_impl)
    ahead = list(found)
    while ahead:
        path = ahead.pop()
        for name in _INCLUDE.findall(ref_impl[path]):
            places = (
                posixpath.normpath(posixpath.join(folder, name.decode(errors="replace")))
                for folder in (posixpath.dirname(path), *includes)
            )
            header = next((place for place in places if place in ref_impl), None)
            if header and header not in found:
                found.add(header)
                ahead.append(header)
    return found


def loose_in(files: Tree) -> frozenset[bytes]:
    definitions = b"\n".join(line for data in files.values() for line in _DEFINITION.findall(data))
    return loose_macros(macros_of(c_source.tokens(definitions)))


def plan_files(ref_impl: Tree) -> dict[str, Plan]:
    """In the order of their marks. `plans.plans_of` is the same, with a cache."""
    files = measured_files(ref_impl)
    loose = loose_in(files)
    return {path: plan_marks(data, loose) for path, data in files.items()}


def instrumented(ref_impl: Tree, plans: Mapping[str, Plan], plain: Collection[str] = ()) -> Tree:
    """The files in `plain` are left as they are, and their first mark says so."""
    tree = dict(ref_impl)
    table = [".data", ".balign 64", ".globl crashgen_marks", "crashgen_marks:"]
    for path, plan in plans.items():
        if not plan.marks:
            continue
        symbol = f"crashgen_marks_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
        table += [f".globl {symbol}", f".hidden {symbol}", f"{symbol}:"]
        table += [f".byte {2 if path in plain else 0}", f".fill {plan.marks - 1}"]
        if path not in plain:
            statement = rf' __asm__ __volatile__("movb $1, {symbol}+\1(%%rip)" : :); '
            tree[path] = _with_marks(tree[path], plan, statement)
    table += [".balign 64, 0", ".globl crashgen_marks_end", "crashgen_marks_end:", ".byte 0"]
    lines = "".join(f'\t"{line}\\n"\n' for line in [*table, ".text"])
    tree[_TABLE] = f"__asm__(\n{lines});\n".encode()
    return tree


def with_no_ops(ref_impl: Tree, plans: Mapping[str, Plan], wanted: Collection[int]) -> Tree:
    """The files that hold a `wanted` mark, each with only those, for the QEMU recorder."""

    def statement(base: int, place: re.Match[str]) -> str:
        mark = base + int(place[1])
        is_there = mark in wanted and mark < _MOST_NO_OPS
        return f' __asm__ __volatile__("nopl {_MAGIC + mark:#x}(%%rax)" : :); ' * is_there

    tree, base = {}, 0
    for path, plan in plans.items():
        if any(base <= mark < base + plan.marks for mark in wanted):
            tree[path] = _with_marks(ref_impl[path], plan, partial(statement, base))
        base += plan.marks
    return tree


def _with_marks(data: bytes, plan: Plan, statement: str | Callable[[re.Match[str]], str]) -> bytes:
    pieces, done = [], 0
    for offset, text in plan.insertions:
        pieces += [data[done:offset], re.sub(r"@(\d+)@", statement, text).encode()]
        done = offset
    return b"".join([*pieces, data[done:]])
