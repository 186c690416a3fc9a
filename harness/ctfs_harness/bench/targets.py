"""What can be measured."""

from dataclasses import dataclass

from ctfs_harness.lab.base import EXT4_DAX, TMPFS, XFS_DAX, FileSystem

FLOOR = "floor"
EMBEDDED, KMOD = "embedded", "kmod"


@dataclass(frozen=True)
class Target:
    name: str
    summary: str
    driver: str  # what a native driver calls it
    backend: str | None = None  # None: ctFS, on the back end that the run chose
    # Its own file system. A target with none keeps one large file on the lab's medium, or else,
    # on the kmod back end, takes the PM device.
    filesystem: FileSystem | None = None
    baseline: str = FLOOR  # what its time is divided by, like for like
    small_pages: bool = False

    @property
    def needs_guest(self) -> bool:
        return self.backend == KMOD or bool(self.filesystem and self.filesystem.mkfs)


def _kernel(name: str, summary: str, filesystem: FileSystem) -> Target:
    return Target(name, summary, "posix", "kernel", filesystem, baseline="ctfs-sync")


# File systems, and what stands beside them. `--compare` takes these.
TARGETS = {
    target.name: target
    for target in (
        Target("ctfs-sync", "ctFS; overwrites go in place", "ctfs-sync"),
        Target("ctfs-strict", "ctFS; every write is atomic", "ctfs-strict"),
        Target(FLOOR, "the same copies on a prefaulted mapping; no file system", "floor", "none"),
        Target(
            "ctfs-sync-4k",
            "ctfs-sync with huge pages off",
            "ctfs-sync",
            baseline="ctfs-sync",
            small_pages=True,
        ),
        Target("floor-4k", "the floor with huge pages off", "floor", "none", small_pages=True),
        _kernel("tmpfs", "Linux's tmpfs; nothing is durable", TMPFS),
        _kernel("ext4-dax", "ext4 with DAX, in a guest", EXT4_DAX),
        _kernel("xfs-dax", "XFS with DAX, in a guest", XFS_DAX),
    )
}

ALWAYS = ("ctfs-sync", "ctfs-strict", FLOOR)

# Names that the command line reserves, and that this version cannot run.
RESERVED = ("nova", "nova-strict", "splitfs", "splitfs-posix", "splitfs-strict")
