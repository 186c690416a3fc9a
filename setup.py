"""Drives the CMake build, and ships its sources so that mutants can be built after installation."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
SHIPPED = ("ref-impl", "crashgen", "workloads", "mutants")


class BuildNative(build_ext):
    """Fills ctfs_harness/_sources and ctfs_harness/_native; see ctfs_harness/native.py."""

    def run(self) -> None:
        # A checkout is built on demand, so that an edit is never tested through a stale program.
        if self.editable_mode or self.inplace:
            return
        package = Path(self.build_lib).resolve() / "ctfs_harness"
        build = Path(self.build_temp).resolve() / "cmake"
        sources, native = package / "_sources", package / "_native"
        for folder in (sources, native, build):
            shutil.rmtree(folder, ignore_errors=True)

        for name in SHIPPED:
            shutil.copytree(ROOT / name, sources / name, ignore=shutil.ignore_patterns(".*"))
        shutil.copy(ROOT / "CMakeLists.txt", sources)

        flags = f'"-ffile-prefix-map={sources}/="'
        options = [f"-DCMAKE_C_FLAGS={flags}", f"-DCMAKE_CXX_FLAGS={flags}"]
        jobs = str(len(os.sched_getaffinity(0)))
        subprocess.run(["cmake", "-GNinja", "-S", sources, "-B", build, *options], check=True)
        subprocess.run(["cmake", "--build", build, "--parallel", jobs], check=True)
        for folder in ("bin", "lib"):
            shutil.copytree(build / folder, native / folder)


if sys.platform != "linux" or platform.machine() != "x86_64":
    sys.exit(
        f"ctfs-harness runs on x86-64 Linux only; this is {sys.platform} on {platform.machine()}."
    )

setup(
    ext_modules=[Extension("ctfs_harness._native", sources=[])],
    cmdclass={"build_ext": BuildNative},
)
