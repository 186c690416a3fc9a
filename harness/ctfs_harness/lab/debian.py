"""Unpacks Debian packages into the cache, as any user, and installs nothing.

apt runs with the machine's own sources, keys and proxy, but with private lists and an empty
package database. So it needs no earlier `apt-get update`, and a program comes with all of its
libraries. apt checks each package's SHA-256 against the signed index.
"""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ctfs_harness import processes, progress
from ctfs_harness.cache import cache_dir, locked
from ctfs_harness.errors import CannotRunError

_VERSIONS = "versions.json"
_SOURCE_LIST = Path("/etc/apt/sources.list")
_QUERY_SECONDS = 300
_UNPACK_SECONDS = 900

# Read after the machine's own settings. Its hooks would act on the system's state.
_APT_SETTINGS = """\
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Debug::NoLocking "true";
Acquire::Languages "none";
Acquire::Retries "3";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
APT::Get::AllowUnauthenticated "false";
APT::Install-Recommends "false";
"""


@dataclass(frozen=True)
class Bundle:
    """A package and what it needs, unpacked into one tree."""

    package: str
    # If given, only those of its dependencies whose names start so.
    only: tuple[str, ...] = ()
    # Patterns of directories that no guest uses, and of the exceptions to them.
    drop: tuple[str, ...] = ("usr/share/doc", "usr/share/man", "usr/share/locale")
    keep: tuple[str, ...] = ()
    backports: bool = False  # takes the newer build there, if there is one

    @property
    def tree(self) -> Path:
        return cache_dir("lab") / (self.package + "-backports" * self.backports)

    def is_cached(self) -> bool:
        return (self.tree / _VERSIONS).exists()


def has_apt() -> bool:
    return all(shutil.which(tool) for tool in ("apt-get", "apt-cache", "dpkg-deb"))


def fetch(bundles: Sequence[Bundle]) -> None:
    """Puts each bundle in the cache, whole or not at all, unless it is there already."""
    if all(bundle.is_cached() for bundle in bundles):
        return
    if not has_apt():
        raise CannotRunError("there is no apt here to fetch it with")
    # Under the lock one name will do, and what a killed run left there is cleared by the next.
    scratch = cache_dir("lab") / "partial"
    with locked(cache_dir("lab")):
        missing = [bundle for bundle in bundles if not bundle.is_cached()]
        if not missing:
            return
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            apt = _Apt(scratch)
            apt.update()
            for bundle in missing:
                _unpack(bundle, apt.download(bundle), scratch / "tree")
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


class _Apt:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._complaints: list[str] = []
        for name in ("lists/partial", "archives/partial", "tmp"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        (folder / "settings").write_text(_APT_SETTINGS)
        self._env = {**os.environ, "LC_ALL": "C", "TMPDIR": str(folder / "tmp")}
        self._options = [
            *("-c", f"{folder}/settings"),
            *("-o", f"Dir::State::lists={folder}/lists"),
            *("-o", f"Dir::State::status={folder}/status"),
            *("-o", f"Dir::State::extended_states={folder}/extended_states"),
            *("-o", f"Dir::Cache={folder}"),
            *("-o", f"Dir::Cache::archives={folder}/archives"),
            *("-o", f"Dir::Cache::pkgcache={folder}/pkgcache.bin"),
            *("-o", f"Dir::Log={folder}"),
        ]

    def update(self) -> None:
        # A broken third-party source fails the update, and matters only if a package is missing.
        self._get("Reading the package lists", "update")

    def download(self, bundle: Bundle) -> list[Path]:
        if bundle.only:
            request = ["download", *self._some_dependencies(bundle)]
        else:
            request = ["install", "--download-only", "--yes", bundle.package]
        if bundle.backports:
            request += ["--target-release", self._add_backports()]
        if not self._get(f"Fetching {bundle.package}", *request):
            raise self._error(f"apt cannot fetch {bundle.package}")
        return sorted((self._folder / "archives").glob("*.deb"))

    def _add_backports(self) -> str:
        """Adds that suite of the machine's Debian mirror to our sources, and returns its name."""
        query = ["indextargets", "--format", "$(REPO_URI) $(CODENAME)", "Origin: Debian"]
        argv = ["apt-get", *self._options, *query]
        lines = processes.run(argv, timeout=_QUERY_SECONDS, env=self._env).stdout.splitlines()
        suites = [(line.split()[0], line.split()[-1]) for line in lines]
        if not (releases := [(mirror, name) for mirror, name in suites if name.isalpha()]):
            raise self._error("apt's sources have no release of Debian, and so no backports")
        mirror, suite = releases[0][0], f"{releases[0][1]}-backports"
        if suite not in {name for _, name in suites}:
            own = _SOURCE_LIST.read_text() if _SOURCE_LIST.exists() else ""
            (self._folder / "sources.list").write_text(f"{own}\ndeb {mirror} {suite} main\n")
            self._options += ["-o", f"Dir::Etc::SourceList={self._folder}/sources.list"]
            self.update()
        return suite

    def _some_dependencies(self, bundle: Bundle) -> list[str]:
        argv = ["apt-cache", *self._options, "depends", "--important", "--recurse", bundle.package]
        # Each package of the closure has a line of its own, and its dependencies are indented.
        lines = processes.run(argv, timeout=_QUERY_SECONDS, env=self._env).stdout.splitlines()
        if bundle.package not in lines:
            raise self._error(f"apt's sources have no {bundle.package}")
        return [line for line in lines if line.startswith(bundle.only)]

    def _get(self, label: str, *arguments: str) -> bool:
        """Runs apt-get, which has time-outs of its own, and shows its progress."""
        progress.note(f"{label} ...")
        apt = processes.started(
            ["apt-get", *self._options, "-o", "APT::Status-Fd=1", "-q", *arguments],
            orphan_signal=signal.SIGTERM,
            cwd=self._folder / "archives",
            env=self._env,
            stderr=subprocess.STDOUT,
        )
        percent = 0
        with progress.bar(label, 100, "%") as bar, apt as process:
            for line in process.stdout or ():
                if line.startswith("dlstatus:"):
                    percent = max(percent, int(float(line.split(":")[2])))
                    bar.move_to(percent, 100)
                elif line.startswith(("E:", "W: Failed", "W: GPG")):
                    self._complaints.append(line.strip())
        return process.returncode == 0

    def _error(self, summary: str) -> CannotRunError:
        return CannotRunError("\n  ".join([summary, *self._complaints[-5:]]))


def _unpack(bundle: Bundle, archives: Sequence[Path], tree: Path) -> None:
    with progress.bar(f"Unpacking {bundle.package}", len(archives), "packages") as bar:
        for archive in archives:
            done = processes.run(["dpkg-deb", "-x", archive, tree], timeout=_UNPACK_SECONDS)
            if done.returncode:
                raise CannotRunError(f"cannot unpack {archive.name}: {done.stderr.strip()}")
            archive.unlink()
            bar.advance()
    kept = {path for pattern in bundle.keep for path in tree.glob(pattern)}
    for path in [path for pattern in bundle.drop for path in tree.glob(pattern)]:
        if path not in kept:
            shutil.rmtree(path, ignore_errors=True)
    (tree / _VERSIONS).write_text(json.dumps([archive.stem for archive in archives], indent=1))
    shutil.rmtree(bundle.tree, ignore_errors=True)
    tree.rename(bundle.tree)
