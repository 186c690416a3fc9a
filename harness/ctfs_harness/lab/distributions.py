"""The families of distributions: each one's package manager, and where it keeps a guest's parts.

Nothing here goes by the number of a release. A family lists the names to look for, and the index
says which of them there are and what each needs.
"""

import platform
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from ctfs_harness.cache import cache_dir, locked
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import debian, fedora
from ctfs_harness.lab.packages import Bundle, Index


@dataclass(frozen=True)
class Family:
    identity: str  # as ID or ID_LIKE in os-release
    index: type[Index]
    # Patterns of the packages that stand for a current kernel, the best first.
    kernels: tuple[str, ...]
    # The starts of the names of a kernel's packages, and of its headers'.
    kernel_parts: tuple[str, ...]
    header_parts: tuple[str, ...]
    release: str  # finds a kernel's release in `NAME VERSION` of one of its packages
    headers: str  # the package, by the release
    releases: tuple[str, ...] = ()  # patterns of the packages that are each one release
    more_modules: tuple[str, ...] = ()  # by the release: what such a package leaves out
    # Where to look for a series that the machine's own sources lack, the nearest first.
    suites: tuple[str, ...] = ()
    names: Mapping[str, str] = field(default_factory=dict)  # where they differ from Debian's

    def package(self, debians: str) -> str:
        return self.names.get(debians, debians)


DEBIAN = Family(
    "debian",  # and Ubuntu
    debian.Apt,
    kernels=(
        "linux-image-amd64",
        "linux-image-generic",
        "linux-image-generic-hwe-*[0-9]",  # Ubuntu's newer kernel for an older release
        "linux-image-virtual",
        "linux-image-virtual-hwe-*[0-9]",
    ),
    kernel_parts=("linux-image-", "linux-binary-", "linux-modules-", "linux-base-[0-9]"),
    header_parts=("linux-*headers-", "linux-kbuild-", "linux-base-[0-9]", "libelf1"),
    release=r"linux-(?:image|binary)-(?:unsigned-)?(\d\S*?)(?:-unsigned)? ",
    headers="linux-headers-{}",
    releases=("linux-image-[0-9]*[0-9]-amd64", "linux-image-[0-9]*[0-9]-generic"),
    more_modules=("linux-modules-extra-{}",),
    suites=("oldstable", "stable", "stable-backports", "sid", "experimental"),
)
FEDORA = Family(
    "fedora",
    fedora.Dnf,
    kernels=("kernel",),
    kernel_parts=("kernel-core", "kernel-modules"),
    header_parts=("kernel-devel", "elfutils-libelf"),
    release=r"kernel-core (\S+)",
    headers="kernel-devel-{}",
    names={"qemu-system-x86": "qemu-system-x86-core", "busybox-static": "busybox"},
)
FAMILIES = (DEBIAN, FEDORA)

NO_MANAGER = "there is no apt or dnf here to fetch it with"


def find() -> Family | None:
    """This machine's. Each family packages the other's manager, so with both os-release decides."""
    names = []
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        names = [release["ID"], *release.get("ID_LIKE", "").split()]
    own = [family for family in FAMILIES if family.identity in names]
    return next((family for family in own or FAMILIES if family.index.is_installed()), None)


def require() -> Family:
    if family := find():
        return family
    raise CannotRunError(NO_MANAGER)


@contextmanager
def open_index(patient: bool = True) -> Iterator[Index]:
    """Its lists are read when it is first asked something. Only one is open at a time."""
    family = require()
    # Under the lock one name will do, and what a killed run left there is cleared by the next.
    scratch = cache_dir("lab") / "partial"
    with locked(cache_dir("lab")):
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            yield family.index(scratch, patient)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def fetch(bundles: Sequence[Bundle]) -> None:
    """Puts each bundle in the cache, whole or not at all, unless it is there already."""
    if not all(bundle.is_cached() for bundle in bundles):
        with open_index() as index:
            for bundle in bundles:
                index.fetch(bundle)
