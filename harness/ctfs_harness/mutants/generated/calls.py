"""Who calls whom in ctk and libctu: which functions store to the image, and which are recovery's.

It goes by names alone. A call through a member, such as `backend->release()`, leads to each
function that an initializer gives a member of that name.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tree_sitter import Node

from ctfs_harness.c_source import parse, text_of, walk
from ctfs_harness.sources import Tree

# The recorded build has the rig in place of the host, and no bad page. fsck and the atlas only
# read.
_MUTATED = re.compile(r"(ctk|libctu)/(?!host/|rig/|fsck/|atlas/|layout/bad\.|bad\.).*\.[ch]")
_ORDINARY_CALLS = "libctu/calls/"
_RECOVERS = re.compile(r"recover|write_back")
_STORES = frozenset({"pm_store64", "pm_stream64", "pm_stream_copy", "pm_stream_zero", "pm_flush"})
_STORES |= {"pm_try_copy", "pm_try_zero", "pm_try_flush"}


@dataclass(frozen=True)
class Function:
    path: str
    name: str
    node: Node
    data: bytes
    """All of its file."""

    def source(self, node: Node) -> str:
        return text_of(node, self.data).decode(errors="surrogateescape")

    @property
    def returns_nothing(self) -> bool:
        declarator = field(self.node, "declarator")
        return text(field(self.node, "type")) == "void" and declarator.type != "pointer_declarator"


@dataclass(frozen=True)
class CallGraph:
    functions: tuple[Function, ...]
    storing: frozenset[str]
    """Those that store to the image or flush it, by themselves or through others."""
    fencing: frozenset[str]
    """The same for a fence."""
    callees: Mapping[str, set[str]]
    recovering: frozenset[str]
    """Those that only recovery runs."""
    replaying: frozenset[str]
    """Those that these call to store, and that ordinary calls use too."""


def text(node: Node) -> str:
    """As the parser saw it, which will do to compare names. `Function.source` has the real text."""
    return (node.text or b"").decode(errors="surrogateescape")


def field(node: Node, name: str) -> Node:
    """A part that the grammar always gives, or after a syntax error the node itself."""
    return node.child_by_field_name(name) or node


def calls_in(node: Node) -> list[Node]:
    return [each for each in walk(node) if each.type == "call_expression"]


def callee(call: Node) -> str:
    """A function's name, or `.member`."""
    called = field(call, "function")
    return f".{text(field(called, 'field'))}" if called.type == "field_expression" else text(called)


def read_calls(tree: Tree) -> CallGraph:
    functions = []
    callees: dict[str, set[str]] = defaultdict(set)
    for path in sorted(filter(_MUTATED.fullmatch, tree)):
        for node in walk(parse(tree[path])):
            if node.type == "function_definition" and (name := _name_of(node)):
                functions.append(Function(path, name, node, tree[path]))
                callees[name].update(map(callee, calls_in(node)))
            elif node.type == "initializer_pair":
                callees[text(field(node, "designator"))].add(text(field(node, "value")))

    # Whoever takes a lock may have to recover first. That makes no store or step of its own.
    entries = {each.name for each in functions if _RECOVERS.search(each.name)}
    inner = {name: to if name in entries else to - entries for name, to in callees.items()}
    callers: dict[str, set[str]] = defaultdict(set)
    for name, to in inner.items():
        for each in to:
            callers[each].add(name)

    storing = _reachable(_STORES, callers)
    ordinary = _reachable((f.name for f in functions if f.path.startswith(_ORDINARY_CALLS)), inner)
    recovering = _reachable(entries, inner) - ordinary
    called = {each for name in recovering for each in inner.get(name, ())}
    return CallGraph(
        functions=tuple(functions),
        storing=storing,
        fencing=_reachable(["pm_drain"], callers),
        callees=inner,
        recovering=recovering,
        replaying=storing & called - recovering,
    )


def _name_of(definition: Node) -> str | None:
    declarator = field(definition, "declarator")
    named = (each for each in walk(declarator) if each.type == "function_declarator")
    return next((text(field(each, "declarator")) for each in named), None)


def _reachable(starts: Iterable[str], edges: Mapping[str, set[str]]) -> frozenset[str]:
    seen = set(starts)
    waiting = list(seen)
    while waiting:
        new = edges.get(waiting.pop(), set()) - seen
        seen |= new
        waiting += new
    return frozenset(seen)
