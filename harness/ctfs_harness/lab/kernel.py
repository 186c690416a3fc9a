"""A guest's kernel: its image, and its modules in an order that loads."""

import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ctfs_harness.errors import CannotRunError, InputError

# From the x86 boot protocol: the header's magic, and a pointer to the version, less 0x200.
_MAGIC_AT, _VERSION_POINTER_AT = 0x202, 0x20E


@dataclass(frozen=True)
class ModuleInfo:
    name: str
    release: str  # of the kernel that it was built for
    depends: tuple[str, ...]

    @staticmethod
    def of(content: bytes) -> "ModuleInfo":
        def field(key: bytes) -> str:
            found = re.search(rb"\0%s=([\w,.+~-]*)[\0 ]" % key, content)
            return found[1].decode() if found else ""

        depends = tuple(filter(None, field(b"depends").split(",")))
        return ModuleInfo(field(b"name"), field(b"vermagic"), depends)

    @staticmethod
    def read(path: Path) -> "ModuleInfo":
        return ModuleInfo.of(read_module(path))

    def require_kernel(self, file: str, release: str) -> None:
        if self.release != release:
            raise CannotRunError(
                f"{file} is not a module for the guest's Linux {release}"
                + (f", but for {self.release}; see --kernel" if self.release else "")
            )


@dataclass(frozen=True)
class Kernel:
    image: Path
    release: str
    module_folder: Path | None

    @staticmethod
    def open(image: Path) -> "Kernel":
        """Modules are looked for as a package lays them out around the image, then in /lib."""
        release = _release(image)
        beside = image.absolute().parent
        places = [
            root / prefix / release
            for root in (beside, beside.parent, Path("/"))
            for prefix in ("lib/modules", "usr/lib/modules")
        ]
        places = [place for place in [beside] * (beside.name == release) + places if place.is_dir()]
        # One that holds only a link to the headers comes last.
        filled = [place for place in places if any(place.rglob("*.ko*"))]
        return Kernel(image, release, next(iter(filled or places), None))

    @property
    def series(self) -> tuple[int, ...]:
        """(6, 12) for 6.12.43+deb13-amd64."""
        return tuple(map(int, re.findall(r"\d+", self.release)[:2]))

    def modules(self, names: Iterable[str]) -> dict[str, bytes]:
        """The modules `names`, each after those that it needs. One with no file may be built in."""
        files = self._module_files()
        ordered: dict[str, bytes] = {}

        def visit(name: str) -> None:
            if path := files.pop(_canonical(name), None):
                content = read_module(path)
                for need in ModuleInfo.of(content).depends:
                    visit(need)
                ordered[_canonical(name)] = content

        for name in names:
            visit(name)
        return ordered

    def has_module(self, name: str) -> bool:
        return _canonical(name) in self._module_files()

    def _module_files(self) -> dict[str, Path]:
        paths = self.module_folder.rglob("*.ko*") if self.module_folder else ()
        return {_canonical(path.name.partition(".")[0]): path for path in sorted(paths)}


def _canonical(name: str) -> str:
    return name.replace("-", "_")


def _release(image: Path) -> str:
    try:
        with image.open("rb") as file:
            setup = file.read(1 << 17)
    except OSError as error:
        raise InputError(f"{image}: {error.strerror}") from error
    start = 0x200 + int.from_bytes(setup[_VERSION_POINTER_AT : _VERSION_POINTER_AT + 2], "little")
    release = re.match(rb"\d[\w.+~-]*", setup[start:])
    if setup[_MAGIC_AT : _MAGIC_AT + 4] != b"HdrS" or not release:
        raise InputError(f"{image}: not an x86 Linux kernel image (bzImage)")
    return release.group().decode()


def read_module(path: Path) -> bytes:
    try:
        if path.suffix == ".zst":
            return _unzstd(path.read_bytes())
        if path.suffix == ".xz":
            return lzma.decompress(path.read_bytes())
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise CannotRunError(f"cannot read the module {path}: {error}") from error


def _unzstd(data: bytes) -> bytes:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        return zstd.decompress(data)
    except zstd.ZstdError as error:
        raise OSError(error) from error
