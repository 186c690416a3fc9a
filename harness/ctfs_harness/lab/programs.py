"""A program with the libraries that it needs: this machine's, or those unpacked beside it."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from ctfs_harness import processes
from ctfs_harness.errors import CannotRunError

LOADER = "ld-linux-x86-64.so.2"

_LIBRARY_FOLDERS = ("lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu", "usr/lib64", "lib64")


def which(name: str) -> Path | None:
    """A program on PATH, or where a system keeps its administrators' programs."""
    found = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"]))
    return Path(found).absolute() if found else None


def is_loadable(path: Path) -> bool:
    """Whether it is an ELF program or shared library."""
    with path.open("rb") as file:
        header = file.read(18)
    return header[:4] == b"\x7fELF" and header[16:] in (b"\2\0", b"\3\0")


@dataclass(frozen=True)
class Program:
    path: Path
    tree: Path | None = None  # the unpacked packages that it belongs to

    def argv(self) -> list[str]:
        """The words that start it. An unpacked program runs on its own C library and loader."""
        return [*self._loader(), str(self.path)]

    def libraries(self) -> dict[str, Path]:
        """The shared libraries by the names that they are asked for, and the loader by its path."""
        loader = self._loader()
        lister = [*loader, "--list"] if loader else ["ldd"]
        listing = processes.run([*lister, self.path], timeout=60).stdout
        if missing := re.findall(r"(\S+) => not found", listing):
            raise CannotRunError(f"{self.path} needs {missing[0]}, which is missing")
        found = re.findall(r"^\t(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)$", listing, re.MULTILINE)
        return {name or path: Path(path) for name, path in found}

    def library_folders(self) -> list[Path]:
        """Those of its tree."""
        folders = [self.tree / folder for folder in _LIBRARY_FOLDERS] if self.tree else []
        return [folder for folder in folders if folder.is_dir()]

    def _loader(self) -> list[str]:
        folders = self.library_folders()
        for folder in folders:
            if (folder / LOADER).exists():
                return [str(folder / LOADER), "--library-path", ":".join(map(str, folders))]
        return []
