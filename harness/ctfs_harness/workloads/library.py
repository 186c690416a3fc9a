"""Finds workloads: the built-in ones, members of a suite, and users' files."""

from __future__ import annotations

import difflib
import os
from pathlib import Path

from ctfs_harness.sources import source_root
from ctfs_harness.textfile import read_text

from .model import Workload, WorkloadError
from .parser import parse
from .suites import suite_member
from .variants import VARIANTS, with_variant

MAX_FILE_BYTES = 4 << 20
_SUFFIX = ".txt"


def builtin_folder() -> Path:
    return source_root() / "workloads" / "crash"


def _builtin_files() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in builtin_folder().glob(f"*{_SUFFIX}")))


def builtin_names() -> list[str]:
    return list(_builtin_files())


def load_file(path: str | os.PathLike[str]) -> Workload:
    """Reads a workload file, which may be a pipe. The workload is named after it."""
    return parse(read_text(Path(path), MAX_FILE_BYTES), Path(path).stem, os.fspath(path))


def load(name: str | os.PathLike[str]) -> Workload:
    """A built-in workload, a suite's member such as `seq2-17`, a variant of one, or else a file.

    A built-in name wins over a file of that name; `./append` is the file.
    """
    name = os.fspath(name)
    builtins = _builtin_files()
    key = name.lower().replace("_", "-")
    if key in builtins:
        return load_file(builtins[key])
    if os.path.lexists(name) or os.sep in name:
        return load_file(name)
    if member := suite_member(key):
        return member
    plain, _, variant = key.rpartition("+")
    if variant in VARIANTS and (plain in builtins or suite_member(plain)):
        return with_variant(load(plain), variant)
    close = difflib.get_close_matches(key, builtins, n=1)
    hint = f"did you mean {close[0]}?" if close else f"the built-in ones are {', '.join(builtins)}"
    raise WorkloadError(name, None, f"no such workload or file; {hint}")
