"""The native sources that ship with the harness, and snapshots of them by content."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ctfs_harness.errors import InputError

Tree = Mapping[str, bytes]
"""File contents by relative POSIX path."""

MAX_FILES = 5000
MAX_FILE_BYTES = 4 << 20
MAX_DEPTH = 16

_PACKAGE = Path(__file__).resolve().parent
_CODE_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".hpp", ".inc", ".S", ".cmake", ".txt")

# What editors, patch, compilers and Kbuild leave among sources.
_LEFTOVER = re.compile(
    r"#.*#|.*~|.*\.(bak|orig|rej|sw[op]|[oad]|ko|so(\.\d+)*|mod|mod\.c|gcda|gcno|pyc)"
    r"|Module\.symvers|modules\.order|compile_commands\.json|tags|TAGS|cscope\..*out"
)
# A folder with one of these is a build's, or has results.
_OUTPUT_MARKS = ("CMakeCache.txt", "result.json")


def is_installed() -> bool:
    return (_PACKAGE / "_sources").is_dir()


def source_root() -> Path:
    """The folder that holds CMakeLists.txt, ref-impl/, crashgen/, workloads/ and mutants/."""
    return _PACKAGE / "_sources" if is_installed() else _PACKAGE.parents[1]


def is_ignored(name: str) -> bool:
    """Whether a file or folder of this name is left out of every build."""
    return name.startswith(".") or name == "CMakeFiles" or bool(_LEFTOVER.fullmatch(name))


def read_tree(root: Path, without: Path | None = None) -> Tree:
    """The files under `root`, less ignored ones, outputs, and large files that are not code."""
    tree: dict[str, bytes] = {}

    def visit(folder: Path, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"{root}: folders nest more than {MAX_DEPTH} deep at {folder}")
        for entry in list(os.scandir(folder)):
            path = Path(entry.path)
            if is_ignored(entry.name) or path == without:
                continue
            if entry.is_dir():
                if not any((path / mark).exists() for mark in _OUTPUT_MARKS):
                    visit(path, depth + 1)
            elif entry.is_file():
                if entry.stat().st_size <= MAX_FILE_BYTES:
                    tree[path.relative_to(root).as_posix()] = path.read_bytes()
                elif entry.name.endswith(_CODE_SUFFIXES):
                    raise InputError(f"{path}: a source file may hold {MAX_FILE_BYTES} bytes")
            if len(tree) > MAX_FILES:
                raise InputError(f"{root}: more than {MAX_FILES} files")

    try:
        visit(root, 0)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    return tree


def read_ref_impl(folder: Path | None = None) -> Tree:
    """The shipped ref-impl/, or a user's copy of it."""
    folder = folder or source_root() / "ref-impl"
    for part in ("CMakeLists.txt", "ctk", "libctu"):
        if not (folder / part).exists():
            inner = folder / "ref-impl"
            hint = f"; did you mean {inner}?" if inner.is_dir() else ""
            raise InputError(f"{folder} is not a copy of ref-impl/: it has no {part}{hint}")
    return read_tree(folder)


def project_tree(ref_impl: Tree | None = None) -> Tree:
    """Everything that the CMake build reads, with `ref_impl` in place of the shipped one."""
    root = source_root()
    # A damaged file in the fuzzer's corpus must neither stop a build nor start one.
    parts = {"crashgen": read_tree(root / "crashgen")}
    parts["workloads"] = read_tree(root / "workloads", without=root / "workloads" / "corpus")
    parts["ref-impl"] = read_ref_impl() if ref_impl is None else ref_impl
    tree = {f"{name}/{path}": data for name, part in parts.items() for path, data in part.items()}
    tree["CMakeLists.txt"] = (root / "CMakeLists.txt").read_bytes()
    return tree


def tree_digest(tree: Tree) -> str:
    digest = hashlib.sha256()
    for path, data in sorted(tree.items()):
        digest.update(b"%s\0%d\0%s" % (os.fsencode(path), len(data), data))
    return digest.hexdigest()[:16]
