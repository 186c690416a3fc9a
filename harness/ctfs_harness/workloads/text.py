"""Writes a workload out: for people, and for the worker."""

from __future__ import annotations

import shlex
from functools import lru_cache
from urllib.parse import quote

from .arguments import show_size
from .calls import CALLS
from .model import Argument, Call, Workload
from .repeats import folded

WORKER_FORMAT = 1


def describe(call: Call) -> str:
    """The call as a line of a workload file, without the arguments that are defaults."""
    pairs = list(zip(CALLS[call.op].parameters, call.args, strict=True))
    while pairs and pairs[-1][0].default == pairs[-1][1]:
        pairs.pop()
    words = [call.cut, call.op, *(_quote(p.kind.show(value)) for p, value in pairs)]
    return " ".join(words).lstrip()


def _quote(word: str) -> str:
    # shlex would quote every name that is not ASCII.
    plain = word and all(char.isalnum() or char in "/._-,+:=@" for char in word)
    return word if plain else shlex.quote(word)


def user_text(workload: Workload) -> str:
    """A workload file that parses to an equal workload."""
    lines = [f"# {workload.summary}"] if workload.summary else []
    lines += [f"image {show_size(workload.image_size)}", *folded([*map(describe, workload.setup)])]
    lines.append("---")
    thread = section = 0
    for call in workload.calls:
        if section and call.section != section:
            lines.append("join")
        if call.thread and (call.thread, call.section) != (thread, section):
            lines.append(f"thread {call.thread}")
        thread, section = call.thread, call.section
        lines.append(("  " if thread else "") + describe(call))
    if section:
        lines.append("join")
    return "\n".join(lines) + "\n"


def worker_text(workload: Workload) -> str:
    """The canonical form, in ASCII. Equal workloads give equal text, whatever their names.

    A call is `SECTION THREAD DESCRIPTION OP ARGUMENT...`. Numbers are decimal. Text is a colon,
    then its percent-encoded UTF-8. The OP of a call that is cut short reads like `die:append`.
    """
    lines = [f"workload {WORKER_FORMAT} {workload.image_size}"]
    lines += [*map(_worker_line, workload.setup), "---", *map(_worker_line, workload.calls)]
    return "\n".join(lines) + "\n"


@lru_cache(maxsize=1024)
def _worker_line(call: Call) -> str:
    op = f"{call.cut}:{call.op}" if call.cut else call.op
    head = [_field(call.section), _field(call.thread), _field(describe(call)), op]
    return " ".join(head + [_field(arg) for arg in call.args])


def _field(value: Argument) -> str:
    return ":" + quote(value) if isinstance(value, str) else str(value)
