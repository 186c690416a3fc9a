"""Unpacks a distribution's packages into the cache, as any user, and installs nothing.

An index is what the machine's own package manager offers, read afresh from its own sources. A
bundle is a package and what it needs, unpacked into one tree. So a program comes with all of its
libraries, whatever this machine has.
"""

import json
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from ctfs_harness import progress
from ctfs_harness.cache import cache_dir
from ctfs_harness.errors import CannotRunError

QUERY_SECONDS = 300
UNPACK_SECONDS = 900

_VERSIONS = "versions.json"


@dataclass(frozen=True)
class Bundle:
    """A package and what it needs, unpacked into one tree."""

    package: str
    # If given, only the packages whose names start with one of these patterns are taken. They are
    # found by their dependencies, which are followed through no other package.
    only: tuple[str, ...] = ()
    also: tuple[str, ...] = ()  # packages that are taken too, if they are offered
    # Patterns of directories that no guest uses, and of the exceptions to them.
    drop: tuple[str, ...] = ("usr/share/doc", "usr/share/man", "usr/share/locale")
    keep: tuple[str, ...] = ()
    suite: str = ""  # one of Debian's, in place of this machine's sources
    name: str = ""  # of the tree, where the package's own does not say what it holds

    @property
    def tree(self) -> Path:
        return cache_dir("lab") / "-".join(filter(None, (self.name or self.package, self.suite)))

    def is_cached(self) -> bool:
        return (self.tree / _VERSIONS).exists()

    def takes(self, package: str) -> bool:
        return any(fnmatchcase(package, f"{start}*") for start in self.only)


@dataclass(frozen=True)
class Package:
    name: str
    version: str


class Index(ABC):
    """What a package manager offers. It works in `folder`, and changes nothing of the system."""

    manager: str

    def __init__(self, folder: Path, patient: bool = True) -> None:
        self._folder, self._patient = folder, patient
        self._archives = folder / "archives"
        self._archives.mkdir(parents=True)
        self._complaints: list[str] = []

    @staticmethod
    @abstractmethod
    def is_installed() -> bool: ...

    @abstractmethod
    def offers(self, pattern: str, suite: str = "") -> list[Package]:
        """The packages whose names match, each in the version that would be installed."""

    @abstractmethod
    def closure(self, bundle: Bundle) -> list[Package]:
        """The packages of a bundle that has `only`. It is an error if one is not offered."""

    @abstractmethod
    def _download(self, bundle: Bundle) -> list[Path]:
        """Its archives, checked as an installation would check them."""

    @abstractmethod
    def _extract(self, archive: Path, tree: Path) -> None: ...

    def roots(self, bundle: Bundle) -> list[Package]:
        """The packages that it names. It is an error if the first is not offered."""
        if not (first := self.offers(bundle.package, bundle.suite)):
            raise self.lacks(bundle.package, bundle.suite)
        return [*first, *(each for name in bundle.also for each in self.offers(name, bundle.suite))]

    def lacks(self, what: str, suite: str = "") -> CannotRunError:
        where = f"Debian's {suite} has" if suite else f"{self.manager}'s sources have"
        return self.error(f"{where} no {what}")

    def is_whole(self) -> bool:
        """Whether every source has answered. If not, what it does not offer may yet exist."""
        return not self._complaints

    def error(self, summary: str) -> CannotRunError:
        return CannotRunError("\n  ".join([summary, *[*dict.fromkeys(self._complaints)][-5:]]))

    def fetch(self, bundle: Bundle) -> None:
        """Puts it in the cache, whole or not at all, unless it is there already."""
        if bundle.is_cached():
            return
        tree = self._folder / "tree"
        for folder in (tree, self._archives):  # The bundle before may have failed half-way.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        archives = self._download(bundle)
        with progress.bar(f"Unpacking {bundle.package}", len(archives), "packages") as bar:
            for archive in archives:
                self._extract(archive, tree)
                archive.unlink()
                bar.advance()
        kept = set(_matches(tree, bundle.keep))
        for path in _matches(tree, bundle.drop):
            if path not in kept:
                shutil.rmtree(path, ignore_errors=True)
        (tree / _VERSIONS).write_text(json.dumps([archive.stem for archive in archives], indent=1))
        shutil.rmtree(bundle.tree, ignore_errors=True)
        tree.rename(bundle.tree)


def _matches(tree: Path, patterns: Iterable[str]) -> Sequence[Path]:
    """None that an absolute link has led out of the tree."""
    found = (path for pattern in patterns for path in tree.glob(pattern))
    return [path for path in found if path.parent.resolve().is_relative_to(tree.resolve())]


def numbers(version: str) -> tuple[int, ...]:
    """Those that it starts with, by which kernels are ordered: 6.8.0-45 in 6.8.0-45-generic."""
    start = re.match(r"[\d.-]*", version)
    return tuple(map(int, re.findall(r"\d+", start.group() if start else "")))
