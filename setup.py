"""Drives the CMake build, and ships its sources so that mutants can be built after installation."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
# Every file in these is shipped, and so is all that the default build puts in bin/ and lib/.
SHIPPED = ("ref-impl", "crashgen", "workloads", "mutants", "examples")


def left_out(folder: str, names: list[str]) -> list[str]:
    """Hidden files, and what a build or a run has left among the sources."""
    return [
        name
        for name in names
        if name.startswith(".")
        or name.endswith(("__pycache__", "results", ".pool"))
        or Path(folder, name, "CMakeCache.txt").exists()
    ]


@contextmanager
def marks_in(ref_impl: Path) -> Iterator[None]:
    sys.path.insert(0, str(ROOT / "harness"))
    from ctfs_harness.coverage.instrument import instrumented, plan_files
    from ctfs_harness.sources import read_tree

    plain = read_tree(ref_impl)
    marked = dict(instrumented(plain, plan_files(plain)).items() - plain.items())
    for path, data in marked.items():
        (ref_impl / path).write_bytes(data)
    yield
    for path in marked:
        if path in plain:
            (ref_impl / path).write_bytes(plain[path])
        else:
            (ref_impl / path).unlink()


def keep_baseline() -> None:
    sys.path.insert(0, str(ROOT / "harness"))
    from ctfs_harness.targets.ctfs.archive import keep_snapshot

    keep_snapshot(ROOT)


class CleanBuild(build):
    """Setuptools would ship what an earlier build copied, even a file that has since gone."""

    def run(self) -> None:
        for package in ("ctfs_harness", "ctfs_reports"):
            shutil.rmtree(Path(self.build_lib, package), ignore_errors=True)
        super().run()


class BuildNative(build_ext):
    """Fills ctfs_harness/_sources and ctfs_harness/_native; see ctfs_harness/native.py."""

    def run(self) -> None:
        # A checkout is built on demand, so that an edit is never tested through a stale program.
        if self.editable_mode or self.inplace:
            keep_baseline()
            return
        package = Path(self.build_lib).resolve() / "ctfs_harness"
        made = Path(self.build_temp).resolve() / "cmake"
        sources, native = package / "_sources", package / "_native"
        for folder in (sources, native, made):
            shutil.rmtree(folder, ignore_errors=True)

        for name in SHIPPED:
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, sources / name, ignore=left_out)
        shutil.copy(ROOT / "CMakeLists.txt", sources)

        prefix_map = f'"-ffile-prefix-map={sources}/="'
        options = [
            f"-DCMAKE_C_FLAGS={os.environ.get('CFLAGS', '')} {prefix_map}",
            f"-DCMAKE_CXX_FLAGS={os.environ.get('CXXFLAGS', '')} {prefix_map}",
            "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON",
        ]
        jobs = str(len(os.sched_getaffinity(0)))
        subprocess.run(["cmake", "-GNinja", "-S", sources, "-B", made, *options], check=True)
        subprocess.run(["cmake", "--build", made, "--parallel", jobs], check=True)
        for folder in ("bin", "lib"):
            shutil.copytree(made / folder, native / folder)

        # The recorded library is built again, with the marks of coverage, which are not shipped.
        with marks_in(sources / "ref-impl"):
            target = ["--target", "ctfs-recorded"]
            subprocess.run(["cmake", "--build", made, "--parallel", jobs, *target], check=True)
        shutil.copy(made / "lib/libctfs-recorded.so", native / "lib")


class AnyPython(bdist_wheel):
    """The native code is programs, and none of it is loaded into Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


if sys.platform != "linux" or platform.machine() != "x86_64":
    sys.exit(
        f"ctfs-harness runs on x86-64 Linux only; this is {sys.platform} on {platform.machine()}."
    )

setup(
    ext_modules=[Extension("ctfs_harness._native", sources=[])],
    cmdclass={"build": CleanBuild, "build_ext": BuildNative, "bdist_wheel": AnyPython},
)
