"""Reads a trace that one of our recorders has just written. docs/crashgen.md gives the bytes.

A user's trace goes to crashgen's reader, which checks everything, and never through here.
"""

import io
import struct
from dataclasses import dataclass
from pathlib import Path

KINDS = (
    *("store", "stream", "clwb", "clflushopt", "clflush", "fence", "locked", "msync"),
    *("call", "return", "marker"),
)
_WITH_BYTES = ("store", "stream", "call", "return", "marker")


@dataclass(frozen=True)
class Site:
    file: str = ""
    line: int = 0
    function: str = ""


@dataclass(frozen=True)
class Event:
    kind: str
    offset: int = 0
    length: int = 0
    data: bytes = b""
    thread: int = 0
    phase: str = ""
    site: Site = Site()
    element: int = 0
    """For a string store, the size of its elements."""


@dataclass(frozen=True)
class Trace:
    recorder: str
    traits: int
    image_size: int
    events: list[Event]


def read_trace(path: Path) -> Trace:
    file = io.BytesIO(path.read_bytes())

    def numbers(layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    def count() -> int:
        return numbers("<I")[0]

    def text() -> str:
        return file.read(count()).decode(errors="surrogateescape")

    _, traits, image_size = numbers("<8xIIQ")
    recorder = text()
    phases = [text() for _ in range(count())]
    sites = [Site(text(), count(), text()) for _ in range(count())]
    events = []
    for _ in range(numbers("<Q")[0]):
        kind, phase, thread, site, offset, length = numbers("<BBHIQQ")
        name, element = KINDS[kind % 16], kind // 16
        data = file.read(length) if name in _WITH_BYTES else b""
        events.append(
            Event(name, offset, length, data, thread, phases[phase], sites[site], element)
        )
    return Trace(recorder, traits, image_size, events)
