"""The table of operators. Each looks at one function, and gives the changes that it can make there.

A change is a few replacements of text. Those that stand for a call are GNU statement expressions,
which fit wherever the call did, and need nothing but what ctFS's headers declare.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Literal

from tree_sitter import Node

from ctfs_harness.c_source import walk
from ctfs_harness.mutants.generated.calls import CallGraph, Function, callee, calls_in, field, text


@dataclass(frozen=True)
class Replacement:
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Change:
    """`node` must run for the change to matter. `summary` has `{}` for each of `quoted`."""

    node: Node
    summary: str
    quoted: tuple[Node, ...]
    replacements: tuple[Replacement, ...]


@dataclass(frozen=True)
class Operator:
    kind: Literal["flush", "logic", "recovery"]
    changes: Callable[[Function, CallGraph], Iterator[Change]]


def _each_run(fs: str, addr: str, length: str, store: str) -> str:
    """Does `store` for each backed run of a range of ctFS's addresses."""
    return (
        f"struct ctu_fs *fs_ = {fs}; uint64_t addr_ = {addr}, len_ = {length}; "
        "for (uint64_t done_ = 0, run_; done_ < len_; done_ += run_) { run_ = len_ - done_; "
        f"void *to_ = fs_->backend->resolve(fs_, addr_ + done_, &run_); if (to_) {store}; }}"
    )


def _set_word(tx: str, addr: str, value: str) -> str:
    return f"uint64_t *to_ = space_at({tx}->fs, {addr}); if (to_) pm_store64(to_, {value});"


# What stands for a call of each function. $1 is its first argument.
_FENCES = {"pm_drain": ""}
_FLUSHES = {"pm_flush": "", "pm_try_flush": "true;", "space_flush": ""}
_UNFLUSHED = {
    "pm_store64": "*(volatile uint64_t *)$1 = $2;",
    "pm_stream64": "*(volatile uint64_t *)$1 = $2;",
    "pm_copy": "memcpy($1, $2, $3);",
    "pm_try_copy": "memcpy($1, $2, $3); true;",
    "pm_try_zero": "memset($1, 0, $2); true;",
    "pm_stream_copy": "memcpy($1, $2, $3);",
    "pm_zero": "memset($1, 0, $2);",
    "pm_stream_zero": "memset($1, 0, $2);",
    "space_write": "const char *from_ = (const void *)$3; "
    + _each_run("$1", "$2", "$4", "memcpy(to_, from_ + done_, run_)"),
    "space_copy": "uint64_t from_ = $3; "
    + _each_run("$1", "$2", "$4", "space_read(fs_, from_ + done_, to_, run_)"),
    "space_zero": _each_run("$1", "$2", "$3", "memset(to_, 0, run_)"),
}
_FIELD_AT = "INODE_FIELD($1, $2->ino, $3)"
_IN_PLACE = {
    "tx_set": _set_word("$1", "$2", "$3"),
    "INODE_SET": _set_word("$1", _FIELD_AT, "$4"),
    "INODE_ADD": _set_word("$1", _FIELD_AT, "*to_ + $4"),
    "tx_write": "space_write($1->fs, $2, $3, $4);",
    "tx_zero": "uint64_t at_ = $2, end_ = $3; if (at_ < end_) space_zero($1->fs, at_, end_ - at_);",
    "tx_release": "space_release($1->fs, $2, $3);",
    "tx_swap": "struct tx *tx_ = $1; const struct ctk_swap swap_ = {$2, $3, $4}; "
    "if (swap_.pages && !tx_->err) "
    "tx_check(tx_, tx_->fs->backend->pswap(tx_->fs, &swap_, 1, CTK_NO_FLAG, tx_->flags));",
    "ctk_log_set": "pm_copy((void *)$2, $3, $4 * sizeof(uint64_t)); "
    "$1->state->change.prepared = true; 0;",
    "ctk_log_clear": "pm_zero((void *)$2, $3 * sizeof(uint64_t)); "
    "$1->state->change.prepared = true; 0;",
}
_ARGUMENT = re.compile(r"\$(\d)")

# Calls that change nothing that a crash leaves, or a survivor finds.
_NO_STEP = re.compile(r"lock|phase|assert|call_begin|^mem|^pm_get$|_bad$")
_JUMPS = ("return_statement", "goto_statement", "break_statement", "continue_statement")
_LOOPS = ("for_statement", "while_statement")


def _instead(node: Node, new: str) -> Replacement:
    return Replacement(node.start_byte, node.end_byte, new)


def _around(node: Node, before: str, after: str) -> tuple[Replacement, Replacement]:
    start, end = node.start_byte, node.end_byte
    return Replacement(start, start, before), Replacement(end, end, after)


def _rewritten(
    templates: Mapping[str, str], summary: str, function: Function, _: CallGraph
) -> Iterator[Change]:
    for call in calls_in(function.node):
        if (template := templates.get(callee(call))) is None:
            continue
        arguments = field(call, "arguments").named_children
        if any(int(number) > len(arguments) for number in _ARGUMENT.findall(template)):
            continue
        pieces = _ARGUMENT.split(template)
        pieces[1::2] = [
            _operand(function.source(arguments[int(number) - 1])) for number in pieces[1::2]
        ]
        yield Change(call, summary, (call,), (_instead(call, f"({{ {''.join(pieces)} }})"),))


def _operand(argument: str) -> str:
    """A name stays bare, as it may be that of a member."""
    return argument if argument.isidentifier() else f"({argument})"


def _swaps(function: Function, graph: CallGraph) -> Iterator[Change]:
    """Two statements of a block that store, with none between that does. Fences stay in place."""
    for block in walk(function.node):
        statements = block.named_children if block.type == "compound_statement" else []
        places = [at for at, each in enumerate(statements) if _stores(each, graph)]
        # A plain store is known by the flush that follows it.
        places += [
            at
            for at, (each, then) in enumerate(pairwise(statements))
            if at not in places and _is_plain_store(each) and _callees(then) & _FLUSHES.keys()
        ]
        for one, other in pairwise(sorted(places)):
            first, second = statements[one], statements[other]
            between = statements[one + 1 : other]
            if not (
                _is_ordered(first, between, second, graph) and _may_swap(first, between, second)
            ):
                continue
            early, late = function.source(second), function.source(first)
            if second.type == "return_statement":
                early = f"__auto_type result_ = {function.source(second.named_children[0])};"
                late += " return result_;"
            moves = _instead(first, early), _instead(second, late)
            yield Change(first, "swap {} and {}", (first, second), moves)


def _callees(node: Node) -> set[str]:
    return set(map(callee, calls_in(node)))


def _stores(statement: Node, graph: CallGraph) -> bool:
    return bool(_callees(statement) & graph.storing)


def _is_plain_store(statement: Node) -> bool:
    return bool(re.match(r"\*|(mem(cpy|set)|pm_put(64)?)\(", text(statement)))


def _is_ordered(first: Node, between: list[Node], second: Node, graph: CallGraph) -> bool:
    """Whether a flush or a fence orders the two, and one is at most a call away from its store.

    Stores with nothing to order them can land in either order as it is.
    """
    ends = _callees(first) | _callees(second)
    near = ends.union(*(graph.callees.get(name, ()) for name in ends))
    fenced = ends.union(*map(_callees, between)) & graph.fencing
    return _is_plain_store(first) or bool(fenced and near & (_UNFLUSHED | _FLUSHES).keys())


def _may_swap(first: Node, between: list[Node], second: Node) -> bool:
    """Whether each still runs when it did, and on the values that it had."""
    moved = [first, *between, *([] if second.type == "return_statement" else [second])]
    if "declaration" in (first.type, second.type) or any(
        node.type in (*_JUMPS, "labeled_statement") for each in moved for node in walk(each)
    ):
        return False
    pairs = [(first, second), *((end, each) for end in (first, second) for each in between)]
    return not any(_feeds(one, other) or _feeds(other, one) for one, other in pairs)


def _feeds(writer: Node, reader: Node) -> bool:
    """Whether one sets a variable that the other names."""
    places = {"assignment_expression": "left", "init_declarator": "declarator"}
    written = {text(field(n, places[n.type])) for n in walk(writer) if n.type in places}
    return any(text(node) in written and node.type != "pointer_expression" for node in walk(reader))


def _skipped_steps(function: Function, graph: CallGraph) -> Iterator[Change]:
    """A step is a call that starts recovery, or one in it that stores or is made for its effect."""
    for call in calls_in(function.node):
        name = callee(call)
        alone = call.parent is not None and call.parent.type == "expression_statement"
        if function.name in graph.recovering:
            is_step = name in graph.storing or (alone and not _NO_STEP.search(name))
        else:
            is_step = name in graph.recovering and name in graph.storing
        if is_step and name not in _FENCES | _FLUSHES:
            yield Change(call, "skip {}", (call,), (_instead(call, "(void)0" if alone else "0"),))


def _recovery_loops(function: Function, graph: CallGraph) -> Iterator[Node]:
    """Less those that only look for damage, which no crash leaves."""
    if function.name in graph.recovering | graph.replaying:
        loops = (node for node in walk(function.node) if node.type in _LOOPS)
        yield from (loop for loop in loops if function.returns_nothing or _stores(loop, graph))


def _counted(guard: str, summary: str, function: Function, graph: CallGraph) -> Iterator[Change]:
    """Opens each round with `guard`, which can count them."""
    for loop in _recovery_loops(function, graph):
        if "continue" in guard and not loop.child_by_field_name("update"):
            continue  # Its body is what moves it on.
        body = field(loop, "body")
        counter = _around(loop, "{ unsigned long rounds_ = 0; ", " }")
        yield Change(body, summary, (loop,), (*counter, *_around(body, f"{{ {guard} ", " }")))


def _last_rounds(function: Function, graph: CallGraph) -> Iterator[Change]:
    """In a loop that counts up by one, `i < n` becomes `i + 1 < n`."""
    for loop in _recovery_loops(function, graph):
        for bound in walk(field(loop, "condition")) if loop.type == "for_statement" else ():
            index = field(bound, "left")
            is_bound = bound.type == "binary_expression" and text(field(bound, "operator")) == "<"
            if is_bound and text(field(loop, "update")) in (f"{text(index)}++", f"++{text(index)}"):
                moves = (_instead(index, f"{text(index)} + 1"),)
                yield Change(field(loop, "body"), "skip the last round of {}", (loop,), moves)


OPERATORS = {
    "drop-fence": Operator("flush", partial(_rewritten, _FENCES, "drop {}")),
    "drop-flush": Operator("flush", partial(_rewritten, _FLUSHES, "drop {}")),
    "unflushed": Operator("flush", partial(_rewritten, _UNFLUSHED, "do {} with no flush")),
    "in-place": Operator("logic", partial(_rewritten, _IN_PLACE, "do {} in place, with no log")),
    "swap": Operator("logic", _swaps),
    "skip-step": Operator("recovery", _skipped_steps),
    "skip-first": Operator(
        "recovery", partial(_counted, "if (!rounds_++) continue;", "skip the first round of {}")
    ),
    "skip-last": Operator("recovery", _last_rounds),
    "stop-at-1": Operator(
        "recovery", partial(_counted, "if (rounds_++) break;", "stop {} after one round")
    ),
    "stop-at-16": Operator(
        "recovery", partial(_counted, "if (rounds_++ == 16) break;", "stop {} after 16 rounds")
    ),
}
