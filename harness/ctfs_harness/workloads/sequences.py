"""seq1, seq2 and seq3: every sequence of calls from a fixed list, on a small tree.

The method is that of CrashMonkey's ACE. A call whose file an earlier call took away stays in its
sequence, and must then fail as it does on Linux.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

LONG = "long-" + "n" * 250
OTHER_LONG = "long-" + "n" * 249 + "m"

# What a call may need beyond the tree below. A workload sets up only what its calls name, as
# every byte in the tree is read again in every crash state.
TREE = """\
mkdir /A
mkdir /B
create /A/foo
append /A/foo 5000
create /bar
append /bar 100
"""
FIXTURES = {
    "empty": "create /A/new0\n",
    "long": f"create /A/{LONG}\n",
    "links": "link /bar /A/twin\nsymlink ../bar /A/sym\n",
    "open": "open a /A/foo\nopen b /A/foo rdwr,append\n",
    "orphan": "open t /tmp rdwr,creat\nfwrite t 4200\nunlink /tmp\n",
    "unnamed": "open u /A tmpfile\nfwrite u 4200\n",
    "kept": "fallocate /bar 0 12k keep-size\n",
    "l1": "create /l1\nappend /l1 24k\n",
    "l2": "create /l2\nwrite /l2 261000 1000\n",
    "l3": "create /l3\nwrite /l3 2096000 1000\n",
    "l4": "create /l4\nappend /l4 4200\ntruncate /l4 3M\n",
    "bucket": f"mkdir /C\nrepeat 12 create /C/{{}}{'b' * 250}\n",
    "later": "tick\n",
    "full": "fill /filler 8k\n",
}


@dataclass(frozen=True)
class Choice:
    """A call that a suite can draw, and the fixture that it needs."""

    call: str
    needs: str = ""


# seq3 draws on these.
CORE = (
    Choice("create /A/new"),
    Choice(f"create /B/{LONG}"),
    Choice("mkdir /A/sub"),
    Choice("rmdir /B"),
    Choice("unlink /A/foo"),
    Choice("unlink /bar"),
    Choice("link /A/foo /B/foo"),
    Choice("link /bar /A/new"),
    Choice("symlink ../A/foo /B/foo"),
    Choice("rename /A/foo /A/new"),
    Choice("rename /A/foo /B/foo"),
    Choice("rename /A/foo /bar"),
    Choice("rename /bar /A/foo"),
    Choice(f"rename /bar /B/{LONG}"),
    Choice("rename /B /A/sub"),
    Choice("rename /A /B"),
    Choice("chmod /A/foo 600"),
    Choice("utimens /A/foo 1000.5 2000.25"),
    Choice("append /bar 7"),
    Choice("append /bar 3996"),  # to the end of L0
    Choice("append /bar 4k"),  # L0 to L1
    Choice("append /A/foo 131"),
    Choice("write /A/foo 3 70"),
    Choice("write /A/foo 0 4k"),
    Choice("write /A/foo 4090 1000"),  # across a page and the end
    Choice("write /A/foo 100 13k"),  # long enough to be staged
    Choice("write /bar 9000 50"),  # past a gap
    Choice("write /A/foo 32760 20"),  # L1 to L2
    Choice("truncate /A/foo 0"),
    Choice("truncate /A/foo 77"),  # L1 to L0
    Choice("truncate /A/foo 4500"),
    Choice("truncate /A/foo 9000"),
    Choice("truncate /bar 5000"),
    Choice("fallocate /bar 50 8k"),
    Choice("pwrite a 4990 30", "open"),
    Choice("fwrite b 200", "open"),
    Choice("ftruncate a 10", "open"),
)

# seq2 adds these.
WIDER = (
    Choice("chown /bar 1 2"),
    Choice("append /A/new0 1", "empty"),
    Choice(f"unlink /A/{LONG}", "long"),
    Choice(f"rename /A/{LONG} /A/{OTHER_LONG}", "long"),
    Choice("unlink /A/twin", "links"),
    Choice("rename /A/sym /A/twin", "links"),
    Choice("open c /A/foo wronly,trunc"),
    Choice("close a", "open"),
    Choice("fwrite t 100", "orphan"),
    Choice("close t", "orphan"),
    Choice("write /l1 4k 16k", "l1"),  # whole pages, staged
    Choice("write /l1 1000 15000", "l1"),  # staged, with both edges inside pages
    Choice("append /l2 200", "l2"),  # L2 to L3
    Choice("truncate /l2 5", "l2"),
    Choice("append /l3 200", "l3"),  # L3 to L4
    Choice("truncate /l4 4100", "l4"),
    Choice(f"create /C/{LONG}", "bucket"),  # splits a bucket
    Choice("append /A/foo 7000", "full"),  # takes the last free pages
    Choice("write /A/foo 0 200k", "full"),  # ENOSPC
)

# seq1 adds these.
WIDEST = (
    Choice("mkdir /B/" + LONG),
    Choice("rmdir /A"),
    Choice("create /bar"),
    Choice("rename /A /A/foo"),
    Choice("rename /bar /A/twin", "links"),
    Choice(f"symlink {'t' * 1000} /B/far"),
    Choice("chmod /A 000"),
    Choice("utimens /A omit 3000"),
    Choice("append /bar 7", "later"),  # the clock has moved, so mtime changes too
    Choice("append /bar 4k", "later"),
    Choice("write /A/foo 3 70", "later"),
    Choice("write /A/foo 100 13k", "later"),
    Choice("append /A/new0 4k", "empty"),
    Choice("truncate /A/new0 40k", "empty"),
    Choice("append /l1 8k", "l1"),  # to the end of L1
    Choice("append /l1 8193", "l1"),
    Choice("write /l1 20000 14000", "l1"),  # an overwrite that also leaves L1
    Choice("truncate /l1 4k", "l1"),
    Choice("truncate /l3 256k", "l3"),
    Choice("write /l4 2097000 300", "l4"),
    Choice("unlink /l4", "l4"),
    Choice("ftruncate t 1", "orphan"),
    Choice("ffallocate b 4k 30k", "open"),
    Choice("unlink /A/foo", "open"),
    Choice("rename /bar /A/foo", "open"),
    Choice(f"rename /bar /C/{LONG}", "bucket"),
    Choice("unlink /A/foo", "full"),
    Choice("truncate /A/foo 1", "full"),
    Choice("create /B/new", "full"),
    Choice("fallocate /bar 50 8k keep-size"),
    Choice("fallocate /A/new0 32k 4k keep-size", "empty"),
    Choice("write /bar 9000 50", "kept"),
    Choice("truncate /bar 100", "kept"),  # gives the pages up
    Choice("fallocate /bar 0 4k insert-range", "kept"),
    Choice("fallocate /A/foo 3 70 punch-hole"),
    Choice("fallocate /l1 1000 15000 punch-hole", "l1"),
    Choice("fallocate /A/foo 4090 5000 zero-range"),
    Choice("fallocate /A/foo 4090 5000 zero-range,keep-size"),
    Choice("fallocate /A/foo 0 4k collapse-range"),  # L1 to L0
    Choice("fallocate /l1 4k 8k collapse-range", "l1"),
    Choice("fallocate /l1 8k 12k insert-range", "l1"),  # L1 to L2
    Choice("fallocate /A/foo 0 4k punch-hole", "full"),
    Choice("open u /A tmpfile"),
    Choice("flink u /B/new", "unnamed"),
    Choice("close u", "unnamed"),
)


def setup_for(choices: Sequence[Choice]) -> str:
    """The set-up that the choices need, down to the --- line."""
    needs = {choice.needs for choice in choices}
    image = "image 1M\n" if "full" in needs else ""
    return image + TREE + "".join(FIXTURES[name] for name in FIXTURES if name in needs) + "---\n"


def sequences_of(alphabet: Sequence[Choice], length: int) -> tuple[int, Callable[[int, int], str]]:
    """How many there are, and the text for an index and a seed."""
    return len(alphabet) ** length, partial(_text, alphabet, length)


def _text(alphabet: Sequence[Choice], length: int, index: int, _seed: int) -> str:
    base = len(alphabet)
    choices = [alphabet[index // base**place % base] for place in reversed(range(length))]
    return setup_for(choices) + "".join(f"{choice.call}\n" for choice in choices)
