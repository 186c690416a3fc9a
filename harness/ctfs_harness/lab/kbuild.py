"""What make needs to build a module for a guest's kernel: its headers, and a compiler to match.

A kernel's headers come with programs, such as modpost, and its configuration assumes the GCC that
built it. If the kernel is of another suite of Debian, all of these may need a newer C library than
this machine has. So that suite's GCC is fetched with its libraries, and make is shown a stand-in
for each unpacked tree, in which every program is a script that starts the real one on those.
"""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ctfs_harness import native, processes
from ctfs_harness.cache import cache_dir
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import distributions, kernel_packages
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.lab.packages import Bundle
from ctfs_harness.lab.programs import Program, is_loadable

HEADERS_VARIABLE = "CTFS_HARNESS_KERNEL_HEADERS"

_LIBELF = ("libelf1t64", "libelf1")  # objtool's, by its new name and its old


@dataclass(frozen=True)
class Kbuild:
    arguments: tuple[str, ...]  # of make
    env: Mapping[str, str] = field(default_factory=dict)
    doubt: str = ""  # what to say if the build fails


def prepare(kernel: Kernel, scratch: Path) -> Kbuild:
    """Fetches what is missing. The result holds for as long as the folder `scratch` does."""
    if folder := installed_headers(kernel):
        return _with_compiler(Kbuild(("-C", str(folder))), _gcc_major(folder), "", scratch)

    headers, suite = packaged_headers(kernel), kernel_packages.suite_of(kernel)
    root, major = headers.tree, _gcc_major(headers.build)
    env = {}
    if suite:
        root = stand_in(root, scratch / "headers", _fetch_gcc(major, suite))
    else:
        if not re.fullmatch(r"[\w/.+-]+", str(root)):  # Kbuild cannot quote a path.
            root = stand_in(root, scratch / "headers")
        env["LD_LIBRARY_PATH"] = f"{root}/usr/lib/x86_64-linux-gnu:{root}/usr/lib64"
    folder = root / headers.build.relative_to(headers.tree)
    arguments = ["-C", str(folder)]
    # Debian's own Makefile only includes the common one, by the path that it has once installed,
    # and for later kernels names its own folder in the same way.
    for common in root.glob("usr/src/*-common/Makefile"):
        arguments.append(f"--file={common}")
        if b"KBUILD_OUTPUT" in (folder / "Makefile").read_bytes():
            arguments.append(f"KBUILD_OUTPUT={folder}")
    return _with_compiler(Kbuild(tuple(arguments), env), major, suite, scratch)


def packaged_headers(kernel: Kernel) -> kernel_packages.Headers:
    try:
        return kernel_packages.headers(kernel)
    except CannotRunError as error:
        raise CannotRunError(
            f"the ctk module needs the headers of Linux {kernel.release}: {error}\n"
            f"Set {HEADERS_VARIABLE} to their folder; or, if the mirror has moved on to a newer "
            f"kernel, delete {cache_dir('lab')}"
        ) from error


def stand_in(tree: Path, folder: Path, libraries: Path | None = None) -> Path:
    """Makes `folder` of links to the files of `tree`. Its programs run on the tree `libraries`."""

    def link(source: str, target: str) -> None:
        path = Path(source)
        if not (libraries and _is_program(path)):
            Path(target).symlink_to(path)
            return
        *loader, _ = Program(path, libraries).argv()
        # GCC and Debian's modpost find their parts by the name that they were started under.
        start = f'{shlex.join(loader)} --argv0 "$0" {shlex.quote(source)}'
        Path(target).write_text(f'#!/bin/sh\nexec {start} "$@"\n')
        Path(target).chmod(0o755)

    return shutil.copytree(tree, folder, symlinks=True, copy_function=link)


def _is_program(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100) and ".so" not in path.suffixes and is_loadable(path)


def installed_headers(kernel: Kernel) -> Path | None:
    if chosen := os.environ.get(HEADERS_VARIABLE):
        return Path(chosen).absolute()
    if kernel.module_folder and (kernel.module_folder / "build" / "Makefile").exists():
        return kernel.module_folder / "build"
    return None


def _gcc_major(headers: Path) -> str:
    """Of the GCC that built the kernel, or empty if none did."""
    config = headers / ".config"
    text = config.read_text(errors="replace") if config.exists() else ""
    found = re.search(r"^CONFIG_GCC_VERSION=(\d+)\d{4}$", text, re.MULTILINE)
    return found[1] if found else ""


def _fetch_gcc(major: str, suite: str) -> Path:
    bundle = Bundle(f"gcc-{major}", also=_LIBELF, suite=suite)
    distributions.fetch([bundle])
    return bundle.tree


def _with_compiler(kbuild: Kbuild, major: str, suite: str, scratch: Path) -> Kbuild:
    """The GCC that built the kernel, installed or fetched, and failing that the usual compiler."""
    gcc = f"gcc-{major}"
    if not suite and major and shutil.which(gcc):
        return Kbuild((*kbuild.arguments, f"CC={gcc}"), kbuild.env)

    doubt = ""
    if suite or (major and _usual_major() != major):
        try:
            tree = _fetch_gcc(major, suite)
        except CannotRunError as error:
            doubt = f"GCC {major} built that kernel, and is not installed: {error}"
        else:
            programs = stand_in(tree, scratch / "gcc", tree) / "usr" / "bin"
            path = os.pathsep.join([str(programs), *os.get_exec_path()])
            return Kbuild((*kbuild.arguments, f"CC={gcc}"), {**kbuild.env, "PATH": path})
    usual = shlex.join(native.compiler("CC"))
    return Kbuild((*kbuild.arguments, f"CC={usual}"), kbuild.env, doubt)


def _usual_major() -> str:
    said = processes.run([*native.compiler("CC"), "-dumpversion"], timeout=60).stdout
    return said.strip().partition(".")[0]
