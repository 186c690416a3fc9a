"""What works on this machine, what is missing, and how to get it."""

import importlib.metadata
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ctfs_harness import machine, native, processes
from ctfs_harness.cache import cache_dir
from ctfs_harness.errors import CannotRunError, HarnessError
from ctfs_harness.recorders import MARKER_HEADER, RECORDERS

_PROBES = {
    "CC": ("probe.c", "-std=c11", '#include <stdio.h>\nint main(void) { return puts(""); }\n'),
    "CXX": (
        "probe.cpp",
        "-std=c++17",
        "#include <optional>\nstd::optional<int> x;\nint main() {}\n",
    ),
}


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool | None  # None if it was not checked
    detail: str
    fix: str = ""


def required_checks() -> list[Check]:
    """What every crash run needs."""
    return [
        probe("C compiler", lambda: _compiles("CC")),
        probe("C++ compiler", lambda: _compiles("CXX")),
        probe("cmake", lambda: native.build_tool("cmake")),
        probe("ninja", lambda: native.build_tool("ninja")),
        probe("cache", lambda: str(cache_dir())),
    ]


def optional_checks() -> list[Check]:
    return [_processor(), _addr2line(), _dask(), *map(_recorder, RECORDERS), _marker_header()]


def probe(name: str, describe: Callable[[], str]) -> Check:
    """An error's message has the fix after its first semicolon."""
    try:
        return Check(name, True, describe())
    except HarnessError as error:
        detail, _, fix = str(error).partition("; ")
        return Check(name, False, detail, fix)


def _compiles(variable: str) -> str:
    file, standard, text = _PROBES[variable]
    compiler = native.compiler(variable)
    with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as folder:
        source = Path(folder, file)
        source.write_text(text)
        done = processes.run([*compiler, standard, source, "-o", f"{source}.out"], timeout=120)
    if done.returncode:
        raise CannotRunError(
            f"{compiler[0]} cannot build a program with {standard}; on Debian: apt-get install g++"
        )
    return native.compiler_version(variable)


def _processor() -> Check:
    found = machine.describe_machine()
    features = ", ".join(found.cpu_features) or "no optional feature"
    return Check("processor", True, f"{found.cpus} x {found.cpu} ({features})")


def _addr2line() -> Check:
    if found := shutil.which("addr2line"):
        advice = "; Go's lines and some of C++'s need llvm-addr2line too"
        return Check("addr2line", True, found + ("" if shutil.which("llvm-addr2line") else advice))
    detail = "failures will name addresses in place of source lines"
    return Check("addr2line", False, detail, "on Debian: apt-get install binutils")


def _dask() -> Check:
    try:
        return Check("Dask", True, f"distributed {importlib.metadata.version('distributed')}")
    except importlib.metadata.PackageNotFoundError:
        return Check("Dask", False, "only --scheduler needs it", "pip install distributed")


def _marker_header() -> Check:
    return Check("marker header", MARKER_HEADER.exists(), str(MARKER_HEADER))


def _recorder(name: str) -> Check:
    recorder = RECORDERS[name]
    find = recorder.find
    check = probe(f"{name} recorder", lambda: find(None) if find else recorder.summary)
    if not recorder.caveat:
        return check
    return replace(
        check, ok=None if check.ok else False, detail=f"{check.detail} ({recorder.caveat})"
    )
