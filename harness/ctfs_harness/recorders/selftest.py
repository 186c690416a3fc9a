"""Tries a recorder on programs whose traces are known. selftest/selftest.h has the notation."""

import os
import re
import shutil
import tempfile
from itertools import zip_longest
from pathlib import Path

from ctfs_harness import native, progress
from ctfs_harness.cache import cache_dir, cache_key, locked
from ctfs_harness.errors import CannotRunError
from ctfs_harness.recorders import base
from ctfs_harness.recorders.base import Run, Tool
from ctfs_harness.recorders.trace import Event

POOL_BYTES = 4 * 4096

_SECONDS = 600


def require_pass(tool: Tool) -> None:
    """A pass is remembered for as long as the tool and the tests stay the same."""
    tests = base.source_digest("selftest", "include")
    name = cache_key(tool.identity, tests, *tool.self_tests)
    folder = cache_dir("recorders", f"{tool.name}-tested-{name}")
    with locked(folder):
        if (folder / "passed").exists():
            return
        with progress.status(f"Testing the {tool.name} recorder"):
            for test in tool.self_tests:
                if problem := try_program(tool, base.native_folder() / "selftest" / f"{test}.c"):
                    raise CannotRunError(
                        f"the {tool.name} recorder failed its self-test, and is refused: {problem}"
                    )
        (folder / "passed").touch()


def compile_program(source: Path, program: Path, *flags: str) -> Path:
    folders = [f"-I{base.native_folder() / name}" for name in ("include", "selftest")]
    options = ["-std=gnu11", "-D_GNU_SOURCE", "-O1", "-g", "-gdwarf-4", "-pthread", *folders]
    base.build_step(source.name, [*native.compiler("CC"), *options, source, "-o", program, *flags])
    return program


def try_program(tool: Tool, source: Path) -> str | None:
    """How the program's trace differs from the one in its comments, if it does."""
    with tempfile.TemporaryDirectory(dir=cache_dir("recorders")) as name:
        folder = Path(name)
        pool, before = folder / "pool", folder / "before"
        for image in (pool, before):
            image.write_bytes(bytes(POOL_BYTES))
        argv = [str(compile_program(source, folder / source.stem)), str(pool)]
        try:
            events = tool.read_events(
                tool.record(Run(argv, pool, before, folder, os.environ, _SECONDS))
            )
        except CannotRunError as error:
            return f"{source.name}: {error}"
    return _first_difference(source, events)


def describe(event: Event) -> str:
    layouts: dict[str, list[int | str]] = {
        "store": [event.offset, event.data.hex()],
        "stream": [event.offset, event.data.hex()],
        "msync": [event.offset, event.length],
        "marker": [event.data.decode(errors="replace")],
        "fence": [],
        "locked": [],
    }
    details = layouts.get(event.kind, [event.offset])
    thread = [f"T{event.thread}"] if event.thread else []
    elements = [f"by {event.element}"] if event.element else []
    return " ".join(map(str, [*thread, event.kind, *details, *elements]))


def expected(source: Path) -> list[tuple[int, str]]:
    """The events that its comments give, each with its line."""
    return [
        (number, re.sub(r"(\w+)\*(\d+)\+?", lambda run: run[1] * int(run[2]), event))
        for number, line in enumerate(source.read_text().splitlines(), 1)
        if (comment := re.search(r"/\* => (.*) \*/", line))
        for event in comment[1].split("; ")
    ]


def _first_difference(source: Path, events: list[Event]) -> str | None:
    has_lines = shutil.which("addr2line") is not None
    for wanted, event in zip_longest(expected(source), events):
        if wanted is None:
            return f"{source.name}: found `{describe(event)}` after the last event"
        line, text = wanted
        place = f"{source.name}:{line}"
        if event is None or describe(event) != text:
            found = f"`{describe(event)}`" if event else "the end of the trace"
            return f"{place}: expected `{text}`, and found {found}"
        blamed = f"{Path(event.site.file).name}:{event.site.line}"
        if has_lines and event.site.file and blamed != place:
            return f"{place}: `{text}` was put at {blamed}"
    return None
