"""The kinds of argument that calls take: how each is read, and how it is written back."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_

from ctfs_harness.errors import InputError
from ctfs_harness.sizes import parse_size

from .model import Argument

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

MAX_OFFSET = 4 * GIB
MAX_LENGTH = 64 * MIB
MAX_TIMES = 16
MAX_PIECES = 16
MAX_PATH = 8192  # twice PATH_MAX, so that ENAMETOOLONG can be tested
MAX_PAGE = 1 << 24
MAX_ID = (1 << 31) - 1
MAX_SECONDS = (1 << 31) - 1  # what every Linux file system can hold

NANOSECONDS = 10**9
TIME_NOW = -1
TIME_OMIT = -2

_HEX = re.compile(r"0x[0-9a-f]{1,30}")
_TIME = re.compile(r"(\d{1,30})(?:\.(\d{1,9}))?", re.ASCII)

_ACCESS = {"rdonly": os.O_RDONLY, "wronly": os.O_WRONLY, "rdwr": os.O_RDWR, "path": os.O_PATH}
_FLAGS = {
    "creat": os.O_CREAT,
    "excl": os.O_EXCL,
    "trunc": os.O_TRUNC,
    "append": os.O_APPEND,
    "directory": os.O_DIRECTORY,
    "nofollow": os.O_NOFOLLOW,
    "tmpfile": os.O_TMPFILE & ~os.O_DIRECTORY,
    "sync": os.O_SYNC & ~os.O_DSYNC,
    "dsync": os.O_DSYNC,
}
# O_TMPFILE and O_SYNC each include another flag.
_IMPLIED = {"tmpfile": "directory", "sync": "dsync"}

ROOT = "/"  # in place of a directory's descriptor

# The modes of fallocate, from linux/falloc.h.
KEEP_SIZE, PUNCH_HOLE, COLLAPSE_RANGE, ZERO_RANGE, INSERT_RANGE = 0x01, 0x02, 0x08, 0x10, 0x20
ALLOCATIONS = {
    "0": 0,
    "keep-size": KEEP_SIZE,
    "punch-hole": PUNCH_HOLE | KEEP_SIZE,
    "zero-range": ZERO_RANGE,
    "zero-range,keep-size": ZERO_RANGE | KEEP_SIZE,
    "collapse-range": COLLAPSE_RANGE,
    "insert-range": INSERT_RANGE,
}

# What may hold the image in place of a file on DAX.
HOSTS = {"module": 1, "disk": 1 << 6}
# The options of `mount`, as crashgen/fs/target.cpp reads them. At most one of each group is given.
MOUNTINGS = (
    HOSTS,
    {"small-pages": 2},
    {"clwb": 1 << 2, "clflushopt": 2 << 2, "clflush": 3 << 2},
    {"avx512": 1 << 4, "avx2": 2 << 4, "sse2": 3 << 4},
    {"mapped-buffers": 1 << 7},
)
_MOUNT_OPTIONS = tuple(name for group in MOUNTINGS for name in group)
MAX_SLOTS = 16  # as many as the smallest image has room for


@dataclass(frozen=True)
class Kind:
    """`read` raises ValueError with the rest of a sentence that starts with the word."""

    read: Callable[[str], Argument]
    show: Callable[[Argument], str] = str
    words: tuple[str, ...] = ()  # the values or flags that it has names for
    is_descriptor: bool = False


def show_size(value: Argument) -> str:
    """The shortest exact spelling of a size."""
    size = int(value)
    for suffix, unit in (("G", GIB), ("M", MIB), ("k", KIB)):
        if size and size % unit == 0:
            return f"{size // unit}{suffix}"
    return str(size)


def read_size(word: str, low: int, high: int) -> int:
    """A whole number from `low` to `high`, such as 5000, 0x1000, 12k, 1.5M or 1GiB."""
    digits = word.lower().removeprefix("-" if word.startswith("-") else "+")
    try:
        value = int(digits, 16) if _HEX.fullmatch(digits) else parse_size(digits)
    except InputError:
        raise ValueError("is not a whole number such as 5000, 12k or 2M") from None
    if re.fullmatch(r"[0-9]+\.[0-9]{3}b?", digits):
        raise ValueError("could be a fraction or thousands; write it without the point")
    value = -value if word.startswith("-") else value
    if not low <= value <= high:
        raise ValueError(f"must be from {show_size(low)} to {show_size(high)}")
    return value


def _size(low: int, high: int) -> Kind:
    return Kind(lambda word: read_size(word, low, high), show_size)


def _namer(values: Mapping[str, Argument]) -> Callable[[Argument], str]:
    return {value: name for name, value in values.items()}.__getitem__


def _choice(values: Mapping[str, int]) -> Kind:
    def read(word: str) -> int:
        name = word.lower().removeprefix("seek_")
        if name not in values:
            raise ValueError(f"is not one of {', '.join(values)}")
        return values[name]

    return Kind(read, _namer(values), tuple(values))


def _flags(bits: Mapping[str, int], *, none: str = "0", exclusive: bool = False) -> Kind:
    """Names joined by commas. C's will do too, such as AT_SYMLINK_NOFOLLOW or R_OK."""
    values = {none: 0, **bits}

    def read(word: str) -> int:
        spelt = re.sub(r"\b(at_symlink|at|rename|rwf|o)_|_ok\b", "", word.lower()).replace("_", "-")
        names = set(re.split(r"[,|]", spelt))
        if not names <= values.keys() or (exclusive and len(names) > 1):
            choice = ", ".join(values)
            raise ValueError(f"is not {'one' if exclusive else 'a list'} of {choice}")
        return sum(values[name] for name in names)

    def show(value: Argument) -> str:
        return ",".join(name for name, bit in bits.items() if int(value) & bit) or none

    return Kind(read, show, tuple(values))


def pieces_of(pieces: Argument) -> list[int]:
    """The lengths in an argument of the kind `pieces`. A number is one piece."""
    return [int(length) for length in str(pieces).split(",")]


def _read_pieces(word: str) -> str:
    parts = word.split(",")
    if len(parts) > MAX_PIECES:
        raise ValueError(f"has more than {MAX_PIECES} pieces")
    if any(re.fullmatch(r"0[0-9]+", part) for part in parts[1:]):
        raise ValueError("could be pieces or thousands; a comma stands only between pieces")
    try:
        sizes = [read_size(part, 0, MAX_LENGTH) for part in parts]
    except ValueError as error:
        raise ValueError(f"is not a list such as 100,0,4k: a piece {error}") from None
    if sum(sizes) > MAX_LENGTH:
        raise ValueError(f"adds up to more than {show_size(MAX_LENGTH)}")
    return ",".join(map(str, sizes))


def _read_path(word: str) -> str:
    if len(word.encode()) > MAX_PATH:
        raise ValueError(f"is longer than {MAX_PATH} bytes")
    return word


def _read_descriptor(word: str) -> str:
    if not re.fullmatch(r"\w{1,32}", word):
        raise ValueError("is not a descriptor's name, which is 1 to 32 letters or digits")
    return word


def _read_directory(word: str) -> str:
    if word != ROOT and not re.fullmatch(r"\w{1,32}", word):
        raise ValueError(f"is neither a descriptor's name nor {ROOT}, which stands for the root")
    return word


def _read_mode(word: str) -> int:
    if not re.fullmatch(r"(0o?)?[0-7]{1,4}", word):
        raise ValueError("is not an octal mode such as 644")
    return int(word, 8)


def _read_id(word: str) -> int:
    if word == "-1" or word.lower() == "keep":
        return -1
    if not re.fullmatch(r"[0-9]{1,10}", word) or int(word) > MAX_ID:
        raise ValueError(f"is not a number from 0 to {MAX_ID}, or -1 for no change")
    return int(word)


def _read_time(word: str) -> int:
    special = {"now": TIME_NOW, "omit": TIME_OMIT}.get(word.lower().removeprefix("utime_"))
    if special is not None:
        return special
    match = _TIME.fullmatch(word)
    if not match or int(match[1]) > MAX_SECONDS:
        raise ValueError(f"is not now, omit, or seconds from 0 to {MAX_SECONDS} such as 1000.5")
    return int(match[1]) * NANOSECONDS + int((match[2] or "").ljust(9, "0"))


def _show_time(value: Argument) -> str:
    if value in (TIME_NOW, TIME_OMIT):
        return "now" if value == TIME_NOW else "omit"
    seconds, rest = divmod(int(value), NANOSECONDS)
    return f"{seconds}.{rest:09}".rstrip("0") if rest else str(seconds)


def _read_flags(word: str) -> int:
    names = {name.removeprefix("o_") for name in re.split(r"[,|]", word.lower())}
    if not names <= _ACCESS.keys() | _FLAGS.keys():
        raise ValueError(f"is not a list of {', '.join([*_ACCESS, *_FLAGS])}, joined by commas")
    access = [_ACCESS[name] for name in names if name in _ACCESS]
    if len(access) > 1:
        raise ValueError("may hold only one of rdonly, wronly, rdwr and path")
    names |= {implied for name, implied in _IMPLIED.items() if name in names}
    if {"creat", "directory"} <= names and "tmpfile" not in names:
        raise ValueError("joins creat and directory, on which versions of Linux disagree")
    return (access[0] if access else os.O_RDWR) | sum(_FLAGS.get(name, 0) for name in names)


def _show_flags(value: Argument) -> str:
    flags = int(value)
    flags &= ~sum(_FLAGS[implied] for name, implied in _IMPLIED.items() if flags & _FLAGS[name])
    names = [name for name, bits in _ACCESS.items() if flags & (os.O_ACCMODE | os.O_PATH) == bits]
    return ",".join(names + [name for name, bit in _FLAGS.items() if flags & bit])


def _read_allocation(word: str) -> int:
    spelt = word.lower().replace("_", "-").replace("falloc-fl-", "")
    modes = [ALLOCATIONS.get(name, -1) for name in re.split(r"[,|]", spelt)]
    if (mode := reduce(or_, modes)) not in ALLOCATIONS.values():
        raise ValueError(f"is not one of {' '.join(ALLOCATIONS)}")
    return mode


def _read_mounting(word: str) -> int:
    names = set(re.split(r"[,|]", word.lower())) - {"plain"}
    if not names <= set(_MOUNT_OPTIONS):
        raise ValueError(f"is not a list of {', '.join(_MOUNT_OPTIONS)}, joined by commas")
    for group in MOUNTINGS:
        if len(names & group.keys()) > 1:
            raise ValueError(f"may hold only one of {', '.join(group)}")
    return sum(group.get(name, 0) for group in MOUNTINGS for name in names)


def _show_mounting(value: Argument) -> str:
    names = [
        name
        for group in MOUNTINGS
        for name, bits in group.items()
        if int(value) & reduce(or_, group.values()) == bits
    ]
    return ",".join(names) or "plain"


# By their names in the table of calls.
KINDS = {
    **dict.fromkeys(("path", "other"), Kind(_read_path)),
    **dict.fromkeys(("uid", "gid"), Kind(_read_id)),
    **dict.fromkeys(("atime", "mtime"), Kind(_read_time, _show_time)),
    **dict.fromkeys(("fd", "file"), Kind(_read_descriptor, is_descriptor=True)),
    **dict.fromkeys(("dir", "other-dir"), Kind(_read_directory, is_descriptor=True)),
    "offset": _size(0, MAX_OFFSET),
    "distance": _size(-MAX_OFFSET, MAX_OFFSET),
    "length": _size(0, MAX_LENGTH),
    "pieces": Kind(
        _read_pieces,
        lambda pieces: ",".join(map(show_size, pieces_of(pieces))),
        ("0", "7", "64", "100", "1000", "4k", "9000"),
    ),
    "limit": Kind(
        lambda word: -1 if word.lower() == "none" else read_size(word, 0, MAX_OFFSET),
        lambda limit: "none" if limit == -1 else show_size(limit),
        ("none", "100", "4k", "6000", "40k"),
    ),
    "pages": Kind(lambda word: read_size(word, 0, MAX_PAGE)),
    "repeats": Kind(lambda word: read_size(word, 1, MAX_TIMES)),
    "slots": Kind(lambda word: read_size(word, 0, MAX_SLOTS)),
    "mounting": Kind(_read_mounting, _show_mounting, _MOUNT_OPTIONS),
    "mode": Kind(_read_mode, lambda mode: f"{int(mode):03o}"),
    "flags": Kind(_read_flags, _show_flags, (*_ACCESS, *_FLAGS)),
    "allocation": Kind(_read_allocation, _namer(ALLOCATIONS), tuple(ALLOCATIONS)),
    # These are from linux/fcntl.h and linux/fs.h.
    "at-flags": _flags({"nofollow": 0x100, "empty-path": 0x1000}),
    "link-flags": _flags({"follow": 0x400, "empty-path": 0x1000}),
    "unlink-flags": _flags({"removedir": 0x200}),
    "rename-flags": _flags({"noreplace": 1, "exchange": 2}, exclusive=True),
    "write-flags": _flags({"append": 0x10, "sync": 0x04, "dsync": 0x02}),
    "exec-flags": _choice({"cloexec": 1}),
    "lock-flags": _choice({"shared": 1, "exclusive": 2, "unlock": 8}),
    "status-flags": _flags({"append": os.O_APPEND}),
    "access": _flags({"r": os.R_OK, "w": os.W_OK, "x": os.X_OK}, none="f"),
    "whence": _choice({"set": os.SEEK_SET, "cur": os.SEEK_CUR, "end": os.SEEK_END}),
    "page-size": _choice({"huge": 1, "small": 0}),
    "flag-use": _choice({"flag": 1, "noflag": 0, "stale": 2}),
}
