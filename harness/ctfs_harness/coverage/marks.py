"""Decides where a C file gets its marks.

A mark is a byte that one instruction sets. There is one at the start of each function, after each
label, and after each statement that might not come back: one with a branch, or with a call, since
a process can die in it. Each test, such as `a` and `b` in `if (a && b)`, has one mark for true and
one for false. The arms of a branch need none: the body above ran if `b` was true.

Marks go on the line where they belong, so that line numbers stay. They add no braces around a
statement, whose end a macro could hide. A function that cannot be parsed, or in which a macro could
make a mark change the meaning, gets none and is `unmeasured`.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from tree_sitter import Node

from ctfs_harness import c_source
from ctfs_harness.c_source import Token
from ctfs_harness.coverage.macros import Macro, macros_of
from ctfs_harness.coverage.plan import LEFT_PLAIN, Kind, Marks, Plan, Span

_COMPARISONS = {"<", ">", "<=", ">=", "==", "!="}
_BRANCHES = {*b"if for while switch goto return ? && || < > <= >= == !=".split()}
_SIMPLE = {"expression_statement", "declaration", "type_definition"}
_LABELS = {"labeled_statement", "case_statement"}
# What is constant or is never evaluated. An assertion's tests are meant to go one way only.
_OPAQUE = {"sizeof_expression", "alignof_expression", "generic_expression", "gnu_asm_expression"}
_OPAQUE |= {"type_descriptor", "subscript_designator", "subscript_range_designator"}
_OPAQUE_CALLS = {b"assert", b"ctk_assert", b"static_assert", b"_Static_assert"}
_OPAQUE_CALLS |= {b"__builtin_constant_p", b"__builtin_choose_expr"}
_AROUND_MACRO = b"void f(){", b";}"


class _UnsafeError(Exception):
    pass


class _Way(NamedTuple):
    """How control gets somewhere."""

    ran: Marks | None
    block: int


def plan_marks(data: bytes, loose: frozenset[bytes]) -> Plan:
    """`loose` is from `loose_macros`, of all the files."""
    marker = _Marker(data, loose)
    root = c_source.parse(data)
    for node in root.named_children:
        if node.type in ("function_definition", "ERROR"):
            marker.whole(node)
    for macro in macros_of(marker.words):
        marker.macro(macro)
    return Plan(
        marks=marker.marks if marker.spans else 0,
        insertions=tuple(sorted(marker.insertions, key=lambda insertion: insertion[0])),
        spans=tuple(marker.spans),
        owners=tuple(marker.owners),
        declared=tuple(bisect_left(marker.starts, node.start_byte) for node in _declared(root)),
    )


def _declared(node: Node) -> Iterator[Node]:
    for index, child in enumerate(node.children):
        field = node.field_name_for_child(index)
        if child.type.endswith("identifier"):
            defines = node.type == "enumerator" or node.child_by_field_name("body")
            inner = node.type == "parenthesized_declarator"
            if field == "declarator" or inner or (field == "name" and defines):
                yield child
        elif child.type not in ("compound_statement", "parameter_list") and field != "value":
            yield from _declared(child)


def _field(node: Node, name: str) -> Node:
    child = node.child_by_field_name(name)
    if child is None:
        raise _UnsafeError
    return child


def _operator(node: Node) -> str:
    is_operation = node.type in ("binary_expression", "unary_expression")
    return _field(node, "operator").type if is_operation else ""


def _joins_tests(node: Node) -> bool:
    while node.type == "parenthesized_expression" or _operator(node) == "!":
        node = node.named_children[-1]
    return _operator(node) in ("&&", "||")


class _Marker:
    def __init__(self, data: bytes, loose: frozenset[bytes]) -> None:
        self.words = c_source.tokens(data)
        self.starts = [word.start for word in self.words]
        self.owners = [-1] * len(self.words)
        self.spans: list[Span] = []
        self.insertions: list[tuple[int, str]] = []
        self.marks = LEFT_PLAIN + 1
        self._data, self._loose = data, loose
        self._blocks = count()
        self._shift = 0  # from a node's offsets to the file's
        self._limits = (0, len(data))

    def whole(self, node: Node) -> None:
        """A function, or the one that was put around a macro's body."""
        inserted, spans, marks = len(self.insertions), len(self.spans), self.marks
        try:
            if node.has_error:
                raise _UnsafeError
            if self._limits[0]:
                self._statement(_field(node, "body"), self._way(None))
            else:
                self._statement(node, self._way(None))
        except (_UnsafeError, RecursionError):
            del self.insertions[inserted:], self.spans[spans:]
            self.marks = marks
            for index in self._indexes(node):
                self.owners[index] = -1
            self._span(node, "unmeasured", self._way(()))

    def macro(self, macro: Macro) -> None:
        if macro.is_constant or _BRANCHES.isdisjoint(word.text for word in macro.body):
            return
        start, end = macro.body[0].start, macro.body[-1].end
        body = c_source.stand_in(self._data, list(_pasted(macro.body)), depth=1)[start:end]
        root = c_source.parse_stand_in(body.join(_AROUND_MACRO))
        self._shift, self._limits = start - len(_AROUND_MACRO[0]), (start, end)
        for index in self._indexes(root):
            self.owners[index] = -1
        if macro.name in self._loose or root.has_error:
            self._span(root, "unmeasured", self._way(()))
        else:
            self.whole(root.named_children[0])

    def _statement(self, node: Node, way: _Way) -> None:
        if node.type == "function_definition":
            body = _field(node, "body")
            way = self._mark_after(body.children[0])
            self._span(node, "frame", way)
            self._statement(body, way)
        elif node.type in _LABELS:
            self._label(node)
        elif node.type == "compound_statement":
            self._span(node, "frame", way)
            self._sequence(node.named_children, way)
        elif node.type in ("declaration", "type_definition"):
            self._declaration(node, way)
        elif node.type == "if_statement":
            self._span(node, "code", way)
            true, false = self._condition(_field(node, "condition"), way)
            self._statement(_field(node, "consequence"), true)
            if otherwise := node.child_by_field_name("alternative"):
                self._span(otherwise, "frame", false)
                self._statement(otherwise.named_children[0], false)
        elif node.type in ("while_statement", "for_statement", "do_statement"):
            self._loop(node, way)
        elif node.type == "switch_statement":
            self._span(node, "code", way)
            self._expression(_field(node, "condition"), way)
            self._statement(_field(node, "body"), way)
        else:
            self._span(node, "code", way)
            self._expression(node, way)

    def _sequence(self, nodes: Sequence[Node], way: _Way) -> None:
        for before, node in zip([None, *nodes], nodes, strict=False):
            if node.type not in _LABELS and self._indexes(node):
                if before and before.type not in _SIMPLE:
                    way = self._mark_before(node)
                elif self._after_directive(node) or (before and self._may_leave(before)):
                    way = self._mark_before(node)._replace(block=way.block)
            self._statement(node, way)

    def _label(self, node: Node) -> None:
        colon = next(child for child in node.children if child.type == ":")
        body = [child for child in node.named_children if child.start_byte > colon.start_byte]
        outer = node.parent
        while outer and outer.type in _LABELS:
            outer = outer.parent
        if not outer or outer.type != "compound_statement":
            raise _UnsafeError
        # Of `case 1: case 2:`, the second must not be marked by falling through from the first.
        before = node.prev_named_sibling
        stacked = before and before.type == "case_statement" and before.children[-1].type == ":"
        if stacked:
            self._insert(node.start_byte, "if (0) { ")
        way = self._mark_after(colon)
        self._span(node, "frame", way)
        if stacked:
            self._insert(colon.end_byte, "}")
            way = self._mark_after(colon)
        self._sequence(body, self._way(way.ran))

    def _declaration(self, node: Node, way: _Way) -> None:
        values = [
            _field(child, "value") for child in node.children if child.type == "init_declarator"
        ]
        is_static = any(self._text(child) == b"static" for child in node.children)
        self._span(node, "code" if values and not is_static else "frame", way)
        for value in () if is_static else values:
            self._expression(value, way)

    def _loop(self, node: Node, way: _Way) -> None:
        body, test = _field(node, "body"), node.child_by_field_name("condition")
        self._span(node, "code", way)
        inside = self._way(way.ran)
        if start := node.child_by_field_name("initializer"):
            self._statement(start, way)
        if test and node.type == "while_statement" and self._texts(node)[0] != b"while":
            self._arguments(self._texts(node)[0], test, way)
            inside = self._mark_before(body, alone=True)
        elif test and self._text(test).strip(b"() ") not in (b"0", b"1", b"true", b"false"):
            true, _ = self._condition(test, way)
            inside = inside if node.type == "do_statement" else true
        elif test and node.type != "do_statement":
            inside = self._mark_before(body, alone=True)
        if step := node.child_by_field_name("update"):
            mark = self._new_mark()
            self._insert(step.start_byte, f"({{@{mark}@}}), ")
            self._statement(step, self._way((mark,)))
        self._statement(body, inside)

    def _expression(self, node: Node, way: _Way) -> None:
        if node.type == "compound_statement":
            self._statement(node, way)
        elif node.type == "conditional_expression":
            self._choice(node, way)
        elif (operator := _operator(node)) in _COMPARISONS or operator in ("&&", "||"):
            self._condition(node, way)
        elif node.type == "call_expression":
            self._expression(function := _field(node, "function"), way)
            self._arguments(self._text(function), _field(node, "arguments"), way)
        elif node.type not in _OPAQUE:
            for child in node.named_children:
                self._expression(child, way)

    def _arguments(self, name: bytes, arguments: Node, way: _Way) -> None:
        marks = self.marks
        if name not in _OPAQUE_CALLS:
            self._expression(arguments, way)
        if name in self._loose and self.marks != marks:
            raise _UnsafeError

    def _choice(self, node: Node, way: _Way) -> None:
        """The arms stay as they are, since `NULL` in one decides the type of the other."""
        test, otherwise = _field(node, "condition"), _field(node, "alternative")
        if then := node.child_by_field_name("consequence"):
            for arm, taken in zip((then, otherwise), self._condition(test, way), strict=True):
                self._statement(arm, taken)
            return
        self._expression(test, way)
        if self._text(otherwise) not in (b"0", b"NULL"):
            mark = self._new_mark()
            self._enclose(otherwise, f"(({{@{mark}@}}), ", ")", self._way((mark,)))

    def _enclose(self, node: Node, opening: str, closing: str, way: _Way) -> None:
        if not self._loose.isdisjoint(self._texts(node)):
            raise _UnsafeError
        self._insert(node.start_byte, opening)
        self._statement(node, way)
        self._insert(node.end_byte, closing)

    def _condition(self, node: Node, way: _Way) -> tuple[_Way, _Way]:
        """The ways on from it, if it is true and if it is false."""
        true, false = self._outcomes(node, way)
        return self._way(true), self._way(false)

    def _outcomes(self, node: Node, way: _Way) -> tuple[Marks, Marks]:
        if not _joins_tests(node):
            is_bracket = node.type == "parenthesized_expression"
            if is_bracket and node.named_children[0].type != "compound_statement":
                return self._outcomes(node.named_children[0], way)
            return self._test(node)

        place = self._span(node, "condition", self._way(way.ran))
        operator = _operator(node)
        true, false = self._outcomes(node.named_children[0], way)
        if operator == "!":
            true, false = false, true
        elif operator == "&&":
            true, also = self._outcomes(_field(node, "right"), self._way(true))
            false += also
        elif operator == "||":
            also, false = self._outcomes(_field(node, "right"), self._way(false))
            true += also
        self.spans[place] = replace(self.spans[place], true=true, false=false)
        return true, false

    def _test(self, node: Node) -> tuple[Marks, Marks]:
        if not self._loose.isdisjoint(self._texts(node)):
            raise _UnsafeError
        true, false = self._new_mark(), self._new_mark()
        way = self._way((true, false))
        place = self._span(node, "test", way)
        self.spans[place] = replace(self.spans[place], true=(true,), false=(false,))
        self._insert(node.start_byte, "((")
        inner = node
        while inner.type == "parenthesized_expression" or _operator(inner) == "!":
            inner = inner.named_children[0]
        for part in inner.named_children if _operator(inner) in _COMPARISONS else [inner]:
            self._expression(part, way)
        self._insert(node.end_byte, f") ? ({{@{true}@ 1;}}) : ({{@{false}@ 0;}}))")
        return (true,), (false,)

    def _mark_after(self, node: Node) -> _Way:
        mark = self._new_mark()
        self._insert(node.end_byte, f"@{mark}@")
        return self._way((mark,))

    def _mark_before(self, node: Node, alone: bool = False) -> _Way:
        """With `alone`, the mark and the statement must stay one statement."""
        if not (indexes := self._indexes(node)):
            return self._way(None)  # the body of a loop that is a macro
        if node.type == "compound_statement":
            return self._mark_after(node.children[0])
        mark, first = self._new_mark(), self._first_word(indexes[0])
        offset = self.words[first].start
        while self._is_pragma(self.words[first - 1]):  # It must stay next to its loop.
            first = bisect_left(self.starts, self.words[first - 1].directive)
            offset = self.words[first - 1].end
        # After an #else, what looks like the next statement may be the body of an `if`.
        alone |= self._after_directive(node) and node.type != "declaration"
        text = f" if (({{@{mark}@ 0;}})); else " if alone else f"@{mark}@"
        self.insertions.append((offset, text))
        return self._way((mark,))

    def _first_word(self, index: int) -> int:
        """A statement may begin with attributes, which the tree does not have."""
        while (word := self.words[index - 1]).start >= self._limits[0]:
            opening = index - 1
            if word.text == b")":
                depth = 1
                while depth and opening:
                    opening -= 1
                    depth += (self.words[opening].text == b")") - (self.words[opening].text == b"(")
                opening -= 1
            if self.words[opening].text not in c_source.LEFT_OUT:
                break
            index = opening
        return index

    def _is_pragma(self, word: Token) -> bool:
        if word.directive < self._limits[0]:
            return False
        return self._data[word.directive + 1 : word.end].lstrip().startswith(b"pragma")

    def _after_directive(self, node: Node) -> bool:
        first = self._first_word(self._indexes(node)[0])
        return self.words[first - 1].directive != self.words[first].directive

    def _may_leave(self, node: Node) -> bool:
        """Whether it has a call, or may be a macro."""
        texts = self._texts(node)
        return b"(" in texts or len(texts) <= 2

    def _span(self, node: Node, kind: Kind, way: _Way) -> int:
        indexes, place = self._indexes(node), len(self.spans)
        self.spans.append(Span(kind, *way, self.owners[indexes[0]] if indexes else -1))
        self.owners[indexes.start : indexes.stop] = [place] * len(indexes)
        return place

    def _way(self, ran: Marks | None) -> _Way:
        return _Way(ran, next(self._blocks))

    def _new_mark(self) -> int:
        self.marks += 1
        return self.marks - 1

    def _insert(self, offset: int, text: str) -> None:
        if not self._limits[0] <= offset + self._shift <= self._limits[1]:
            raise _UnsafeError
        self.insertions.append((offset + self._shift, text))

    def _indexes(self, node: Node) -> range:
        start = max(node.start_byte + self._shift, self._limits[0])
        end = min(node.end_byte + self._shift, self._limits[1])
        return range(bisect_left(self.starts, start), bisect_left(self.starts, end))

    def _texts(self, node: Node) -> list[bytes]:
        return [self.words[index].text for index in self._indexes(node)]

    def _text(self, node: Node) -> bytes:
        return self._data[node.start_byte + self._shift : node.end_byte + self._shift]


def _pasted(body: Sequence[Token]) -> Iterator[Token]:
    """A macro's body, with `a##b` respelt as a name and `#a` as a string."""
    for before, word in zip([None, *body], body, strict=False):
        if word.text == b"##":
            yield word._replace(text=b"__")
        elif before and before.text == b"#":
            yield before._replace(text=b'""')
        elif word.text != b"#":
            yield word
