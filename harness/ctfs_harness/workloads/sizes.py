"""The suite `sizes`: every three calls that move the end of one new file, or its blocks.

A file's size and the blocks that it holds are two records, which holes, truncation and allocation
pull apart. The `seq` suites start from files that have data, and have no allocation past the end in
their sequences.
"""

from itertools import product

_CALLS = (
    "append /f 96",
    "write /f 8 40",
    "write /f 8200 48",
    "truncate /f 0",
    "truncate /f 72",
    "truncate /f 9000",
    "fallocate /f 0 5000",
    "fallocate /f 0 5000 keep-size",
)
_MEMBERS = tuple(product(_CALLS, repeat=3))

COUNT = len(_MEMBERS)


def text(index: int, _seed: int) -> str:
    return "create /f\n---\n" + "".join(f"{call}\n" for call in _MEMBERS[index])
