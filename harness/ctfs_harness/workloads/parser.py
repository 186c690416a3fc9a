"""Reads the workload language. docs/workloads.md describes it."""

from __future__ import annotations

import difflib
import re
import shlex
from dataclasses import replace
from functools import lru_cache

from .arguments import ROOT, read_size, show_size
from .calls import CALLS, CUTS, Parameter
from .model import Argument, Call, Workload, WorkloadError, tidy_sections
from .sizing import MAX_IMAGE, MIN_IMAGE, PAGE, TooLargeError, image_size_for

MAX_LINE_CHARACTERS = 20_000
MAX_CALLS = 10_000
MAX_CRASHED_CALLS = 1_000
MAX_THREAD_CALLS = 4  # the oracle runs every order of a section
MAX_DESCRIPTORS = 64

_NEWLINE = re.compile(r"\r*\n|\r")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
# As in a shell, a `#` inside a word or in quotes starts no comment.
_QUOTED_OR_COMMENT = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?P<comment>(?:^|\s)#.*)""")
_BLANKS = " \t\u00a0\u2007\u202f\u3000"
_KEYWORDS = ("image", "repeat", "thread", "join")


def parse(text: str, name: str, file: str | None = None) -> Workload:
    """Reads a workload. Raises WorkloadError, which names `file` or else `name`."""
    file = file or name
    reader = _Reader()
    # Some DOS editors end a file with Ctrl-Z.
    lines = [line.lstrip("\ufeff") for line in _NEWLINE.split(text.rstrip("\x1a"))]
    try:
        for number, line in enumerate(lines, 1):
            reader.line = number
            reader.take(_split(line))
        setup, calls = reader.finish()
        image_size = image_size_for(setup, calls, reader.image_size)
    except TooLargeError as error:
        raise WorkloadError(file, error.line, str(error)) from None
    except ValueError as error:
        raise WorkloadError(file, reader.line, str(error)) from None
    first = next((line.strip() for line in lines if line.strip()), "")
    summary = first.lstrip("#").strip() if first.startswith("#") else ""
    return Workload(name, image_size, setup, calls, summary, file)


@lru_cache(maxsize=1024)
def _split(line: str) -> tuple[str, ...]:
    if len(line) > MAX_LINE_CHARACTERS:
        raise ValueError(f"the line is longer than {MAX_LINE_CHARACTERS} characters")
    if "\0" in line:
        raise ValueError("the line holds a NUL byte; save the file as UTF-8")
    line = _QUOTED_OR_COMMENT.sub(lambda m: "" if m["comment"] else m[0], line)
    if control := _CONTROL.search(line):
        raise ValueError(f"the line holds the control character U+{ord(control[0]):04X}")
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = _BLANKS, True, ""
    try:
        return tuple(lexer)
    except ValueError as error:
        quote = "quotation" in str(error)
        raise ValueError("a quote is not closed" if quote else "the line ends in \\") from None


def _brief(word: str) -> str:
    return repr(word if len(word) <= 40 else word[:37] + "...")


def _argument(op: str, parameter: Parameter, word: str) -> Argument:
    try:
        return parameter.kind.read(word)
    except ValueError as error:
        raise ValueError(f"{op}: {parameter.name} {_brief(word)} {error}") from None


def _number(words: tuple[str, ...], low: int, high: int) -> int:
    try:
        return read_size(words[1], low, high)
    except ValueError as error:
        raise ValueError(f"{words[0].lower()}: {_brief(words[1])} {error}") from None


@lru_cache(maxsize=1024)
def _call(words: tuple[str, ...], line: int) -> Call:
    op, given = words[0].lower(), words[1:]
    if op in CUTS:
        return _cut_call(op, given, line)
    if op not in CALLS:
        close = difflib.get_close_matches(op[:40], [*CALLS, *CUTS, *_KEYWORDS], n=1)
        hint = f"did you mean {close[0]}?" if close else f"the calls are {', '.join(CALLS)}"
        raise ValueError(f"unknown call {_brief(words[0])}; {hint}")
    parameters = CALLS[op].parameters
    if not sum(p.default is None for p in parameters) <= len(given) <= len(parameters):
        amount = "many" if len(given) > len(parameters) else "few"
        raise ValueError(f"too {amount} arguments; the form is: {CALLS[op].usage(op)}")
    args = [_argument(op, p, word) for p, word in zip(parameters, given, strict=False)]
    args += [p.default for p in parameters[len(given) :] if p.default is not None]
    return Call(op, tuple(args), line=line)


def _cut_call(cut: str, words: tuple[str, ...], line: int) -> Call:
    if not words or words[0].lower() in (*CUTS, *_KEYWORDS):
        raise ValueError(f"the form is: {cut} CALL ARGUMENTS...")
    call = _call(words, line)
    if not CALLS[call.op].can_be_cut:
        raise ValueError(f"{cut} cannot cut {call.op} short")
    return replace(call, cut=cut)


@lru_cache(maxsize=1024)
def _descriptors(call: Call) -> frozenset[Argument]:
    pairs = zip(CALLS[call.op].parameters, call.args, strict=True)
    return frozenset(value for parameter, value in pairs if parameter.kind.is_descriptor) - {ROOT}


def _raced_descriptor(one: Call, other: Call) -> Argument | None:
    """One whose number a call could meet after it has gone to another file."""
    for call, beside in ((one, other), (other, one)):
        changes = CALLS[call.op].step in ("open", "dup", "close") and CALLS[call.op].opens == "-"
        if changes and call.args[0] in _descriptors(beside):
            return call.args[0]
    return None


class _Reader:
    """The state between lines. Its methods raise ValueError with the cause."""

    def __init__(self) -> None:
        self.line: int | None = None
        self.image_size = 0
        self._calls: list[Call] = []
        self._divider: int | None = None
        self._divider_line: int | None = None
        self._thread = 0
        self._section = 0
        self._descriptors: set[Argument] = set()

    def take(self, words: tuple[str, ...]) -> None:
        if not words:
            return
        keyword = words[0].lower()
        if keyword.startswith("---") and not keyword.strip("-"):
            self._divide(words)
        elif keyword in _KEYWORDS:
            getattr(self, f"_on_{keyword}")(words)
        else:
            self._add(words)

    def finish(self) -> tuple[tuple[Call, ...], tuple[Call, ...]]:
        first = self._divider or sum(call.op == "user" for call in self._calls)
        setup, calls = self._calls[:first], self._calls[first:]
        for call in calls:
            if CALLS[call.op].setup_only or CUTS.get(call.cut) == "setup":
                self.line = call.line
                raise ValueError(f"{call.cut or call.op} is for set-up; put it above a --- line")
        if len(calls) > MAX_CRASHED_CALLS:
            self.line = calls[MAX_CRASHED_CALLS].line
            raise ValueError(f"at most {MAX_CRASHED_CALLS} calls are crashed; make some set-up")
        if not calls:
            if self._divider is None:
                self.line = 1
                raise ValueError("the workload has no call")
            self.line = self._divider_line
            raise ValueError("no call follows the --- line, so nothing would be crashed")
        return tuple(setup), tidy_sections(calls)

    def _divide(self, words: tuple[str, ...]) -> None:
        if len(words) > 1:
            raise ValueError("--- stands on a line of its own")
        if self._divider is not None:
            raise ValueError(f"a second --- line; the first is line {self._divider_line}")
        if self._section:
            raise ValueError("threads cannot run in set-up; move them below this line")
        self._divider, self._divider_line = len(self._calls), self.line

    def _on_image(self, words: tuple[str, ...]) -> None:
        if len(words) != 2:
            raise ValueError("the form is: image SIZE")
        if self.image_size or self._calls:
            raise ValueError("image comes once, before the first call")
        self.image_size = _number(words, MIN_IMAGE, MAX_IMAGE) // PAGE * PAGE

    def _on_repeat(self, words: tuple[str, ...]) -> None:
        if len(words) < 3 or words[2].lower() in _KEYWORDS:
            raise ValueError("the form is: repeat COUNT CALL ARGUMENTS...")
        for i in range(1, _number(words, 1, MAX_CALLS) + 1):
            self._add(tuple(word.replace("{}", str(i)) for word in words[2:]))

    def _on_thread(self, words: tuple[str, ...]) -> None:
        if words[1:] not in (("1",), ("2",)):
            raise ValueError("the form is: thread 1, or thread 2")
        if not self._thread:
            self._section += 1
        self._thread = int(words[1])

    def _on_join(self, words: tuple[str, ...]) -> None:
        if len(words) > 1 or not self._thread:
            raise ValueError("join takes no argument, and follows thread 1 and thread 2")
        self._thread = 0

    def _add(self, words: tuple[str, ...]) -> None:
        call = _call(words, self.line or 0)
        if len(self._calls) >= MAX_CALLS:
            raise ValueError(f"the workload has more than {MAX_CALLS} calls")
        if self._calls and CALLS[call.op].raw != CALLS[self._calls[0].op].raw:
            raise ValueError("back, release and pswap run on a bare image, not beside file calls")
        self._descriptors |= _descriptors(call)
        if len(self._descriptors) > MAX_DESCRIPTORS:
            raise ValueError(f"the workload names more than {MAX_DESCRIPTORS} descriptors")
        if call.op == "user" and (self._calls or self._divider is not None):
            raise ValueError("user comes once, before the first call and any --- line")
        if call.op == "back" and int(call.args[1]) * PAGE > MAX_IMAGE:
            raise ValueError(f"back: the largest image is {show_size(MAX_IMAGE)}")
        if call.op == "mkfs" and any(c.op == "mkfs" and c.args != call.args for c in self._calls):
            raise ValueError("each mkfs of a workload must ask for as many slots as the first")
        if self._thread:
            call = replace(call, thread=self._thread, section=self._section)
            self._check_threaded(call)
        self._calls.append(call)

    def _check_threaded(self, call: Call) -> None:
        if CALLS[call.op].raw:
            raise ValueError("ctk takes no lock, so its calls cannot run in threads")
        if call.cut or CALLS[call.op].alone:
            raise ValueError(
                f"{call.cut or call.op} cannot run beside another thread; put it after join"
            )
        section = [c for c in self._calls[-2 * MAX_THREAD_CALLS :] if c.section == call.section]
        if sum(other.thread == call.thread for other in section) >= MAX_THREAD_CALLS:
            raise ValueError(f"a thread has at most {MAX_THREAD_CALLS} calls before a join")
        for other in section:
            if other.thread != call.thread and (name := _raced_descriptor(call, other)):
                raise ValueError(
                    f"one thread opens or closes {name} while the other uses it "
                    f"(line {other.line}); give each thread its own descriptor"
                )
