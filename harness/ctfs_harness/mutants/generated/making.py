"""Applies the operators to a copy of ref-impl/, and names what they make.

A name is OPERATOR.FUNCTION.TAG. The tag is a hash of the changed code and of the statement before
it, less comments and layout. So a name outlives edits elsewhere, and two fences of one function do
not trade names when a third is added.
"""

import difflib
import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from tree_sitter import Node

from ctfs_harness.errors import InputError
from ctfs_harness.mutants.generated.calls import Function, field, read_calls
from ctfs_harness.mutants.generated.operators import OPERATORS, Change, Replacement
from ctfs_harness.schema.mutants import Mutant
from ctfs_harness.sources import Tree

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_LONGEST_QUOTE = 100


@dataclass(frozen=True)
class Generated:
    """It can matter only to a run that reaches one of `lines`."""

    mutant: Mutant
    path: str
    lines: range
    replacements: tuple[Replacement, ...]

    def planted_in(self, ref_impl: Tree) -> Tree:
        """`ref_impl` is the tree that it was made from."""
        data = ref_impl[self.path]
        moves = sorted(self.replacements, key=lambda each: each.start, reverse=True)
        # The lines that follow keep their numbers.
        lost = sum(data.count(b"\n", m.start, m.end) - m.text.count("\n") for m in moves)
        for index, move in enumerate(moves):
            new = (move.text + "\n" * (0 if index else lost)).encode(errors="surrogateescape")
            data = data[: move.start] + new + data[move.end :]
        return {**ref_impl, self.path: data}


def is_generated(name: str) -> bool:
    return name.strip().casefold().partition(".")[0] in OPERATORS


def generate(ref_impl: Tree) -> dict[str, Generated]:
    """By file and line, an order in which each build has least to do."""
    graph = read_calls(ref_impl)
    made = []
    seen: Counter[str] = Counter()
    for function in graph.functions:
        for label, operator in OPERATORS.items():
            for change in operator.changes(function, graph):
                name = f"{label}.{function.name}.{_tag(function, change)}"
                seen[name] += 1
                mutant = Mutant(
                    name=name if seen[name] == 1 else f"{name}.{seen[name]}",
                    kind=operator.kind,
                    summary=change.summary.format(*(_quote(function, n) for n in change.quoted)),
                    expected="fail",
                    site=f"{function.path}:{change.quoted[0].start_point.row + 1}",
                )
                lines = range(change.node.start_point.row + 1, change.node.end_point.row + 2)
                made.append(Generated(mutant, function.path, lines, change.replacements))
    made.sort(key=lambda each: (each.path, each.lines.start))
    return {each.mutant.name: each for each in made}


def pick(made: Mapping[str, Generated], name: str) -> Generated:
    hint = "`ctfs-harness mutants --generated --list` shows them all"
    wanted = name.strip().casefold()
    if found := [each for key, each in made.items() if key.casefold() == wanted]:
        return found[0]
    if near := difflib.get_close_matches(wanted[:100], made, n=1):
        hint = f"did you mean {near[0]!r}? {hint}"
    raise InputError(f"unknown mutant {name[:100]!r}; {hint}")


def _code(function: Function, node: Node) -> str:
    """On one line. A loop is known by its head."""
    code = function.source(node)
    if node.type in ("for_statement", "while_statement"):
        code = code.removesuffix(function.source(field(node, "body")))
    return " ".join(_COMMENT.sub(" ", code).split()).removesuffix(";")


def _quote(function: Function, node: Node) -> str:
    code = _code(function, node)
    return f"`{code if len(code) <= _LONGEST_QUOTE else code[: _LONGEST_QUOTE - 3] + '...'}`"


def _tag(function: Function, change: Change) -> str:
    statement = change.quoted[0]
    while statement.parent and statement.parent.type != "compound_statement":
        statement = statement.parent
    before = statement.prev_named_sibling
    nodes = (*change.quoted, statement, *([before] if before else []))
    code = "\0".join(_code(function, node).replace(" ", "") for node in nodes)
    return hashlib.sha256(code.encode(errors="surrogateescape")).hexdigest()[:4]
