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
    "at": "open d /A rdonly,directory\nopen e /B path\n",
    "set-id": "chmod /A/foo 6755\n",
    "set-gid": "chown /A 3 4\nchmod /A 2775\n",
    "shut": "chmod /A/foo 444\nchmod /B 500\n",
    "sync": "open s /A/foo rdwr,sync\nopen ds /bar wronly,dsync,append\n",
    "shared": "open f /bar\ndup g f\nsetfl g append\n",
    "stored": "store a 4090 20\n",
    "limit": "limit 6000\n",
    "later": "tick\n",
    "full": "fill /filler 8k\n",
}


@dataclass(frozen=True)
class Choice:
    """A call that a suite can draw, and the fixtures that it needs, or `user`."""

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
    Choice("writev b 1000,0,3000,500", "open"),
    Choice("pwritev a 4090 3,0,70", "open"),
    Choice("exchange /A /B"),
    Choice("renameat d foo / B exchange", "at"),
    Choice("fchown a 1 2", "open set-id"),
    Choice("write /A/foo 3 70", "user set-id"),
    Choice("store a 4090 20", "open"),
    Choice("msync a 0 8k", "open stored"),
    Choice("munmap a", "open stored"),
)

# And these, which reach the same stores by another call or flag, or store nothing.
FORMS = (
    # Vectors: a small total and a large one, at the end of a file and over its bytes.
    Choice("writev b 7,0,64,1", "open"),
    Choice("writev a 5,100,0", "open"),
    Choice("writev a 600,1,900 dsync", "open"),
    Choice("writev a 100,2k append", "open"),
    Choice("writev a 0,0", "open"),
    Choice("pwritev a 4000 900,1,2000 sync", "open later"),
    Choice("pwritev a 100 4k,9k,7", "open"),
    Choice("pwritev a 9000 50,1500", "open"),
    Choice("pwritev a 3 30,40 append,dsync", "open"),
    Choice("pwritev a 3 70", "open"),
    Choice("pwritev a 0 100k,100k", "open full"),
    Choice("pwrites a 3 5000 40", "open"),
    # What an open file remembers.
    Choice("pwrite s 4990 30", "sync"),
    Choice("fwrite ds 4k", "sync"),
    Choice("ffallocate s 3 70 zero-range", "sync"),
    Choice("fsync a", "open"),
    Choice("open c /A/new creat,excl,sync"),
    Choice("open c /A/sym path,nofollow", "links"),
    Choice("open c /A/sym creat,trunc,dsync", "links"),
    Choice("reopen c a wronly,trunc", "open"),
    Choice("reopen t t trunc", "orphan"),
    Choice("reopen c e tmpfile", "at"),
    Choice("dup c a", "open"),
    Choice("dup t a", "open orphan"),  # the last close of a file with no name
    Choice("open c /A rdonly,directory"),
    Choice("open c /bar wronly,append,trunc"),
    Choice("setfl a append", "open"),
    Choice("setfl b 0", "open"),
    Choice("fwrite f 30", "shared"),
    Choice("limit 100"),
    Choice("append /A/foo 4k", "limit"),  # cut short
    Choice("write /A/foo 100 13k", "limit"),
    Choice("write /bar 6000 1", "limit"),
    Choice("truncate /bar 6001", "limit"),
    Choice("fallocate /bar 0 8k", "limit"),
    Choice("fchmod a 4711", "open"),
    Choice("fchmod d 1770", "at"),
    Choice("fchown u 1", "unnamed"),
    Choice("futimens a 1000.5 2000.25", "open"),
    Choice("futimens d now omit", "at"),
    # From an open directory.
    Choice("openat c d new creat", "at"),
    Choice("openat c e ../A/foo trunc", "at"),
    Choice("openat c e . tmpfile", "at"),
    Choice("mkdirat d sub 700", "at"),
    Choice("mkdirat e ../sub", "at"),
    Choice("symlinkat ../bar e sym", "at"),
    Choice("symlinkat foo d /B/sym", "at"),
    Choice("unlinkat d foo", "at"),
    Choice("unlinkat d ../B removedir", "at"),
    Choice("unlinkat / B removedir"),
    Choice("linkat d foo e foo", "at"),
    Choice("linkat d sym e new", "at links"),
    Choice("linkat d sym e new follow", "at links"),
    Choice("linkat a '' e new empty-path", "at open"),
    Choice("linkat u '' d new empty-path", "at unnamed"),
    Choice("renameat d foo e foo", "at"),
    Choice("renameat d foo d new noreplace", "at"),
    Choice("renameat d foo e foo noreplace", "at"),
    Choice("renameat / B d sub noreplace", "at"),
    Choice("renameat d foo / bar noreplace", "at"),
    Choice("renameat d foo / bar exchange", "at"),
    Choice("renameat d sym d twin exchange", "at links"),
    Choice("exchange /C /A/foo", "bucket"),
    Choice("truncateat d foo 77", "at"),
    Choice("truncateat d sym 9000", "at links"),
    Choice("fchmodat d sym 600", "at links"),
    Choice("fchmodat d foo 600 nofollow", "at"),
    Choice("fchmodat d sym 600 nofollow", "at links"),
    Choice("fchmodat e '' 700 empty-path", "at"),
    Choice("fchownat d sym 1 2", "at links"),
    Choice("fchownat d sym 1 2 nofollow", "at links"),
    Choice("fchownat e '' -1 2 empty-path", "at"),
    Choice("utimensat d sym omit 2000", "at links"),
    Choice("utimensat d sym 1000 2000 nofollow", "at links"),
    Choice("utimensat e '' 1000 now empty-path", "at"),
    # Owners, and a user who is not 0.
    Choice("chown /A/foo -1 -1", "set-id"),
    Choice("append /A/foo 131", "set-id"),
    Choice("create /A/new 2755", "set-gid"),
    Choice("mkdir /A/sub", "set-gid"),
    Choice("append /A/foo 131", "user set-id"),
    Choice("write /A/foo 100 13k", "user set-id"),
    Choice("truncate /A/foo 77", "user set-id"),
    Choice("truncate /A/foo 9000", "user set-id"),
    Choice("open c /A/foo trunc", "user set-id"),
    Choice("fallocate /A/foo 3 70 punch-hole", "user set-id"),
    Choice("fallocate /A/foo 0 4k insert-range", "user set-id"),
    Choice("chown /A/foo 1000 1000", "user set-id"),
    Choice("chown /A/foo -1 -1", "user"),
    Choice("chown /bar 1", "user"),
    Choice("chown /bar -1 2", "user"),
    Choice("chmod /bar 2755", "user"),
    Choice("rename /B /A/sub", "user"),
    Choice("append /A/foo 7", "user shut"),
    Choice("rename /bar /B/new", "user shut"),
    # Mappings, and the life of the image.
    Choice("mmap a 8k", "open"),
    Choice("store a 4090 20", "user open set-id"),
    Choice("fsync b", "open stored"),
    Choice("sync", "open stored"),
    Choice("unmount", "orphan"),
    Choice("mount small-pages"),
    Choice("mkfs"),
    # Calls that only read.
    Choice("read /A/foo 4000 2000"),
    Choice("fread a 6000", "open"),
    Choice("pread a 10 100", "open"),
    Choice("readv a 10,0,6000", "open"),
    Choice("preadv a 4090 3,2000,1", "open"),
    Choice("lseek a 10", "open"),
    Choice("lseek a 10 cur", "open"),
    Choice("lseek a -10 end", "open"),
    Choice("scan /l4", "l4"),
    Choice("getfl b", "open"),
    Choice("stat /A/sym", "links"),
    Choice("lstat /A/sym", "links"),
    Choice("fstat t", "orphan"),
    Choice("fstatat d sym nofollow", "at links"),
    Choice("fstatat e '' empty-path", "at"),
    Choice("readlink /A/sym", "links"),
    Choice("readlinkat d sym 4", "at links"),
    Choice("access /A/foo r,w", "user shut"),
    Choice("access /bar x"),
    Choice("faccessat d sym x nofollow", "at links"),
    Choice("faccessat e '' r empty-path", "at"),
    Choice("list d", "at links"),
    Choice("getdents d", "at links long"),
    Choice("fpath a", "open"),
    Choice("getcwd e", "at"),
    Choice("statfs"),
    Choice("exec a", "open"),
    Choice("flock a", "open"),
    Choice("setlk a 0 100", "open"),
)

EVERY = CORE + WIDER + WIDEST + FORMS


def setup_for(choices: Sequence[Choice]) -> str:
    """The set-up that the choices need, down to the --- line."""
    needs = {name for choice in choices for name in choice.needs.split()}
    head = ("image 1M\n" if "full" in needs else "") + ("user\n" if "user" in needs else "")
    return head + TREE + "".join(FIXTURES[name] for name in FIXTURES if name in needs) + "---\n"


def sequences_of(alphabet: Sequence[Choice], length: int) -> tuple[int, Callable[[int, int], str]]:
    """How many there are, and the text for an index and a seed."""
    return len(alphabet) ** length, partial(_text, alphabet, length)


def _text(alphabet: Sequence[Choice], length: int, index: int, _seed: int) -> str:
    base = len(alphabet)
    choices = [alphabet[index // base**place % base] for place in reversed(range(length))]
    return setup_for(choices) + "".join(f"{choice.call}\n" for choice in choices)
