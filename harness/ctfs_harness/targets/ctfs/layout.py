"""Tells a copy of ref-impl/ that this release can test from one of another."""

from ctfs_harness import sources
from ctfs_harness.errors import InputError
from ctfs_harness.sources import Tree

# What crashgen includes of ctFS, and a file that only a libctu in folders has.
_LANDMARKS = (
    "ctk/ctk.h",
    "ctk/pm.h",
    "libctu/include/ctu.h",
    "libctu/include/ctu_env.h",
    "libctu/include/ctu_posix.h",
    "libctu/layout/fs.h",
    "libctu/rig/rig.h",
)


def require_layout(ref_impl: Tree, name: str | None) -> None:
    shipped = sources.source_root() / "ref-impl"
    missing = [path for path in _LANDMARKS if path not in ref_impl and (shipped / path).exists()]
    if missing:
        raise InputError(
            f"{name or 'this ref-impl/'} has the layout of another release than this "
            f"ctfs-harness: it has no {missing[0]}.\n"
            f"Copy {shipped} and carry your edits over to that copy, where its libctu/README.md "
            "says what is in each folder. Or use the ctfs-harness that your copy came with."
        )
