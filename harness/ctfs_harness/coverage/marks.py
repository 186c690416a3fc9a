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

from tree_sitter import Node

from ctfs_harness import c_source
from ctfs_harness.c_source import Token
from ctfs_harness.coverage.macros import Macro, macros_of
from ctfs_harness.coverage.plan import Marks, Plan
from ctfs_harness.coverage.sheet import Sheet, UnsafeError, Way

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
        raise UnsafeError
    return child


def _operator(node: Node) -> str:
    is_operation = node.type in ("binary_expression", "unary_expression")
    return _field(node, "operator").type if is_operation else ""


def _joins_tests(node: Node) -> bool:
    while node.type == "parenthesized_expression" or _operator(node) == "!":
        node = node.named_children[-1]
    return _operator(node) in ("&&", "||")


class _Marker(Sheet):
    def __init__(self, data: bytes, loose: frozenset[bytes]) -> None:
        super().__init__(data)
        self._loose = loose

    def whole(self, node: Node) -> None:
        """A function, or the one that was put around a macro's body."""
        inserted, spans, marks = len(self.insertions), len(self.spans), self.marks
        try:
            if node.has_error:
                raise UnsafeError
            if self.limits[0]:
                self._statement(_field(node, "body"), self.way(None))
            else:
                self._statement(node, self.way(None))
        except (UnsafeError, RecursionError):
            del self.insertions[inserted:], self.spans[spans:]
            self.marks = marks
            for index in self.indexes(node):
                self.owners[index] = -1
            self.span(node, "unmeasured", self.way(()))

    def macro(self, macro: Macro) -> None:
        if macro.is_constant or _BRANCHES.isdisjoint(word.text for word in macro.body):
            return
        start, end = macro.body[0].start, macro.body[-1].end
        body = c_source.stand_in(self.data, list(_pasted(macro.body)), depth=1)[start:end]
        root = c_source.parse_stand_in(body.join(_AROUND_MACRO))
        self.shift, self.limits = start - len(_AROUND_MACRO[0]), (start, end)
        for index in self.indexes(root):
            self.owners[index] = -1
        if macro.name in self._loose or root.has_error:
            self.span(root, "unmeasured", self.way(()))
        else:
            self.whole(root.named_children[0])

    def _statement(self, node: Node, way: Way) -> None:
        if node.type == "function_definition":
            body = _field(node, "body")
            way = self.mark_after(body.children[0])
            self.span(node, "frame", way)
            self._statement(body, way)
        elif node.type in _LABELS:
            self._label(node)
        elif node.type == "compound_statement":
            self.span(node, "frame", way)
            self._sequence(node.named_children, way)
        elif node.type in ("declaration", "type_definition"):
            self._declaration(node, way)
        elif node.type == "if_statement":
            self.span(node, "code", way)
            true, false = self._condition(_field(node, "condition"), way)
            self._statement(_field(node, "consequence"), true)
            if otherwise := node.child_by_field_name("alternative"):
                self.span(otherwise, "frame", false)
                self._statement(otherwise.named_children[0], false)
        elif node.type in ("while_statement", "for_statement", "do_statement"):
            self._loop(node, way)
        elif node.type == "switch_statement":
            self.span(node, "code", way)
            self._expression(_field(node, "condition"), way)
            self._statement(_field(node, "body"), way)
        else:
            self.span(node, "code", way)
            self._expression(node, way)

    def _sequence(self, nodes: Sequence[Node], way: Way) -> None:
        for before, node in zip([None, *nodes], nodes, strict=False):
            if node.type not in _LABELS and self.indexes(node):
                if before and before.type not in _SIMPLE:
                    way = self.mark_before(node)
                elif self.after_directive(node) or (before and self._may_leave(before)):
                    way = self.mark_before(node)._replace(block=way.block)
            self._statement(node, way)

    def _may_leave(self, node: Node) -> bool:
        """Whether it has a call, or may be a macro."""
        texts = self.texts(node)
        return b"(" in texts or len(texts) <= 2

    def _label(self, node: Node) -> None:
        colon = next(child for child in node.children if child.type == ":")
        body = [child for child in node.named_children if child.start_byte > colon.start_byte]
        outer = node.parent
        while outer and outer.type in _LABELS:
            outer = outer.parent
        if not outer or outer.type != "compound_statement":
            raise UnsafeError
        # Of `case 1: case 2:`, the second must not be marked by falling through from the first.
        before = node.prev_named_sibling
        stacked = before and before.type == "case_statement" and before.children[-1].type == ":"
        if stacked:
            self.insert(node.start_byte, "if (0) { ")
        way = self.mark_after(colon)
        self.span(node, "frame", way)
        if stacked:
            self.insert(colon.end_byte, "}")
            way = self.mark_after(colon)
        self._sequence(body, self.way(way.ran))

    def _declaration(self, node: Node, way: Way) -> None:
        values = [
            _field(child, "value") for child in node.children if child.type == "init_declarator"
        ]
        is_static = any(self.text(child) == b"static" for child in node.children)
        self.span(node, "code" if values and not is_static else "frame", way)
        for value in () if is_static else values:
            self._expression(value, way)

    def _loop(self, node: Node, way: Way) -> None:
        body, test = _field(node, "body"), node.child_by_field_name("condition")
        self.span(node, "code", way)
        inside = self.way(way.ran)
        if start := node.child_by_field_name("initializer"):
            self._statement(start, way)
        if test and node.type == "while_statement" and self.texts(node)[0] != b"while":
            self._arguments(self.texts(node)[0], test, way)
            inside = self.mark_before(body, alone=True)
        elif test and self.text(test).strip(b"() ") not in (b"0", b"1", b"true", b"false"):
            true, _ = self._condition(test, way)
            inside = inside if node.type == "do_statement" else true
        elif test and node.type != "do_statement":
            inside = self.mark_before(body, alone=True)
        if step := node.child_by_field_name("update"):
            mark = self.new_mark()
            self.insert(step.start_byte, f"({{@{mark}@}}), ")
            self._statement(step, self.way((mark,)))
        self._statement(body, inside)

    def _expression(self, node: Node, way: Way) -> None:
        if node.type == "compound_statement":
            self._statement(node, way)
        elif node.type == "conditional_expression":
            self._choice(node, way)
        elif (operator := _operator(node)) in _COMPARISONS or operator in ("&&", "||"):
            self._condition(node, way)
        elif node.type == "call_expression":
            self._expression(function := _field(node, "function"), way)
            self._arguments(self.text(function), _field(node, "arguments"), way)
        elif node.type not in _OPAQUE:
            for child in node.named_children:
                self._expression(child, way)

    def _arguments(self, name: bytes, arguments: Node, way: Way) -> None:
        marks = self.marks
        if name not in _OPAQUE_CALLS:
            self._expression(arguments, way)
        if name in self._loose and self.marks != marks:
            raise UnsafeError

    def _choice(self, node: Node, way: Way) -> None:
        """The arms stay as they are, since `NULL` in one decides the type of the other."""
        test, otherwise = _field(node, "condition"), _field(node, "alternative")
        if then := node.child_by_field_name("consequence"):
            for arm, taken in zip((then, otherwise), self._condition(test, way), strict=True):
                self._statement(arm, taken)
            return
        self._expression(test, way)
        if self.text(otherwise) not in (b"0", b"NULL"):
            mark = self.new_mark()
            self._enclose(otherwise, f"(({{@{mark}@}}), ", ")", self.way((mark,)))

    def _enclose(self, node: Node, opening: str, closing: str, way: Way) -> None:
        if not self._loose.isdisjoint(self.texts(node)):
            raise UnsafeError
        self.insert(node.start_byte, opening)
        self._statement(node, way)
        self.insert(node.end_byte, closing)

    def _condition(self, node: Node, way: Way) -> tuple[Way, Way]:
        """The ways on from it, if it is true and if it is false."""
        true, false = self._outcomes(node, way)
        return self.way(true), self.way(false)

    def _outcomes(self, node: Node, way: Way) -> tuple[Marks, Marks]:
        if not _joins_tests(node):
            is_bracket = node.type == "parenthesized_expression"
            if is_bracket and node.named_children[0].type != "compound_statement":
                return self._outcomes(node.named_children[0], way)
            return self._test(node)

        place = self.span(node, "condition", self.way(way.ran))
        operator = _operator(node)
        true, false = self._outcomes(node.named_children[0], way)
        if operator == "!":
            true, false = false, true
        elif operator == "&&":
            true, also = self._outcomes(_field(node, "right"), self.way(true))
            false += also
        elif operator == "||":
            also, false = self._outcomes(_field(node, "right"), self.way(false))
            true += also
        self.spans[place] = replace(self.spans[place], true=true, false=false)
        return true, false

    def _test(self, node: Node) -> tuple[Marks, Marks]:
        if not self._loose.isdisjoint(self.texts(node)):
            raise UnsafeError
        true, false = self.new_mark(), self.new_mark()
        way = self.way((true, false))
        place = self.span(node, "test", way)
        self.spans[place] = replace(self.spans[place], true=(true,), false=(false,))
        self.insert(node.start_byte, "((")
        inner = node
        while inner.type == "parenthesized_expression" or _operator(inner) == "!":
            inner = inner.named_children[0]
        for part in inner.named_children if _operator(inner) in _COMPARISONS else [inner]:
            self._expression(part, way)
        self.insert(node.end_byte, f") ? ({{@{true}@ 1;}}) : ({{@{false}@ 0;}}))")
        return (true,), (false,)


def _pasted(body: Sequence[Token]) -> Iterator[Token]:
    """A macro's body, with `a##b` respelt as a name and `#a` as a string."""
    for before, word in zip([None, *body], body, strict=False):
        if word.text == b"##":
            yield word._replace(text=b"__")
        elif before and before.text == b"#":
            yield before._replace(text=b'""')
        elif word.text != b"#":
            yield word
