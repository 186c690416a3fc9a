"""apt's index, on Debian and on Ubuntu.

apt runs with the machine's own sources, keys and proxy, but with private lists and an empty
package database. So it needs neither root nor an earlier `apt-get update`, and it takes no library
for granted. It checks each package's SHA-256 against the signed index.

Another suite of Debian is read from the mirror that the machine's own release comes from. It then
stands in place of the machine's sources, so that a bundle never mixes two releases.
"""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from email.message import Message
from email.parser import HeaderParser
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from ctfs_harness import processes, progress
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab.packages import QUERY_SECONDS, UNPACK_SECONDS, Bundle, Index, Package

BACKPORTS = "backports"
"""As a suite: that of this machine's release."""

_RELEASES = ("bookworm", "trixie", "forky", "duke", "oldstable", "stable", "testing")
SUITES = (
    *_RELEASES,
    *("sid", "unstable", "experimental", BACKPORTS),
    *(f"{release}-{BACKPORTS}" for release in _RELEASES),
)

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_RELATION = re.compile(r"([^\s:(]+)(?::\w+)?\s*(?:\(\s*(?:=\s*([^\s)]+)|[^)]*)\s*\))?")

# Read after the machine's own settings. Its hooks would act on the system's state.
_SETTINGS = """\
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke-Stats;
Debug::NoLocking "true";
Acquire::GzipIndexes "false";
Acquire::Languages "none";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::IndexTargets::deb::CNF::DefaultEnabled "false";
APT::Get::AllowUnauthenticated "false";
APT::Get::Always-Include-Phased-Updates "true";
APT::Get::List-Cleanup "false";
APT::Install-Recommends "false";
"""
_PATIENT = 'Acquire::Retries "3";\n'
_HASTY = 'Acquire::Retries "0";\nAcquire::http::Timeout "10";\nAcquire::https::Timeout "10";\n'


def has_apt() -> bool:
    return all(shutil.which(tool) for tool in ("apt-get", "apt-cache", "dpkg-deb"))


class Apt(Index):
    manager = "apt"

    def __init__(self, folder: Path, patient: bool = True) -> None:
        super().__init__(folder, patient)
        for name in ("lists/partial", "tmp", "empty"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        (folder / "settings").write_text(_SETTINGS + (_PATIENT if patient else _HASTY))
        self._env = {**os.environ, "LC_ALL": "C", "TMPDIR": str(folder / "tmp")}
        self._suites: dict[str, list[str]] = {}
        self._answers: dict[tuple[str, ...], str] = {}

    @staticmethod
    def is_installed() -> bool:
        return has_apt()

    def offers(self, pattern: str, suite: str = "") -> list[Package]:
        listed = self._ask(suite, "apt-cache", "pkgnames", re.split(r"[*\[]", pattern)[0]).split()
        names = sorted(name for name in listed if fnmatchcase(name, pattern))
        return [_package(record) for record in self._records(suite, *names)] if names else []

    def closure(self, bundle: Bundle) -> list[Package]:
        found: dict[str, Package] = {}

        def visit(record: Message) -> None:
            found[record["Package"]] = _package(record)
            for choices in _needs(record):
                wanted = [choice for choice in choices if bundle.takes(choice[0])]
                if not wanted or any(name in found for name, _ in wanted):
                    continue
                asked = ["=".join(filter(None, choice)) for choice in wanted]
                offered = (each for one in asked for each in self._records(bundle.suite, one))
                if first := next(offered, None):
                    visit(first)
                elif not asked[0].startswith("lib"):  # This machine may have the library.
                    raise self.error(f"{record['Package']} needs {asked[0]}, which is not offered")

        for root in self.roots(bundle):
            if root.name not in found:
                visit(self._records(bundle.suite, root.name)[0])
        return [package for package in found.values() if bundle.takes(package.name)]

    def mirror(self) -> tuple[str, str] | None:
        """The address and the name of the release of Debian among the machine's sources."""
        query = ["indextargets", "--format", "$(REPO_URI) $(CODENAME)", "Origin: Debian"]
        listed = map(str.split, self._ask("", "apt-get", *query).splitlines())
        return next(((words[0], words[-1]) for words in listed if words[-1].isalpha()), None)

    def _download(self, bundle: Bundle) -> list[Path]:
        # `install --download-only` would leave the packages of a local mirror where they are.
        packages = self.closure(bundle) if bundle.only else self._installation(bundle)
        request = ["download", *(f"{package.name}={package.version}" for package in packages)]
        if not self._get(f"Fetching {bundle.package}", *self._options(bundle.suite), *request):
            raise self.error(f"apt cannot fetch {bundle.package}")
        return sorted(self._archives.glob("*.deb"))

    def _installation(self, bundle: Bundle) -> list[Package]:
        """All that apt would install for it on an empty system."""
        names = [package.name for package in self.roots(bundle)]
        plan = self._ask(bundle.suite, "apt-get", "install", "--print-uris", "--yes", *names)
        if found := re.findall(r"^'.*' ([^_ ]+)_([^_ ]+)_\S+ \d+", plan, re.MULTILINE):
            return [Package(name, unquote(version)) for name, version in found]
        unmet = [line.strip() for line in plan.splitlines() if "Depends: " in line]
        raise self.error("\n  ".join([f"apt cannot resolve {bundle.package}", *unmet[:5]]))

    def _extract(self, archive: Path, tree: Path) -> None:
        done = processes.run(["dpkg-deb", "-x", archive, tree], timeout=UNPACK_SECONDS)
        if done.returncode:
            raise CannotRunError(f"cannot unpack {archive.name}: {done.stderr.strip()}")

    def _options(self, suite: str) -> list[str]:
        """What makes apt see that suite. Its lists are read when it is first asked for."""
        if suite in self._suites:
            return self._suites[suite]
        folder = self._folder
        settings = {
            "Dir::State::lists": folder / "lists",
            "Dir::State::status": folder / "status",
            "Dir::State::extended_states": folder / "extended_states",
            "Dir::Cache": folder,
            "Dir::Cache::archives": self._archives,
            "Dir::Cache::pkgcache": folder / f"packages-{suite}.bin",
            "Dir::Cache::srcpkgcache": "",
            "Dir::Log": folder,
        }
        target: list[str] = []
        if suite:
            sources = folder / f"{suite}.list"
            target = ["--target-release", self._write_sources(suite, sources)]
            settings["Dir::Etc::SourceList"] = sources
            settings["Dir::Etc::Preferences"] = folder / "status"  # which is empty
            settings["Dir::Etc::SourceParts"] = folder / "empty"
            settings["Dir::Etc::PreferencesParts"] = folder / "empty"
            settings["APT::Default-Release"] = ""
        options = ["-c", f"{folder}/settings"]
        options += [word for key, value in settings.items() for word in ("-o", f"{key}={value}")]
        # A broken third-party source fails the update, and matters only if a package is missing.
        label = "Reading the package lists" + f" of {suite}" * bool(suite)
        self._get(label, *options, "-o", "pkgCacheFile::Generate=false", "update")
        self._suites[suite] = [*options, *target]
        return self._suites[suite]

    def _write_sources(self, suite: str, file: Path) -> str:
        """Those of the suite, and of the one that it adds to. Returns its name on the mirror."""
        if not (found := self.mirror()):
            raise self.error(f"apt's sources have no mirror of Debian, and so no {suite}")
        mirror, own = found
        name = f"{own}-{BACKPORTS}" if suite == BACKPORTS else suite
        base = "sid" if name == "experimental" else name.removesuffix(f"-{BACKPORTS}")
        keys = f"[signed-by={_KEYRING}] " * _KEYRING.exists()
        file.write_text("".join(f"deb {keys}{mirror} {each} main\n" for each in {name, base}))
        return name

    def _records(self, suite: str, *packages: str) -> list[Message]:
        """Each is NAME or NAME=VERSION. One that other packages only provide has no record."""
        literal = ("-o", "APT::Cmd::Pattern-Only=true")
        text = self._ask(suite, "apt-cache", *literal, "show", "--no-all-versions", *packages)
        names = {package.partition("=")[0] for package in packages}
        records = map(HeaderParser().parsestr, text.split("\n\n"))
        return [record for record in records if record["Package"] in names]

    def _ask(self, suite: str, program: str, *arguments: str) -> str:
        argv = (program, *self._options(suite), *arguments)
        if argv not in self._answers:
            self._answers[argv] = processes.run(argv, timeout=QUERY_SECONDS, env=self._env).stdout
        return self._answers[argv]

    def _get(self, label: str, *arguments: str) -> bool:
        """Runs apt-get, which has time-outs of its own, and shows its progress."""
        progress.note(f"{label} ...")
        (self._archives / "partial").mkdir(exist_ok=True)
        apt = processes.started(
            ["apt-get", "-o", "APT::Status-Fd=1", "-q", *arguments],
            orphan_signal=signal.SIGTERM,
            cwd=self._archives,
            env=self._env,
            stderr=subprocess.STDOUT,
        )
        percent = 0
        with progress.bar(label, 100, "%") as bar, apt as process:
            for line in process.stdout or ():
                if line.startswith("dlstatus:"):
                    percent = max(percent, int(float(line.split(":")[2])))
                    bar.move_to(percent, 100)
                elif line.startswith(("E:", "W: Failed", "W: GPG", "W: OpenPGP")):
                    self._complaints.append(line.strip())
        return process.returncode == 0


def _package(record: Message) -> Package:
    return Package(record["Package"], record["Version"])


def _needs(record: Message) -> Iterator[list[tuple[str, str]]]:
    """Each dependency's alternatives, as a name and the version, if only one will do."""
    for field in ("Pre-Depends", "Depends"):
        for dependency in record.get(field, "").split(","):
            yield _RELATION.findall(dependency)
