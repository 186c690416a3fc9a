"""What `doctor` says of the suites' programs and of the peers. Nothing is fetched or built."""

import os

from ctfs_harness import native, processes
from ctfs_harness.bench import tools, ycsb
from ctfs_harness.bench.suites import SUITES
from ctfs_harness.doctor import Check, probe
from ctfs_harness.errors import HarnessError
from ctfs_harness.targets import catalogue
from ctfs_harness.targets.files import files_of
from ctfs_harness.targets.model import Target


def checks() -> list[Check]:
    return [*map(_program, tools.INSTALLED), _leveldb(), *_peers()]


def _program(name: str) -> Check:
    return probe(name, lambda: str(tools.installed(name)))


def _leveldb() -> Check:
    try:
        argv = [*native.compiler("CC"), "-fsyntax-only", "-include", ycsb.HEADER, "-xc", os.devnull]
        found = not processes.run(argv, timeout=120).returncode
    except HarnessError:
        found = False
    return Check("LevelDB", found, ycsb.HEADER if found else "ycsb needs it", ycsb.ADVICE)


def _peers() -> list[Check]:
    """Only a run can show that a build works, so this finds at most a reason why it will not."""
    try:
        targets = catalogue.load(suites=SUITES)
    except HarnessError as error:
        return [Check("peers", False, str(error), f"correct it, or unset {catalogue.VARIABLE}")]
    peers = catalogue.peers(targets)
    named = [targets[name] for name, why in peers.items() if not why or targets[name].paths]
    if not named:
        fix = f"name your builds in a file for --targets or {catalogue.VARIABLE} (docs/peers.md)"
        return [Check("peers", False, f"no build of {', '.join(peers)}", fix)]
    return list(map(_peer, named))


def _peer(target: Target) -> Check:
    try:
        for build in (target, *target.parts):
            if build.unavailable:
                return Check(target.name, False, build.unavailable)
            files_of(build)
    except (HarnessError, OSError) as error:
        if not (target.filesystem and target.filesystem.existing):  # That one needs no guest.
            return Check(target.name, False, str(error))
    return Check(target.name, None, "all that its table names is there; a run tries it")
