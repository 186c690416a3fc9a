"""Ctrl-C, SIGTERM and SIGHUP, all as one KeyboardInterrupt in the main thread."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_received = False
_held = False
_deferring = 0
_ignored: list[signal.Signals] = []


def install() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.signal(number, _handle) == signal.SIG_IGN:
            _ignored.append(number)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, _handle)


def restore() -> None:
    """Before an exec: the next program gets the signals as a shell would have given them."""
    for number in _ignored:
        signal.signal(number, signal.SIG_IGN)
    # Python ignores these two, and exec would pass that on.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)


def received() -> bool:
    """For a caller of code that ends its own work tidily when it is interrupted."""
    return _received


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
