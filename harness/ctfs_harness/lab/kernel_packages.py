"""Which of a distribution's kernels a guest gets, and that kernel's headers.

A choice is the usual kernel, a series such as 6.12, a suite of Debian, or the newest. The index
turns it into one release, whose packages are found by following their dependencies. The answer
is noted in the cache, so the next run asks no mirror and measures the same kernel.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ctfs_harness import progress
from ctfs_harness.atomic import write_atomically
from ctfs_harness.cache import cache_dir
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import debian, distributions
from ctfs_harness.lab.distributions import Family
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.lab.packages import Bundle, Index, numbers

USUAL, NEWEST = "usual", "newest"
OLDEST_FOR_MODULE = (6, 1)

_IMAGES = ("boot/vmlinuz-*", "lib/modules/*/vmlinuz", "usr/lib/modules/*/vmlinuz")
_HEADERS = ("usr/src/linux-headers-*", "usr/src/kernels/*")
_DRIVERS = ("dax", "nvdimm", "virtio")
_ORIGIN = "origin.json"


@dataclass(frozen=True)
class Offer:
    """A kernel that an index has."""

    package: str
    release: str  # as its packages' names have it
    suite: str = ""

    def bundle(self, family: Family) -> Bundle:
        return Bundle(
            self.package,
            only=family.kernel_parts,
            also=tuple(name.format(self.release) for name in family.more_modules),
            drop=("usr/share", "**/kernel/sound", "**/kernel/drivers/*"),
            keep=tuple(f"**/kernel/drivers/{name}" for name in _DRIVERS),
            suite=self.suite,
            name=f"linux-{self.release}",
        )

    def headers(self, family: Family) -> Bundle:
        package = family.headers.format(self.release)
        return Bundle(package, only=family.header_parts, suite=self.suite)


@dataclass(frozen=True)
class Headers:
    tree: Path  # the unpacked packages
    build: Path  # the folder in it that modules are built against


def is_series(choice: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,3}\.[0-9]{1,3}", choice))


def is_choice(text: str) -> bool:
    return is_series(text) or text in (NEWEST, *debian.SUITES)


def fits(kernel: Kernel, choice: str) -> bool:
    return not is_series(choice) or kernel.series == numbers(choice)


def cached(choice: str) -> Path | None:
    """The image that this choice led to before."""
    note = _note(choice)
    tree = cache_dir("lab") / note.read_text(errors="replace") if note.exists() else None
    return _image(tree) if tree and (tree / _ORIGIN).exists() else None


def fetch(index: Index, choice: str) -> None:
    offer = choose(index, choice)
    bundle = offer.bundle(distributions.require())
    index.fetch(bundle)
    write_atomically(bundle.tree / _ORIGIN, msgspec.json.encode(offer))
    write_atomically(_note(choice), bundle.tree.name.encode())


def choose(index: Index, choice: str) -> Offer:
    family, suite = distributions.require(), choice if choice in debian.SUITES else ""
    if is_series(choice):
        return _of_series(index, family, choice)
    if choice == NEWEST:
        offers = [each for one in _suites(index, family) for each in _current(index, family, one)]
        best = max(offers, key=lambda offer: numbers(offer.release), default=None)
        if best and not index.is_whole():
            progress.note(
                str(index.error(f"Linux {best.release} is the newest that could be seen"))
            )
    else:
        offers = []
        for offer in _current(index, family, suite):
            if numbers(offer.release) >= OLDEST_FOR_MODULE:
                return offer
            offers.append(offer)
        best = offers[0] if offers else None
    if best := best or next(_past(index, family, suite), None):
        return best
    raise index.lacks(" or ".join(name for name in family.kernels if "*" not in name), suite)


def _of_series(index: Index, family: Family, series: str) -> Offer:
    seen = set()
    for suite in _suites(index, family):
        for offers in (_current(index, family, suite), _past(index, family, suite)):
            for offer in offers:
                if numbers(offer.release)[:2] != numbers(series):
                    seen.add(numbers(offer.release)[:2])
                    continue
                with suppress(CannotRunError):  # An archive keeps images whose modules are gone.
                    index.closure(offer.bundle(family))
                    return offer
    listed = ", ".join(".".join(map(str, each)) for each in sorted(seen)) or "none"
    raise index.lacks(f"Linux {series}; they have {listed}")


def _suites(index: Index, family: Family) -> Iterator[str]:
    """The machine's own sources, and then Debian's suites if it has a mirror of Debian."""
    yield ""
    if isinstance(index, debian.Apt) and index.mirror():
        yield from family.suites


def _current(index: Index, family: Family, suite: str) -> Iterator[Offer]:
    for pattern in family.kernels:
        for package in reversed(index.offers(pattern, suite)):
            members = index.closure(Bundle(package.name, only=family.kernel_parts, suite=suite))
            found = (re.match(family.release, f"{each.name} {each.version}") for each in members)
            if releases := [each[1] for each in found if each]:
                yield Offer(package.name, max(releases, key=numbers), suite)


def _past(index: Index, family: Family, suite: str) -> Iterator[Offer]:
    """Every release that has a package to its name, the newest first."""
    packages = (each for pattern in family.releases for each in index.offers(pattern, suite))
    found = ((each, re.match(family.release, f"{each.name} {each.version}")) for each in packages)
    offers = [Offer(package.name, release[1], suite) for package, release in found if release]
    yield from sorted(offers, key=lambda offer: numbers(offer.release), reverse=True)


def origin(kernel: Kernel) -> Offer:
    """A kernel that was not fetched may yet be one that this machine's sources have."""
    for folder in kernel.image.parents:
        if folder.parent == cache_dir("lab") and (folder / _ORIGIN).exists():
            try:
                return msgspec.json.decode((folder / _ORIGIN).read_bytes(), type=Offer)
            except msgspec.DecodeError as error:
                raise _damaged(folder) from error
    return Offer("", kernel.release)


def suite_of(kernel: Kernel) -> str:
    return origin(kernel).suite


def headers(kernel: Kernel) -> Headers:
    """Fetches them, from where the kernel came."""
    bundle = origin(kernel).headers(distributions.require())
    distributions.fetch([bundle])
    for pattern in _HEADERS:
        for symbols in bundle.tree.glob(f"{pattern}/Module.symvers"):
            return Headers(bundle.tree, symbols.parent)
    raise CannotRunError(f"{bundle.package} has no folder with a Module.symvers")


def _note(choice: str) -> Path:
    return cache_dir("lab") / f"kernel-{choice}.txt"


def _image(tree: Path) -> Path:
    for path in (path for pattern in _IMAGES for path in sorted(tree.glob(pattern))):
        if path.is_file() and not path.is_symlink():
            return path
    raise _damaged(tree)


def _damaged(tree: Path) -> CannotRunError:
    return CannotRunError(f"{tree} has no whole kernel; delete it, and it is fetched again")
