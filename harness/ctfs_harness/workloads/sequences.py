"""seq1, seq2 and seq3: every sequence of calls from a fixed list, on a small tree.

The method is that of CrashMonkey's ACE. A call whose file an earlier call took away stays in its
sequence, and must then fail as it does on Linux.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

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
class Step:
    call: str
    needs: str = ""


# seq3 draws on these.
CORE = (
    Step("create /A/new"),
    Step(f"create /B/{LONG}"),
    Step("mkdir /A/sub"),
    Step("rmdir /B"),
    Step("unlink /A/foo"),
    Step("unlink /bar"),
    Step("link /A/foo /B/foo"),
    Step("link /bar /A/new"),
    Step("symlink ../A/foo /B/foo"),
    Step("rename /A/foo /A/new"),
    Step("rename /A/foo /B/foo"),
    Step("rename /A/foo /bar"),
    Step("rename /bar /A/foo"),
    Step(f"rename /bar /B/{LONG}"),
    Step("rename /B /A/sub"),
    Step("rename /A /B"),
    Step("chmod /A/foo 600"),
    Step("utimens /A/foo 1000.5 2000.25"),
    Step("append /bar 7"),
    Step("append /bar 3996"),  # to the end of L0
    Step("append /bar 4k"),  # L0 to L1
    Step("append /A/foo 131"),
    Step("write /A/foo 3 70"),
    Step("write /A/foo 0 4k"),
    Step("write /A/foo 4090 1000"),  # across a page and the end
    Step("write /A/foo 100 13k"),  # long enough to be staged
    Step("write /bar 9000 50"),  # past a gap
    Step("write /A/foo 32760 20"),  # L1 to L2
    Step("truncate /A/foo 0"),
    Step("truncate /A/foo 77"),  # L1 to L0
    Step("truncate /A/foo 4500"),
    Step("truncate /A/foo 9000"),
    Step("truncate /bar 5000"),
    Step("fallocate /bar 50 8k"),
    Step("pwrite a 4990 30", "open"),
    Step("fwrite b 200", "open"),
    Step("ftruncate a 10", "open"),
)

# seq2 adds these.
WIDER = (
    Step("chown /bar 1 2"),
    Step("append /A/new0 1", "empty"),
    Step(f"unlink /A/{LONG}", "long"),
    Step(f"rename /A/{LONG} /A/{OTHER_LONG}", "long"),
    Step("unlink /A/twin", "links"),
    Step("rename /A/sym /A/twin", "links"),
    Step("open c /A/foo wronly,trunc"),
    Step("close a", "open"),
    Step("fwrite t 100", "orphan"),
    Step("close t", "orphan"),
    Step("write /l1 4k 16k", "l1"),  # whole pages, staged
    Step("write /l1 1000 15000", "l1"),  # staged, with both edges inside pages
    Step("append /l2 200", "l2"),  # L2 to L3
    Step("truncate /l2 5", "l2"),
    Step("append /l3 200", "l3"),  # L3 to L4
    Step("truncate /l4 4100", "l4"),
    Step(f"create /C/{LONG}", "bucket"),  # splits a bucket
    Step("append /A/foo 7000", "full"),  # takes the last free pages
    Step("write /A/foo 0 200k", "full"),  # ENOSPC
)

# seq1 adds these.
WIDEST = (
    Step("mkdir /B/" + LONG),
    Step("rmdir /A"),
    Step("create /bar"),
    Step("rename /A /A/foo"),
    Step("rename /bar /A/twin", "links"),
    Step(f"symlink {'t' * 1000} /B/far"),
    Step("chmod /A 000"),
    Step("utimens /A omit 3000"),
    Step("append /bar 7", "later"),  # the clock has moved, so mtime changes too
    Step("append /bar 4k", "later"),
    Step("write /A/foo 3 70", "later"),
    Step("write /A/foo 100 13k", "later"),
    Step("append /A/new0 4k", "empty"),
    Step("truncate /A/new0 40k", "empty"),
    Step("append /l1 8k", "l1"),  # to the end of L1
    Step("append /l1 8193", "l1"),
    Step("write /l1 20000 14000", "l1"),  # an overwrite that also leaves L1
    Step("truncate /l1 4k", "l1"),
    Step("truncate /l3 256k", "l3"),
    Step("write /l4 2097000 300", "l4"),
    Step("unlink /l4", "l4"),
    Step("ftruncate t 1", "orphan"),
    Step("ffallocate b 4k 30k", "open"),
    Step("unlink /A/foo", "open"),
    Step("rename /bar /A/foo", "open"),
    Step(f"rename /bar /C/{LONG}", "bucket"),
    Step("unlink /A/foo", "full"),
    Step("truncate /A/foo 1", "full"),
    Step("create /B/new", "full"),
    Step("fallocate /bar 50 8k keep-size"),
    Step("fallocate /A/new0 32k 4k keep-size", "empty"),
    Step("write /bar 9000 50", "kept"),
    Step("truncate /bar 100", "kept"),  # gives the pages up
    Step("fallocate /bar 0 4k insert-range", "kept"),
    Step("fallocate /A/foo 3 70 punch-hole"),
    Step("fallocate /l1 1000 15000 punch-hole", "l1"),
    Step("fallocate /A/foo 4090 5000 zero-range"),
    Step("fallocate /A/foo 4090 5000 zero-range,keep-size"),
    Step("fallocate /A/foo 0 4k collapse-range"),  # L1 to L0
    Step("fallocate /l1 4k 8k collapse-range", "l1"),
    Step("fallocate /l1 8k 12k insert-range", "l1"),  # L1 to L2
    Step("fallocate /A/foo 0 4k punch-hole", "full"),
    Step("open u /A tmpfile"),
    Step("flink u /B/new", "unnamed"),
    Step("close u", "unnamed"),
)

_SEQ1_STEPS = CORE + WIDER + WIDEST
_SEQ2_STEPS = CORE + WIDER

SEQ1 = len(_SEQ1_STEPS)
SEQ2 = len(_SEQ2_STEPS) ** 2
SEQ3 = len(CORE) ** 3


def setup_for(steps: Sequence[Step]) -> str:
    """The set-up that the steps need, down to the --- line."""
    needs = {step.needs for step in steps}
    image = "image 1M\n" if "full" in needs else ""
    return image + TREE + "".join(FIXTURES[name] for name in FIXTURES if name in needs) + "---\n"


def _sequence(alphabet: Sequence[Step], length: int, index: int) -> str:
    base = len(alphabet)
    steps = [alphabet[index // base**place % base] for place in reversed(range(length))]
    return setup_for(steps) + "".join(f"{step.call}\n" for step in steps)


def seq1(index: int, _seed: int) -> str:
    return _sequence(_SEQ1_STEPS, 1, index)


def seq2(index: int, _seed: int) -> str:
    return _sequence(_SEQ2_STEPS, 2, index)


def seq3(index: int, _seed: int) -> str:
    return _sequence(CORE, 3, index)
