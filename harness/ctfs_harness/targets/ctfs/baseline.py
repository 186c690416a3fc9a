"""The ref-impl/ from which a campaign counts changes."""

import tempfile
from pathlib import Path

from ctfs_harness import processes, progress, sources
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.sources import Tree
from ctfs_harness.targets.ctfs.archive import unpack


def read_baseline(name: str | None) -> Tree:
    """A folder, or a commit of the checkout. By default HEAD, or with no git the shipped tree."""
    if name and Path(name).is_dir():
        return sources.read_ref_impl(Path(name))
    in_checkout = (sources.source_root() / ".git").exists()
    if name and (not in_checkout or name.startswith("-")):
        raise InputError(f"--baseline {name}: no such folder")
    if not in_checkout:
        return sources.read_ref_impl()
    try:
        return _committed(name or "HEAD")
    except CannotRunError as error:
        if name:
            raise InputError(f"--baseline {name}: no such folder, and {error}") from error
        progress.note(f"Edits made in the checkout itself cannot be known: {error}")
        return sources.read_ref_impl()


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
