"""The files of this machine that a target is made of, and that its guest gets a copy of."""

import hashlib
import os
from itertools import islice
from pathlib import Path

from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab.kernel import read_module
from ctfs_harness.lab.programs import Program, is_loadable
from ctfs_harness.schema.text import format_size
from ctfs_harness.targets.model import Target

_MAX_FILES, _MAX_BYTES = 5000, 256 << 20


def files_of(target: Target) -> list[Path]:
    if target.filesystem and (folder := target.filesystem.existing):
        raise CannotRunError(f"{folder} is a directory of this machine, which a guest cannot see")
    tops = [*target.paths, *target.own_modules]
    every = (path for top in tops for path in (top.rglob("*") if top.is_dir() else [top]))
    found = list(islice(every, _MAX_FILES + 1))
    files = [path for path in found if path.is_file()]
    if len(found) > _MAX_FILES or sum(path.stat().st_size for path in files) > _MAX_BYTES:
        limits = f"{_MAX_FILES} files and {format_size(_MAX_BYTES)}"
        raise CannotRunError(f"its paths are copied into the guest, and may hold {limits}")
    for path in target.own_modules:
        read_module(path)
    for path in filter(is_loadable, files):
        Program(path).libraries()
    return files


def sha256_of(target: Target) -> tuple[tuple[str, str], ...]:
    """Of the files that it names, and of the libraries at the top of the folders that it names."""
    tops = dict.fromkeys([*target.paths, *target.own_modules])
    every = (
        path for top in tops for path in (sorted(top.glob("*.so*")) if top.is_dir() else [top])
    )
    return tuple(
        (str(path), hashlib.sha256(path.read_bytes()).hexdigest())
        for path in every
        if path.is_file() and os.access(path, os.R_OK) and path.stat().st_size <= _MAX_BYTES
    )
