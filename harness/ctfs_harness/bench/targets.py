"""What can be measured."""

from dataclasses import dataclass

from ctfs_harness.lab.base import EXT4_DAX, TMPFS, FileSystem

FLOOR = "floor"


@dataclass(frozen=True)
class Target:
    name: str
    summary: str
    driver: str  # how a native driver reaches it: ctfs-sync, ctfs-strict, floor or posix
    backend: str
    # Its own file system. A target with none keeps one large file on the lab's medium.
    filesystem: FileSystem | None = None
    # The ctFS mode that it is compared with, like for like.
    rival: str | None = None

    @property
    def needs_guest(self) -> bool:
        return bool(self.filesystem and self.filesystem.mkfs)


TARGETS = {
    target.name: target
    for target in (
        Target("ctfs-sync", "ctFS; overwrites go in place", "ctfs-sync", "embedded"),
        Target("ctfs-strict", "ctFS; every write is atomic", "ctfs-strict", "embedded"),
        Target(FLOOR, "the same copies on a prefaulted mapping; no file system", "floor", "none"),
        Target("tmpfs", "Linux's tmpfs; nothing is durable", "posix", "kernel", TMPFS, "ctfs-sync"),
        Target("ext4-dax", "ext4 with DAX, in a guest", "posix", "kernel", EXT4_DAX, "ctfs-sync"),
    )
}

ALWAYS = ("ctfs-sync", "ctfs-strict", FLOOR)

# Names that the command line reserves, and that this version cannot run.
RESERVED = ("xfs-dax", "nova", "nova-strict", "splitfs", "splitfs-posix", "splitfs-strict")
