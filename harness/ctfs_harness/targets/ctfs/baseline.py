"""The ref-impl/ from which a campaign counts changes."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from ctfs_harness import processes, sources
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.sources import Tree
from ctfs_harness.targets.ctfs.archive import SNAPSHOT, unpack


@dataclass(frozen=True)
class Baseline:
    tree: Tree
    name: str = ""
    unknown: str = ""
    """Why there is no true baseline. `tree` is then ref-impl/ as it is now, edits and all."""


def read_baseline(name: str | None) -> Baseline:
    """A folder, or a commit of the checkout. By default HEAD, or else what was installed."""
    if name and Path(name).is_dir():
        return Baseline(sources.read_ref_impl(Path(name)), name)
    in_checkout = (sources.source_root() / ".git").exists()
    if name and (not in_checkout or name.startswith("-")):
        raise InputError(f"--baseline {name}: no such folder")
    try:
        if in_checkout:
            return Baseline(_committed(name or "HEAD"), name or "HEAD")
        return Baseline(_installed(), "ref-impl/ as it was installed")
    except CannotRunError as error:
        if name:
            raise InputError(f"--baseline {name}: no such folder, and {error}") from error
        return Baseline(sources.read_ref_impl(), "ref-impl/ as it is now", str(error))


def _installed() -> Tree:
    if sources.is_installed():
        return sources.read_ref_impl()
    path = sources.source_root() / SNAPSHOT
    try:
        return unpack(path.read_bytes(), str(path))
    except OSError as error:
        raise CannotRunError(f"there is no .git, and {path}: {error.strerror}") from error
    except InputError as error:
        raise CannotRunError(str(error)) from error


def _committed(commit: str) -> Tree:
    with tempfile.NamedTemporaryFile(prefix="ctfs-harness-") as archive:
        words = ["archive", "--format=zip", "-0", f"--output={archive.name}", commit, "ref-impl"]
        done = processes.run(["git", "-C", sources.source_root(), *words], timeout=60)
        if done.returncode:
            said = done.stderr.partition("\n")[0].removeprefix("fatal: ")
            raise CannotRunError(f"git says: {said}")
        tree = unpack(archive.read(), f"ref-impl/ at {commit}")
    return {
        path: data
        for path, data in tree.items()
        if not any(map(sources.is_ignored, path.split("/")))
    }
