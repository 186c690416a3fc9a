"""What `doctor` says of the suites' programs and of the peers. Nothing is fetched or built."""

import os

from ctfs_harness import native, processes
from ctfs_harness.bench import tools, ycsb
from ctfs_harness.bench.suites import SUITES
from ctfs_harness.doctor import Check, probe
from ctfs_harness.errors import HarnessError
from ctfs_harness.targets import catalogue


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
    try:
        peers = catalogue.peers(catalogue.load(suites=SUITES))
    except HarnessError as error:
        return [Check("peers", False, str(error), f"correct it, or unset {catalogue.VARIABLE}")]
    present = [name for name, why in peers.items() if not why]
    fix = f"name your builds in a file for --targets or {catalogue.VARIABLE} (docs/targets.md)"
    return [Check("peers", bool(present), ", ".join(present) or "NOVA, SplitFS, MadFS", fix)]
