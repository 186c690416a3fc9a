"""Ctrl-C, SIGTERM and SIGHUP, all as one KeyboardInterrupt in the main thread."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_received = False
_held = False
_deferring = 0


def install() -> None:
    signal.signal(signal.SIGINT, _handle)
    signal.signal(signal.SIGTERM, _handle)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, _handle)


@contextmanager
def deferred() -> Iterator[None]:
    """Holds an interrupt back until a block of the main thread has ended."""
    global _deferring, _held
    _deferring += 1
    try:
        yield
    finally:
        _deferring -= 1
    if _held and not _deferring:
        _held = False
        raise KeyboardInterrupt


def _handle(signum: int, frame: FrameType | None) -> None:
    global _received, _held
    # Only the first signal counts: a second would cut short the cleaning up after it.
    if _received:
        return
    _received = True
    if not _deferring:
        raise KeyboardInterrupt
    _held = True
