"""Builds the ctk module for a guest's kernel, and caches it by the content of its sources."""

import os
import shutil
import tempfile
from pathlib import Path

from ctfs_harness import processes, progress, sources
from ctfs_harness.atomic import write_atomically
from ctfs_harness.cache import cache_dir, locked
from ctfs_harness.errors import BuildError, CannotRunError
from ctfs_harness.lab import kbuild, kernel_packages
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.sources import Tree

_BUILD_SECONDS = 1800


def build(kernel: Kernel, ref_impl: Tree | None = None) -> bytes:
    """ctk.ko, from `ref_impl` or else the shipped one. Nothing here loads it."""
    if kernel.series < kernel_packages.OLDEST_FOR_MODULE:
        oldest = ".".join(map(str, kernel_packages.OLDEST_FOR_MODULE))
        raise CannotRunError(
            f"the ctk module needs Linux {oldest} or later, and the guest's is {kernel.release}"
        )
    whole = sources.read_ref_impl() if ref_impl is None else ref_impl
    tree = {path: data for path, data in whole.items() if path.startswith(("ctk/", "kmod/"))}
    folder = cache_dir("lab", "modules", kernel.release)
    recipe = Path(__file__).read_bytes() + Path(kbuild.__file__).read_bytes()
    key = sources.tree_digest(
        {**tree, "the kernel": kernel.image.read_bytes(), "the recipe": recipe}
    )
    built = folder / f"ctk-{key}.ko"
    with locked(folder):
        if not built.exists():
            write_atomically(built, _make(kernel, tree))
    return built.read_bytes()


def _make(kernel: Kernel, tree: Tree) -> bytes:
    if not shutil.which("make"):
        raise CannotRunError("the ctk module needs make, which is not on PATH")
    with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as name:
        scratch, source = Path(name), Path(name) / "ref-impl"
        setup = kbuild.prepare(kernel, scratch)
        for path, data in tree.items():
            (source / path).parent.mkdir(parents=True, exist_ok=True)
            (source / path).write_bytes(data)
        argv = ["make", "-s", *setup.arguments, f"-j{processes.usable_cpus()}"]
        argv += ["CONFIG_DEBUG_INFO_BTF_MODULES="]  # BTF would need pahole, and nothing reads it.
        argv += [f"KCFLAGS=-g -ffile-prefix-map={source}/=ref-impl/"]  # For its source lines.
        argv += [f"M={source}/kmod", "modules"]
        # A make that started the harness must not pass its variables on to the kernel's.
        env = {**os.environ, **setup.env, "MAKEFLAGS": "", "TMPDIR": name}
        with progress.status(f"Building the ctk module for Linux {kernel.release}"):
            done = processes.run(argv, timeout=_BUILD_SECONDS, env=env)
        if done.returncode:
            said = done.stderr.replace(f"{source}/", "").splitlines()[:30]
            lines = [f"ctk.ko failed to build for {kernel.release}", *said, setup.doubt]
            raise BuildError("\n".join(lines).rstrip())
        return (source / "kmod" / "ctk.ko").read_bytes()
