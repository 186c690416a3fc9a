"""The guest's whole root file system, as a cpio archive in the kernel's "newc" format."""

import os
import stat
from collections.abc import Mapping
from importlib import resources
from pathlib import Path, PurePosixPath

from ctfs_harness.lab.programs import LOADER, Program, is_loadable

_CONSOLE_DEVICE = (5, 1)
_UNWINDER = "libgcc_s.so.1"
_LOADER_CACHE = Path("/etc/ld.so.cache")

_Entry = tuple[int, bytes, tuple[int, int]]  # the mode, the content and a device's numbers


class Initramfs:
    """With no BusyBox it does not boot, and is for a guest that has booted to unpack."""

    def __init__(self, busybox: Program | None = None) -> None:
        self._entries: dict[str, _Entry] = {}
        if busybox:
            self._add("/dev/console", stat.S_IFCHR | 0o600, b"", _CONSOLE_DEVICE)
            self.add_file("/init", (resources.files(__package__) / "init.sh").read_bytes())
            self.add_program("busybox", busybox)

    def __or__(self, other: "Initramfs") -> "Initramfs":
        """Where both have a path, `other`'s file is kept."""
        both = Initramfs()
        both._entries = {**self._entries, **other._entries}
        return both

    def files(self) -> dict[str, bytes]:
        """The regular ones, by path."""
        return {path: data for path, (mode, data, _) in self._entries.items() if stat.S_ISREG(mode)}

    def add_folder(self, path: str, mode: int = 0o755) -> None:
        self._add(path, stat.S_IFDIR | mode, b"")

    def add_link(self, path: str, to: str) -> None:
        self._add(path, stat.S_IFLNK | 0o777, os.fsencode(to))

    def add_file(self, path: str, content: bytes, mode: int = 0o755) -> None:
        self._add(path, stat.S_IFREG | mode, content)

    def add_modules(self, modules: Mapping[str, bytes]) -> None:
        """init.sh loads them in this order."""
        for number, (name, content) in enumerate(modules.items()):
            self.add_file(f"/modules/{number:03}-{name}.ko", content)

    def mirror(self, path: Path) -> None:
        """Puts a file of this machine at its own path, with the libraries that it needs.

        So a command means the same in every lab, and a program can start itself again or be
        started with a preloaded library.
        """
        libraries = Program(path).libraries() if is_loadable(path) else {}
        # glibc loads this one by name, when a thread exits or is cancelled.
        if (libc := libraries.get("libc.so.6")) and libc.with_name(_UNWINDER).exists():
            libraries[_UNWINDER] = libc.with_name(_UNWINDER)
        for file in (path, *libraries.values(), *[_LOADER_CACHE] * _LOADER_CACHE.exists()):
            if (name := os.path.normpath(file.absolute())) not in self._entries:
                self.add_file(name, file.read_bytes())
        for wanted, library in libraries.items():
            self._link(f"/lib/{Path(wanted).name}", library)

    def add_program(self, name: str, program: Program) -> None:
        """Makes /bin/NAME start the program.

        A fetched program keeps its own libraries and loader, since this machine's and Debian's
        need not be of one version.
        """
        if not program.tree and name != "busybox":
            self.mirror(program.path)
            self._link(f"/bin/{name}", program.path)
            return
        libraries = program.libraries()
        if not libraries:
            self.add_file(f"/bin/{name}", program.path.read_bytes())
            return
        # init.sh is itself a script of BusyBox, which therefore cannot start from one.
        home = "/lib" if name == "busybox" else f"/programs/{name}"
        for wanted, path in libraries.items():
            self.add_file(f"{home}/{Path(wanted).name}", path.read_bytes())
        if name == "busybox":
            self.add_file(f"/lib64/{LOADER}", _loader(libraries).read_bytes())
            self.add_file("/bin/busybox", program.path.read_bytes())
            return
        self.add_file(f"{home}/{name}", program.path.read_bytes())
        script = f'#!/bin/sh\nexec {home}/{LOADER} --library-path {home} {home}/{name} "$@"\n'
        self.add_file(f"/bin/{name}", script.encode())

    def archive(self) -> bytes:
        numbered = enumerate(self._entries.items(), 1)
        entries = [_entry(inode, path[1:], *entry) for inode, (path, entry) in numbered]
        return b"".join([*entries, _entry(0, "TRAILER!!!", 0, b"", (0, 0))])

    def _link(self, path: str, to: Path) -> None:
        if path not in self._entries:
            self.add_link(path, os.path.normpath(to.absolute()))

    def _add(self, path: str, mode: int, content: bytes, device: tuple[int, int] = (0, 0)) -> None:
        parent = str(PurePosixPath(path).parent)
        if parent != "/" and parent not in self._entries:
            self.add_folder(parent)
        self._entries[path] = mode, content, device


def _loader(libraries: Mapping[str, Path]) -> Path:
    return next(path for wanted, path in libraries.items() if wanted.startswith("/"))


def _entry(inode: int, name: str, mode: int, content: bytes, device: tuple[int, int]) -> bytes:
    encoded = os.fsencode(name) + b"\0"
    # Inode, mode, owner, group, links, time, size, two devices, the name's size and a checksum.
    fields = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, *device, len(encoded), 0)
    header = b"070701" + b"".join(b"%08x" % field for field in fields) + encoded
    return b"".join([header, bytes(-len(header) % 4), content, bytes(-len(content) % 4)])
