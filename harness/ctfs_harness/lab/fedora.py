"""dnf's index, on Fedora. dnf 4 and dnf 5 both serve.

dnf runs with the machine's own repositories and proxy, and keeps their metadata in our cache.
`dnf download` checks a package against that metadata, but not its signature. So that is checked
here, with the keys of its repository, unless the repository is set to do without.
"""

import os
import re
import shutil
import signal
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ctfs_harness import processes, progress
from ctfs_harness.cache import cache_dir
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab.packages import QUERY_SECONDS, Bundle, Index, Package

_DOWNLOAD_SECONDS = 7200
_ARCHITECTURES = ("x86_64", "noarch")
_TROUBLE = re.compile(r"error|fail|cannot|ignoring|no such|no package|nothing provides", re.I)


class Dnf(Index):
    manager = "dnf"

    def __init__(self, folder: Path, patient: bool = True) -> None:
        super().__init__(folder, patient)
        self._env = {**os.environ, "LC_ALL": "C.UTF-8"}
        self._is_fresh = False

    @staticmethod
    def is_installed() -> bool:
        return all(shutil.which(tool) for tool in ("dnf", "rpm2archive", "rpmkeys"))

    def offers(self, pattern: str, suite: str = "") -> list[Package]:
        if suite:
            raise CannotRunError(f"{suite} is a suite of Debian, and this machine has dnf")
        return self._query("--latest-limit=1", pattern)

    def closure(self, bundle: Bundle) -> list[Package]:
        new = self.roots(bundle)
        providers = ["--providers-of=requires"] if self._is_dnf5 else ["--requires", "--resolve"]
        found: dict[str, Package] = {}
        while new:
            found |= {package.name: package for package in new}
            needed = self._query(*providers, *map(_spec, new))
            new = [each for each in needed if bundle.takes(each.name) and each.name not in found]
        return [package for package in found.values() if bundle.takes(package.name)]

    def _download(self, bundle: Bundle) -> list[Path]:
        if bundle.only:
            request = [*map(_spec, self.closure(bundle))]
        else:
            request = ["--resolve", "--alldeps", *map(_spec, self.roots(bundle))]
        request += [f"--destdir={self._archives}", *(f"--arch={name}" for name in _ARCHITECTURES)]
        with progress.status(f"Fetching {bundle.package}"):
            if self._dnf("download", *request, seconds=_DOWNLOAD_SECONDS).returncode:
                raise self.error(f"dnf cannot fetch {bundle.package}")
        archives = sorted(self._archives.glob("*.rpm"))
        self._check_signatures(archives)
        return archives

    def _check_signatures(self, archives: Sequence[Path]) -> None:
        listing = self._dnf("repoquery", r"--qf=%{repoid}\n", *(each.stem for each in archives))
        if not (repositories := set(listing.stdout.split())):
            raise self.error(f"dnf does not say where {archives[0].name} came from")
        settings = [self._settings(repository) for repository in sorted(repositories)]
        checked = [each for each in settings if each.get("gpgcheck") not in ("0", "False")]
        if not checked:
            return
        # With no key in a file, those that the system already trusts must do.
        keys = {key for each in checked for key in re.findall(r"file://([^\s,]+)", each["gpgkey"])}
        rpmkeys = ["rpmkeys", *[f"--dbpath={self._folder}/keys"] * bool(keys)]
        for key in sorted(keys):
            processes.run([*rpmkeys, "--import", key], timeout=QUERY_SECONDS)
        strictly = ["--define=_pkgverify_level signature", "--define=_pkgverify_flags 0"]
        argv = [*rpmkeys, *strictly, "--checksig", *map(str, archives)]
        done = processes.run(argv, timeout=QUERY_SECONDS, env=self._env)
        if done.returncode:
            bad = re.findall(r"([^/\n]+): .*NOT OK", done.stdout) or [done.stderr.strip()]
            raise CannotRunError(f"{bad[0]} is not signed with a key of its repository")

    def _settings(self, repository: str) -> Mapping[str, str]:
        dump = ["--dump-repo-config"] if self._is_dnf5 else ["config-manager", "--dump"]
        said = self._dnf(*dump, repository).stdout
        return {"gpgkey": "", **dict(re.findall(r"^(\w+) = (.*)$", said, re.MULTILINE))}

    def _extract(self, archive: Path, tree: Path) -> None:
        # Given a file's name, it may write an archive beside it. Given its input, it never does.
        argv = ["sh", "-c", 'exec rpm2archive --nocompression - <"$0"', str(archive)]
        with processes.started(argv, orphan_signal=signal.SIGTERM) as process:
            assert process.stdout and process.stderr
            try:
                with open(process.stdout.fileno(), "rb", closefd=False) as stream:
                    with tarfile.open(fileobj=stream, mode="r|") as members:
                        members.extractall(tree, filter=_as_our_own)
                    stream.read()
            except (OSError, tarfile.TarError) as error:
                raise CannotRunError(f"cannot unpack {archive.name}: {error}") from error
            said = process.stderr.read().strip()
        if process.returncode:
            raise CannotRunError(f"cannot unpack {archive.name}: {said}")

    @cached_property
    def _is_dnf5(self) -> bool:
        return processes.run(["dnf", "--version"], timeout=QUERY_SECONDS).stdout.startswith("dnf5")

    def _query(self, *arguments: str) -> list[Package]:
        options = [r"--qf=%{name} %{version}-%{release}.%{arch}\n", "--available"]
        said = self._dnf("repoquery", *options, f"--arch={','.join(_ARCHITECTURES)}", *arguments)
        return [Package(*each) for each in re.findall(r"^(\S+) (\S+)$", said.stdout, re.MULTILINE)]

    def _dnf(
        self, *arguments: str, seconds: float = QUERY_SECONDS
    ) -> "subprocess.CompletedProcess[str]":
        settings = {
            "cachedir": cache_dir("dnf"),
            "logdir": self._folder,
            "install_weak_deps": 0,
            "*.skip_if_unavailable": 1,  # It matters only if a package is missing.
            **({"system_cachedir": cache_dir("dnf")} if self._is_dnf5 else {}),
            **({} if self._patient else {"timeout": 10, "retries": 1}),
        }
        options = ["--assumeyes", *(f"--setopt={key}={value}" for key, value in settings.items())]
        if not self._is_fresh:
            progress.note("Reading the package lists ...")
            options, seconds, self._is_fresh = [*options, "--refresh"], _DOWNLOAD_SECONDS, True
        done = processes.run(["dnf", *options, *arguments], timeout=seconds, env=self._env)
        self._complaints += [
            line.strip() for line in done.stderr.split("\n") if _TROUBLE.search(line)
        ]
        return done


def _spec(package: Package) -> str:
    return f"{package.name}-{package.version}"


def _as_our_own(member: tarfile.TarInfo, tree: str) -> tarfile.TarInfo | None:
    """Fedora's /usr/bin is read-only. Its /lib is a link, through which packages put files."""
    path = Path(tree, member.name)
    if member.isdev() or (member.issym() and (path.is_dir() or path.parent == Path(tree))):
        return None
    ours = member.replace(mode=member.mode | (0o700 if member.isdir() else 0o600), deep=False)
    return tarfile.tar_filter(ours, tree)
