"""A copy of ref-impl/ as a zip file, such as the one that a results folder keeps for `replay`."""

import io
import os
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from ctfs_harness import sources
from ctfs_harness.errors import InputError
from ctfs_harness.sources import Tree

MAX_PACKED_BYTES = 256 << 20
SNAPSHOT = ".baseline.zip"


def read_archive(path: Path) -> Tree:
    try:
        if path.stat().st_size > MAX_PACKED_BYTES:
            raise InputError(f"{path}: too large to be a copy of ref-impl/")
        return unpack(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; it has the sources that failed") from error


def keep_snapshot(root: Path) -> None:
    """Of a source tree with no git, where nothing else could tell later edits. The first stays."""
    if not (root / ".git").exists() and not (root / SNAPSHOT).exists():
        partial = root / f"{SNAPSHOT}.{os.getpid()}"
        partial.write_bytes(pack(sources.read_tree(root / "ref-impl")))
        partial.replace(root / SNAPSHOT)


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
