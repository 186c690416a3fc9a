"""The suite `promises`: the fewest calls that put each promise of the contract to the test.

Most members crash one call. A target that is held to more than it guarantees fails early, and a
later call would not be judged on its own.
"""

_SETUP = """\
mkdir /dir
create /dir/file
append /dir/file 5000
create /other
append /other 100
"""
_MEMBERS = (
    "---\ncreate /dir/new",
    "---\nmkdir /dir/new",
    "---\nlink /dir/file /new",
    "---\nunlink /dir/file",
    "---\nrename /dir/file /dir/new",
    "---\nrename /other /dir/file",
    "---\nchmod /dir/file 600",
    "---\nappend /dir/file 4000",
    "---\nwrite /dir/file 3900 400",
    "---\ntruncate /dir/file 100",
    "open a /dir/file\n---\npwrite a 100 2000\nfsync a",
    "open a /dir/file\n---\nstore a 10 200\nmsync a 0 4k",
    "---\ndie append /dir/file 100",
    "---\nmkfs",
)

COUNT = len(_MEMBERS)


def text(index: int, _seed: int) -> str:
    return f"{_SETUP}{_MEMBERS[index]}\n"
