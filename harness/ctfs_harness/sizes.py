"""Sizes as people write them: 4096, 4k, 64M, 1GiB."""

import re

from ctfs_harness.errors import InputError

MAX_SIZE = 2**63 - 1

_UNITS = "kmgtp"
_SIZE = re.compile(r"([0-9]{1,20})(?:\.([0-9]{1,9}))? ?(?:([kmgtp])(?:i?b)?|b)?", re.ASCII | re.I)


def parse_size(text: str) -> int:
    """Bytes. Every suffix is a power of 1024, in any letter case."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise InputError(f"{text[:40]!r} is not a size; write one like 4096, 4k, 64M or 1GiB")
    whole, fraction, unit = match.groups("")
    scale = 1 << 10 * (_UNITS.index(unit.lower()) + 1) if unit else 1
    size, rest = divmod(int(whole + fraction) * scale, int("1" + "0" * len(fraction)))
    if rest:
        raise InputError(f"{text!r} is not a whole number of bytes")
    if size > MAX_SIZE:
        raise InputError(f"{text!r} is too large; sizes end below 2^63 bytes")
    return size
