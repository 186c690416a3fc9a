"""Checks that libctu's dependencies run one way. Its arguments are the library's objects.

A file depends on the headers that it includes, and on the files whose symbols it uses. No folder
may depend on one that comes after it in libctu/README.md, and no files may form a circle.
"""

import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

REF_IMPL = Path(__file__).resolve().parents[2] / "ref-impl"
LIBCTU = REF_IMPL / "libctu"
FOLDERS = re.findall(r"^\| `(\w+)/`", (LIBCTU / "README.md").read_text(), re.MULTILINE)


def unit(path):
    """A source and its header are one."""
    return path.relative_to(LIBCTU).with_suffix("")


def includes():
    for path in LIBCTU.glob("*/*.[ch]"):
        for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
            for header in ((path.parent / name).resolve(), REF_IMPL / name):
                if header.exists() and header.parent.parent == LIBCTU:
                    yield unit(path), unit(header), name


def symbols(objects):
    listing = subprocess.check_output(["nm", "-A", "-P", "-g", *objects], text=True)
    rows = re.findall(r"/libctu/(\w+/\w+)\.c\.o: (\S+) (\w)", listing)
    homes = {name: Path(path) for path, name, kind in rows if kind != "U"}
    assert "ctu_mount" in homes, "these are not libctu's objects"
    for path, name, kind in rows:
        # What starts with pm_ is declared by ctk/pm.h, for the host or a recorder to supply.
        if kind == "U" and name in homes and not name.startswith("pm_"):
            yield Path(path), homes[name], name


def main(objects):
    graph = defaultdict(set)
    for user, used, name in [*includes(), *symbols(objects)]:
        if FOLDERS.index(used.parent.name) > FOLDERS.index(user.parent.name):
            sys.exit(f"{user} uses {name} of {used}, which comes after it")
        graph[user] |= {used} - {user}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        sys.exit("a circle: " + " <- ".join(map(str, error.args[1])))


if __name__ == "__main__":
    main(sys.argv[1:])
