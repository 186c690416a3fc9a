"""The copy of ctFS that a campaign tests, and the native code that tests it."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ctfs_harness import native, recorders, sources
from ctfs_harness.crash.driver import Driver
from ctfs_harness.errors import InputError
from ctfs_harness.sources import Tree

MAX_PACKED_BYTES = 256 << 20

_PUBLIC_HEADERS = ("libctu/include/", "ctk/", "libctu/pin.h")


@dataclass(frozen=True)
class Engine:
    worker: Path
    library: Path
    driver: Driver | None = None


def build_engine(ref_impl: Tree, recorder: str = "builtin", tool: Path | None = None) -> Engine:
    """`tool` is where the user keeps a binary recorder."""
    binary = recorders.RECORDERS[recorder].binary
    if binary:
        recorders.prepare(recorder, tool)
    library = native.library("ctfs-recorded", ref_impl)
    # The worker knows ctFS by its headers alone, so most copies can share the shipped one's.
    headers_of = None if _headers(ref_impl) == _headers(sources.read_ref_impl()) else ref_impl
    worker = native.program("crashgen-worker", headers_of)
    if not binary:
        return Engine(worker, library)
    optimised = native.library("ctfs-optimised", ref_impl)
    program = native.program("crashgen-driver", headers_of)
    return Engine(worker, library, Driver(recorder, tool, program, optimised))


def sources_digest(ref_impl: Tree) -> str:
    """Stands for ctFS and for the engine."""
    return sources.tree_digest(sources.project_tree(ref_impl))


def source_line(ref_impl: Tree, site: str) -> str:
    """The text at `FILE:LINE`, or nothing if that is not in ctFS."""
    path, _, number = site.rpartition(":")
    lines = ref_impl.get(path, b"").split(b"\n")
    if not (number.isdecimal() and 0 < int(number) <= len(lines)):
        return ""
    return lines[int(number) - 1].decode(errors="replace").strip()


def pack(ref_impl: Tree) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(ref_impl.items()):
            archive.writestr(zipfile.ZipInfo(f"ref-impl/{name}"), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def unpack(packed: bytes, origin: str) -> Tree:
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if len(members) > sources.MAX_FILES or (
                sum(member.file_size for member in members) > MAX_PACKED_BYTES
            ):
                raise InputError(f"{origin}: too large to be a copy of ref-impl/")
            return {_inner_name(member, origin): archive.read(member) for member in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{origin}: damaged: {error}") from error


def _inner_name(member: zipfile.ZipInfo, origin: str) -> str:
    top, *parts = PurePosixPath(member.filename).parts or ("",)
    if top != "ref-impl" or not parts or ".." in parts:
        raise InputError(f"{origin}: {member.filename} lies outside ref-impl/")
    return "/".join(parts)


def _headers(ref_impl: Tree) -> Tree:
    return {
        path: data
        for path, data in ref_impl.items()
        if path.startswith(_PUBLIC_HEADERS) and path.endswith(".h")
    }
