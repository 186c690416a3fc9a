"""Builds the ctk module for a guest's kernel, and caches it by the content of its sources."""

import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from ctfs_harness import native, processes, progress, sources
from ctfs_harness.atomic import write_atomically
from ctfs_harness.cache import cache_dir, locked
from ctfs_harness.errors import BuildError, CannotRunError
from ctfs_harness.lab import kernel_packages
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.sources import Tree

HEADERS_VARIABLE = "CTFS_HARNESS_KERNEL_HEADERS"

_BUILD_SECONDS = 1800


def build(kernel: Kernel, ref_impl: Tree | None = None) -> bytes:
    """ctk.ko, from `ref_impl` or else the shipped one. Nothing here loads it."""
    whole = sources.read_ref_impl() if ref_impl is None else ref_impl
    tree = {path: data for path, data in whole.items() if path.startswith(("ctk/", "kmod/"))}
    folder = cache_dir("lab", "modules", kernel.release)
    recipe = Path(__file__).read_bytes()
    key = sources.tree_digest(
        {**tree, "the kernel": kernel.image.read_bytes(), "the recipe": recipe}
    )
    built = folder / f"ctk-{key}.ko"
    with locked(folder):
        if not built.exists():
            write_atomically(built, _make(kernel, tree))
    return built.read_bytes()


def packaged_headers(kernel: Kernel) -> kernel_packages.Headers:
    try:
        return kernel_packages.headers(kernel)
    except CannotRunError as error:
        raise CannotRunError(
            f"the ctk module needs the headers of Linux {kernel.release}: {error}\n"
            f"Set {HEADERS_VARIABLE} to their folder; or, if the mirror has moved on to a newer "
            f"kernel, delete {cache_dir('lab')}"
        ) from error


def _make(kernel: Kernel, tree: Tree) -> bytes:
    if not shutil.which("make"):
        raise CannotRunError("the ctk module needs make, which is not on PATH")
    with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as name:
        scratch = Path(name)
        headers, options, env = headers_for(kernel, scratch)
        for path, data in tree.items():
            (scratch / path).parent.mkdir(parents=True, exist_ok=True)
            (scratch / path).write_bytes(data)
        argv = ["make", "-s", "-C", str(headers), *options, f"-j{processes.usable_cpus()}"]
        argv += ["CONFIG_DEBUG_INFO_BTF_MODULES="]  # BTF would need pahole, and nothing reads it.
        argv += [f"KCFLAGS=-g -ffile-prefix-map={scratch}/=ref-impl/"]  # For its source lines.
        argv += [f"CC={_compiler(headers)}", f"M={scratch}/kmod", "modules"]
        # A make that started the harness must not pass its variables on to the kernel's.
        env |= {"MAKEFLAGS": "", "TMPDIR": name}
        with progress.status(f"Building the ctk module for Linux {kernel.release}"):
            done = processes.run(argv, timeout=_BUILD_SECONDS, env={**os.environ, **env})
        if done.returncode:
            said = done.stderr.replace(f"{scratch}/", "").splitlines()[:30]
            raise BuildError("\n".join([f"ctk.ko failed to build for {kernel.release}", *said]))
        return (scratch / "kmod" / "ctk.ko").read_bytes()


def headers_for(kernel: Kernel, scratch: Path) -> tuple[Path, list[str], dict[str, str]]:
    """The kernel's build folder, and the options and variables that make needs for it."""
    if chosen := os.environ.get(HEADERS_VARIABLE):
        return Path(chosen).absolute(), [], {}
    if kernel.module_folder and (kernel.module_folder / "build" / "Makefile").exists():
        return kernel.module_folder / "build", [], {}

    packaged = packaged_headers(kernel)
    root = packaged.tree
    if not re.fullmatch(r"[\w/.+-]+", str(root)):  # Kbuild cannot quote a path.
        root = shutil.copytree(root, scratch / "headers", symlinks=True)
    # Debian's own Makefile only includes the common one, by the path that it has once installed.
    options = [f"--file={common}" for common in root.glob("usr/src/*-common/Makefile")]
    libraries = {"LD_LIBRARY_PATH": f"{root}/usr/lib/x86_64-linux-gnu:{root}/usr/lib64"}
    return root / packaged.build.relative_to(packaged.tree), options, libraries


def _compiler(headers: Path) -> str:
    """The GCC that built the kernel, where it is installed, and otherwise the usual compiler."""
    config = headers / ".config"
    text = config.read_text(errors="replace") if config.exists() else ""
    for major in re.findall(r"^CONFIG_GCC_VERSION=(\d+)\d{4}$", text, re.MULTILINE):
        if shutil.which(f"gcc-{major}"):
            return f"gcc-{major}"
    return shlex.join(native.compiler("CC"))
