"""Finds the native programs, and builds them when need be.

A program is named by the content of its sources and by its compilers, never by time stamps, so an
edit is never tested through a stale build. Each build mirrors its sources into one workshop in the
cache. Only files that differ are written there, so a mutant costs a file or two and a link.

The recorded library is built from a copy that has the marks of coverage, in a workshop of its own.
"""

import functools
import importlib.util
import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ctfs_harness import interrupts, processes, progress, sources
from ctfs_harness.cache import cache_dir, cache_key, locked
from ctfs_harness.coverage import plans
from ctfs_harness.coverage.instrument import instrumented
from ctfs_harness.errors import BuildError, CannotRunError
from ctfs_harness.sources import Tree

_RECORDED = "ctfs-recorded"
_FAILED_LOG = "failed.log"
_BUILD_SECONDS = 1800
_CLOCK_TICKS, _CLOCK_TICK_SECONDS = 25, 0.1
_KEPT_PROGRAMS = 100
_KEPT_SECONDS = 24 * 3600
_COMPILERS = {"CC": ("cc", "gcc", "clang"), "CXX": ("c++", "g++", "clang++")}


def program(target: str, ref_impl: Tree | None = None) -> Path:
    """The executable of a CMake target, built on `ref_impl` or else the shipped one."""
    return _artifact(target, f"bin/{target}", ref_impl)


def library(target: str, ref_impl: Tree | None = None) -> Path:
    """The same for a shared library."""
    return _artifact(target, f"lib/lib{target}.so", ref_impl)


def hand_over(target: str, arguments: Sequence[str], ref_impl: Tree | None = None) -> NoReturn:
    """Replaces this process with a native program, whose output and exit code are the user's."""
    path = program(target, ref_impl)
    interrupts.restore()
    os.execv(path, [target, *arguments])


def _artifact(target: str, output: str, ref_impl: Tree | None) -> Path:
    prebuilt = Path(__file__).parent / "_native" / output
    if prebuilt.exists() and (ref_impl is None or ref_impl == sources.read_ref_impl()):
        return prebuilt

    tree = sources.project_tree(ref_impl)
    marked = target == _RECORDED
    key = cache_key(target, sources.tree_digest(tree), plans.version() * marked, *toolchain())
    built = cache_dir("programs") / key / prebuilt.name
    if not built.exists():
        where = (str(sources.source_root()), build_tool("cmake"), build_tool("ninja"))
        workshop = cache_dir("workshops", cache_key(*where, target * marked, *toolchain()))
        with progress.status(f"Building {target}") as bar, locked(workshop):
            if not built.exists():
                (_build_with_marks if marked else _build)(tree, workshop, target, bar)
                _publish(workshop / "build" / output, built)
                _prune(built.parents[1])
    os.utime(built.parent)
    return built


def build_tool(name: str) -> str:
    """cmake or ninja: the one installed with the harness, or else the one on PATH."""
    if importlib.util.find_spec(name):
        module = importlib.import_module(name)
        folder = getattr(module, "CMAKE_BIN_DIR", None) or getattr(module, "BIN_DIR", None)
        if folder and (found := shutil.which(name, path=folder)):
            return found
    if found := shutil.which(name):
        return found
    raise CannotRunError(f"{name} is missing; get it with `pip install {name}`")


def compiler(variable: str) -> list[str]:
    """The command of the C ("CC") or C++ ("CXX") compiler."""
    chosen = shlex.split(os.environ.get(variable, ""))
    for name in chosen[:1] or _COMPILERS[variable]:
        if found := shutil.which(name):
            return [found, *chosen[1:]]
    if chosen:
        raise CannotRunError(f"{variable} names {chosen[0]}, which is not on PATH")
    language = "C" if variable == "CC" else "C++"
    raise CannotRunError(f"no {language} compiler is on PATH; on Debian: apt-get install g++")


@functools.cache
def compiler_version(variable: str) -> str:
    output = processes.run([*compiler(variable), "--version"], timeout=60).stdout
    return output.partition("\n")[0]


def toolchain() -> list[str]:
    """All that a build depends on besides its sources."""
    return [
        *(f"{compiler(variable)} {compiler_version(variable)}" for variable in _COMPILERS),
        *(os.environ.get(flags, "") for flags in ("CFLAGS", "CXXFLAGS", "LDFLAGS")),
    ]


def _mirror(tree: Tree, folder: Path) -> list[Path]:
    """Returns the files that it had to write."""
    # Children sort after their parent, so in reverse a folder is met once it has been emptied.
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.is_dir():
            with suppress(OSError):
                path.rmdir()
        elif path.relative_to(folder).as_posix() not in tree:
            path.unlink()
    written = []
    for name, data in tree.items():
        path = folder / name
        if not path.exists() or path.read_bytes() != data:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            written.append(path)
    return written


def _outdate_build(written: list[Path], build: Path) -> None:
    """Ninja does go by time stamps. They may be coarse, and the clock may have been set back."""
    log = build / ".ninja_log"
    if not log.exists():
        return
    for _ in range(_CLOCK_TICKS):
        if all(path.stat().st_mtime_ns > log.stat().st_mtime_ns for path in written):
            return
        time.sleep(_CLOCK_TICK_SECONDS)
        for path in written:
            path.touch()
    shutil.rmtree(build)


def _build_with_marks(tree: Tree, workshop: Path, name: str, bar: progress.Bar) -> None:
    """A file that an error names is tried again as it was written.

    So marks cannot make a sound copy fail to build, and an error shows the user's own text.
    """
    top = "ref-impl/"
    ref_impl = {path.removeprefix(top): tree[path] for path in tree if path.startswith(top)}
    planned = plans.plans_of(ref_impl)
    plain: set[str] = set()
    while True:
        copy = {top + path: data for path, data in instrumented(ref_impl, planned, plain).items()}
        try:
            return _build({**tree, **copy}, workshop, name, bar)
        except BuildError:
            log = (workshop / _FAILED_LOG).read_text(encoding="utf-8")
            # Warnings name files too, and the linker names the place first.
            errors = "\n".join(re.findall(r".*(?:rror: |note: |reference to ).*", log))
            named = {
                path
                for path, plan in planned.items()
                if plan.marks and re.search(rf"\b{re.escape(Path(path).name)}:", errors)
            }
            if named <= plain:
                raise
            plain |= named


def _build(tree: Tree, workshop: Path, name: str, bar: progress.Bar) -> None:
    source, build = workshop / "src", workshop / "build"
    _outdate_build(_mirror(tree, source), build)
    cmake = build_tool("cmake")
    # Source locations in traces and results are relative to the project, wherever it is built.
    prefix_map = f'"-ffile-prefix-map={source}/="'
    configure = [
        *(cmake, "-GNinja", "-S", str(source), "-B", str(build)),
        f"-DCMAKE_MAKE_PROGRAM={build_tool('ninja')}",
        f"-DCMAKE_C_FLAGS={os.environ.get('CFLAGS', '')} {prefix_map}",
        f"-DCMAKE_CXX_FLAGS={os.environ.get('CXXFLAGS', '')} {prefix_map}",
    ]
    make = [cmake, "--build", str(build), "--target", name, "-j", str(processes.usable_cpus())]

    # CMake's cache would carry one copy's options into the next, and a configure step that was
    # cut short leaves it half written. Either way it is made again; Ninja keeps what still fits.
    scripts = {
        path: data
        for path, data in sources.read_tree(source).items()
        if path.endswith(("CMakeLists.txt", ".cmake"))
    }
    stamp = build / "CMakeFiles" / f"configured-{sources.tree_digest(scripts)}"
    with tempfile.TemporaryDirectory(prefix="tmp-", dir=workshop) as scratch:
        env = {**os.environ, **{key: shlex.join(compiler(key)) for key in _COMPILERS}}
        env.update(TMPDIR=scratch, NINJA_STATUS="[%f/%t] ")
        if not stamp.exists():
            shutil.rmtree(stamp.parent, ignore_errors=True)
            (build / "CMakeCache.txt").unlink(missing_ok=True)
            _step(configure, env, workshop, name, bar)
            stamp.touch()
        _step(make, env, workshop, name, bar)


def _step(
    argv: list[str], env: dict[str, str], workshop: Path, name: str, bar: progress.Bar
) -> None:
    def watch(output: bytes) -> None:
        if steps := re.findall(rb"^\[([1-9]\d*)/(\d+)\]", output, re.MULTILINE):
            bar.move_to(int(steps[-1][0]), int(steps[-1][1]))
        else:
            bar.advance(0)

    done = processes.run(argv, timeout=_BUILD_SECONDS, env=env, watch=watch)
    if done.returncode == 0:
        return
    output = (done.stdout + done.stderr).replace(f"{workshop / 'src'}/", "")
    log = workshop / _FAILED_LOG
    log.write_text(output, encoding="utf-8")
    # Ninja echoes each failed command after its FAILED line.
    lines = output.splitlines()
    useful = [
        line
        for before, line in zip(["", *lines], lines, strict=False)
        if not line.startswith(("[", "-- ", "FAILED:")) and not before.startswith("FAILED:")
    ]
    raise BuildError("\n".join([f"{name} failed to build (full log: {log})", *useful[:30]]))


def _publish(made: Path, built: Path) -> None:
    built.parent.mkdir(exist_ok=True)
    partial = built.with_name(f".{built.name}.{os.getpid()}")
    try:
        shutil.copy(made, partial)
        partial.replace(built)
    finally:
        partial.unlink(missing_ok=True)


def _prune(programs: Path) -> None:
    with suppress(FileNotFoundError):
        used = sorted((path.stat().st_mtime, path) for path in programs.iterdir())
        for when, path in used[:-_KEPT_PROGRAMS]:
            if when < time.time() - _KEPT_SECONDS:
                shutil.rmtree(path, ignore_errors=True)
